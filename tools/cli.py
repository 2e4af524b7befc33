"""The `rexdet` command. Each command's module imports MXNet only when it runs, so help is quick."""

import argparse
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from rexdet.core.errors import RexdetError
from rexdet.core.runtime.startup import explain_import_failure, keep_freed_memory

COMMANDS = (
    *("train", "evaluate", "predict", "check", "schedule", "find_lr", "report", "export"),
    *("convert", "launch", "doctor"),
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
    _log_to_console()
    keep_freed_memory()
    try:
        arguments.run(arguments)
    except RexdetError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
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


class _Console(logging.Handler):
    """Looks the streams up for each line, as the progress bar replaces them."""

    def emit(self, record: logging.LogRecord) -> None:
        urgent = record.levelno > logging.INFO
        prefix = f"{record.levelname.lower()}: " if urgent else ""
        try:
            print(
                prefix + self.format(record), file=sys.stderr if urgent else sys.stdout, flush=True
            )
        except OSError:
            return  # a closed pipe or terminal is no reason to lose a run


def _log_to_console() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    root = logging.getLogger()  # where MXNet's callbacks, and so users', write
    if not any(isinstance(handler, _Console) for handler in root.handlers):
        root.addHandler(_Console())
    root.setLevel(logging.INFO)
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    for chatty in ("httpx", "httpx2", "matplotlib"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
