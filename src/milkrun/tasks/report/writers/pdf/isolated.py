"""Compiles a user's layout in a process of its own, which can be ended, and has no way to Typst's package server."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from milkrun.core.errors import MilkrunError
from milkrun.core.stop import Stop
from milkrun.tasks.report.writers.pdf import engine


class IsolatedEngine:
    def __init__(self, folder: Path, main: str, font_folders: Sequence[str], stop: Stop) -> None:
        self._folder, self._main, self._stop = folder, main, stop
        # Typst has no switch for downloads, and a package's name can be computed. But it obeys the proxy variables,
        # and a port that is held without listening refuses every connection.
        self._dead_end = socket.socket()
        self._dead_end.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{self._dead_end.getsockname()[1]}"
        variables = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        variables |= dict.fromkeys(("https_proxy", "HTTPS_PROXY"), proxy)
        # As on Lambda, the libraries may be on no standard path.
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        self._process = subprocess.Popen(
            [sys.executable, "-P", engine.__file__, str(folder), main, *font_folders],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=variables,
            cwd=folder,
        )

    def compile(self, *, may_lack_glyphs: bool = True) -> bytes:
        """It always looks for them."""
        process, line = self._process, b""
        assert process.stdin and process.stdout
        with self._stop.interrupting(process.kill), suppress(BrokenPipeError):
            os.write(process.stdin.fileno(), b"\n")
            line = process.stdout.readline()
        if not line:
            self._stop.check()
            raise MilkrunError(
                f"Typst ended with the code {process.wait()} while it worked on {self._main}; "
                "the layout may need more memory than there is"
            )
        match json.loads(line):
            case [kind, *arguments]:
                raise (engine.NoGlyph if kind == engine.NoGlyph.__name__ else engine.Refusal)(*arguments)
        return (self._folder / engine.MADE).read_bytes()

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._dead_end.close()
