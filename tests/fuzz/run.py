"""Fuzzes one parser with Atheris: `python tests/fuzz/run.py NAME FOLDER [-max_total_time=600]`.

FOLDER keeps the inputs that reach new code, and any that crashes or hangs.
"""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["milkrun"]):
    import pkgutil

    from targets import TARGETS

    import milkrun.tasks.load

    # The readers load lazily, and would then go unwatched.
    for module in pkgutil.walk_packages(milkrun.tasks.load.__path__, "milkrun.tasks.load."):
        __import__(module.name)

name, folder, *options = sys.argv[1:]
function, seeds = TARGETS[name]
Path(folder).mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(seeds):
    Path(folder, f"seed-{number}").write_bytes(seed)
atheris.Setup([name, folder, f"-artifact_prefix={folder}/", "-timeout=25", "-max_len=8192", *options], function)
atheris.Fuzz()
