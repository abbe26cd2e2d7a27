import subprocess
import sys

# A refused load leaves its generators to the garbage collector, as this does.
SCRIPT = """
import gc
from milkrun.core.parallel import in_parallel

for turn in range(3000):
    gc.set_threshold(1 + turn * 37 % 60)
    cycle = [in_parallel(str, range(9), 2)]
    cycle.append(cycle)
    next(cycle[0])
    del cycle
print("done")
"""


def test_abandoned_parallel_work_does_not_hang_the_process():
    ended = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=120)
    assert (ended.stdout, ended.stderr) == ("done\n", "")
