"""The `rexdet` command. Each command's module imports MXNet only when it runs, so help is quick."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from rexdet.core.errors import RexdetError
from rexdet.core.runtime.startup import explain_import_failure, keep_freed_memory
from rexdet.utils.display.console import log_to_console

COMMANDS = (
    "train",
    "evaluate",
    "predict",
    "check",
    "schedule",
    "find_lr",
    "report",
    "export",
    "convert",
    "launch",
    "doctor",
)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="rexdet", description="Train and use object detectors.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"rexdet.tools.{name}")
        # An abbreviation that works today could become ambiguous with the next flag.
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    arguments = parser.parse_args(argv)
    log_to_console()
    keep_freed_memory()
    try:
        arguments.run(arguments)
    except RexdetError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt as stop:
        if stop.args:
            print(f"error: {stop}", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:  # as in `rexdet check ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (ImportError, OSError) as error:
        if not (advice := explain_import_failure(error)):
            raise
        print(f"error: {advice}", file=sys.stderr)
        return 2
    return 0
