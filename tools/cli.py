"""The `rexdet` command. It imports only the workflow that is asked for, so help is quick."""

import inspect
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from cyclopts import (
    App,
    CycloptsError,
    MissingArgumentError,
    UnknownOptionError,
    UnusedCliTokensError,
)

import rexdet

from ..core.errors import YOLO_NAMES, InputError, RexdetError, nearest
from ..core.names import printable, without_secrets
from ..core.runtime.startup import explain_import_failure, keep_freed_memory
from ..utils.display.console import log_to_console
from ..utils.display.streams import tolerant_streams
from .commands import COMMANDS, Arguments
from .flags import SHORT_FORMS, command_signature, pointer

_CLOSED_PIPE = 141  # what a shell reports of a program that SIGPIPE has ended


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    log_to_console()
    keep_freed_memory()
    with tolerant_streams() as output:
        status = _exit_status(words)
        output.flush()
        if status or not output.error:
            return status
        cause = f"cannot write to the standard output: {output.error.strerror}"
        if words[:1] == ["train"]:
            print(f"warning: {cause}; the run's log.txt has all of it", file=sys.stderr)
            return 0
        if isinstance(output.error, BrokenPipeError):  # as in `rexdet check ... | head`
            return _CLOSED_PIPE
        print(f"error: {cause}", file=sys.stderr)
        return 1


def parse(words: Sequence[str]) -> Arguments | None:
    """Return the arguments for the first word's workflow, or None once help has been printed."""
    if not words or words[0] not in (*COMMANDS, "--help", "-h", "--version"):
        fault = f"unknown command {words[0]!r}" if words else "a command is needed"
        hint = nearest(words[0], COMMANDS) if words else ""
        raise InputError(fault + (hint or f"; there are {', '.join(COMMANDS)}"))
    app = App(
        "rexdet",
        "Train and use object detectors.",
        version=f"rexdet {rexdet.__version__}",
        help_format="plaintext",
    )
    signature = inspect.Signature()
    if command := COMMANDS.get(words[0]):
        signature = command_signature(words[0], getattr(rexdet, words[0]), command.defaults)
    for place, (name, one) in enumerate(COMMANDS.items()):
        app.command(_stand_in(signature), name, help=one.summary, sort_key=place)
    try:
        chosen, given, _ = app.parse_args(words, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        raise InputError(_explain(error, words, signature)) from None
    if not command or not hasattr(chosen, "__signature__"):
        chosen(*given.args, **given.kwargs)
        return None
    arguments = command.defaults | given.arguments
    for word in arguments.get("pictures", ()):  # where a YOLO user's conf=0.3 ends up
        if "=" in word and word.partition("=")[0] in YOLO_NAMES and not os.path.exists(word):
            raise InputError(f"{word} does not exist{pointer(word, signature.parameters)}")
    if words[0] == "train":
        short = [f"{name}={arguments.pop(name)}" for name in SHORT_FORMS if name in arguments]
        arguments["overrides"] = short + arguments.get("overrides", [])
    return arguments


def _stand_in(signature: inspect.Signature) -> Callable[..., None]:
    """Return a function with this signature, which is where cyclopts reads the flags from."""

    def command() -> None:
        pass

    vars(command)["__signature__"] = signature
    command.__annotations__ = {name: one.annotation for name, one in signature.parameters.items()}
    return command


def _explain(error: CycloptsError, words: Sequence[str], signature: inspect.Signature) -> str:
    """Return the mistake in one line, with our name for a flag or for a YOLO user's KEY=VALUE."""
    if isinstance(error, UnknownOptionError):
        flag = error.token.keyword or error.token.value
        return f"{words[0]} has no flag {flag}{pointer(flag, signature.parameters)}"
    for word in words[: words.index("--set")] if "--set" in words else words:
        key, is_pair, _ = word.partition("=")
        if is_pair and key.isidentifier() and (hint := pointer(key, signature.parameters)):
            return f"{words[0]} does not take {word}{hint}"
    if isinstance(error, MissingArgumentError) and error.argument and not error.keyword:
        return f"{words[0]} needs {error.argument.name}"
    if isinstance(error, UnusedCliTokensError):
        return f"{words[0]} does not take {' '.join(error.unused_tokens or ())}; see its --help"
    return str(error)


def _hide_secrets(message: str, words: Sequence[str]) -> str:
    """Take the passwords out of the addresses that a message repeats from the command line."""
    for url in re.findall(r"\w+://.*", "\n".join(words)):
        for written in (url, repr(url)[1:-1], str(Path(url))):
            message = message.replace(written, without_secrets(url))
    return message


def _exit_status(words: Sequence[str]) -> int:
    try:
        if (arguments := parse(words)) is not None:
            result = getattr(rexdet, words[0])(**arguments)
            if show := COMMANDS[words[0]].show:
                show(result, arguments)
    except RexdetError as error:
        print("error:", printable(_hide_secrets(str(error), words), keep="\n\t"), file=sys.stderr)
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
