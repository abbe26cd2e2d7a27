"""Starts `milkrun serve`, and times its pages."""

import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

_open = build_opener(ProxyHandler({}), HTTPCookieProcessor()).open


@contextmanager
def serving(folder: Path) -> Iterator[tuple[str, int]]:
    """Its URL and process id. `fetched` is signed in to it."""
    with (folder / "log").open("w") as log:
        server = subprocess.Popen([sys.executable, "-m", "milkrun", "serve", "--port", "0"], cwd=folder, stderr=log)
    try:
        while not (url := re.search(r"http://[\d.:]+", (folder / "log").read_text())):
            assert server.poll() is None, (folder / "log").read_text()
            time.sleep(0.1)
        _open(subprocess.check_output([sys.executable, "-m", "milkrun", "sign-in"], cwd=folder, text=True)).close()
        time.sleep(3)  # It reads the pipelines meanwhile.
        yield url[0], server.pid
    finally:
        server.terminate()
        server.wait()


def fetched(url: str) -> tuple[float, str]:
    """The median time of five requests, and the page."""
    seconds = []
    for _ in range(5):
        started = time.perf_counter()
        page = _open(url).read()
        seconds.append(time.perf_counter() - started)
    return median(seconds), page.decode(errors="replace")
