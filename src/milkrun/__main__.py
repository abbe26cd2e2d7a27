import os
import sys

# `python -m` puts the current folder first, where a project's own yaml.py or click.py would pass for the library.
if not sys.flags.safe_path and sys.path[0] == os.path.realpath(os.curdir):
    del sys.path[0]

from milkrun.cli.main import main

main()
