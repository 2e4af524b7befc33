"""Runs a command from a clone, on that clone's code. Any Python 3 must be able to read this."""

import importlib
import os
import runpy
import shlex
import sys

_ROOT = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))


def run(command: str) -> None:
    if sys.version_info < (3, 10):  # noqa: UP036
        _give_up("rexdet needs Python 3.10 or later, and this is " + sys.version.split()[0])
    del sys.path[0]  # tools/, whose files would hide modules of the same names
    try:
        runpy.run_path(os.path.join(_ROOT, "core/runtime/bootstrap.py"))["use_this_copy"]()
        status = importlib.import_module("rexdet.tools.cli").main([command, *sys.argv[1:]])
    except ModuleNotFoundError as error:
        _give_up("this Python lacks one of rexdet's packages (" + str(error) + ")")
    sys.exit(status)


def _give_up(cause: str) -> None:
    activate = shlex.quote(os.path.join(_ROOT, ".venv", "bin", "activate"))
    mend = "make -C " + shlex.quote(_ROOT) + " install && source " + activate
    if os.name == "nt":
        mend = 'py -m pip install -e "' + _ROOT + '"'
    print("error: " + cause + ". Run\n  " + mend, file=sys.stderr)
    sys.exit(2)
