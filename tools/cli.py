"""The `rexdet` command. Each command's module imports MXNet only when it runs, so help is quick."""

import argparse
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from rexdet.core.errors import RexdetError
from rexdet.core.names import printable
from rexdet.core.runtime.startup import explain_import_failure, keep_freed_memory
from rexdet.utils.display.console import log_to_console
from rexdet.utils.display.streams import tolerant_streams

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
    "suggest",
    "audit",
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
        command.set_defaults(command=name, run=module.run)
        module.add_arguments(command)
    arguments = parser.parse_args(argv)
    log_to_console()
    keep_freed_memory()
    with tolerant_streams() as output:
        status = _run(arguments)
        output.flush()
        if status or not output.error:
            return status
        cause = f"cannot write to the standard output: {output.error.strerror}"
        if arguments.command == "train":
            print(f"warning: {cause}; the run's log.txt has all of it", file=sys.stderr)
            return 0
        if isinstance(output.error, BrokenPipeError):  # as in `rexdet check ... | head`
            return 128 + signal.SIGPIPE
        print(f"error: {cause}", file=sys.stderr)
        return 1


def _run(arguments: argparse.Namespace) -> int:
    try:
        arguments.run(arguments)
    except RexdetError as error:
        print("error:", printable(error, keep="\n\t"), file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt as stop:
        if stop.args:
            print(f"error: {stop}", file=sys.stderr)
        return 128 + signal.SIGINT
    except (ImportError, OSError) as error:
        if not (advice := explain_import_failure(error)):
            raise
        print(f"error: {advice}", file=sys.stderr)
        return 2
    return 0
