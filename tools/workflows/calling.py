"""What every workflow does for its caller."""

import inspect
import os
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, get_args, get_type_hints, overload

from ...core.errors import InputError, RexdetError, explain_lack_of_memory, nearest
from ...core.runtime.availability import require_mxnet
from ...core.runtime.memory import retire_mxnet_after
from ...core.runtime.startup import explain_import_failure
from ...utils.display.console import showing_messages

PathLike = str | os.PathLike[str]
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def workflow(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Make `function` show its messages, and turn a lack of memory or a library into advice."""
    known = named_parameters(function)

    @wraps(function)
    def call(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        for name in options:
            if name not in known and "overrides" not in known:  # which checks its own settings
                raise InputError(f"{function.__name__} takes no {name!r}{nearest(name, known)}")
        try:
            with showing_messages():
                return function(*arguments, **options)
        except (ImportError, OSError) as error:
            if isinstance(error, ModuleNotFoundError) and error.name in ("mxnet", "gluoncv"):
                require_mxnet("this")
            if advice := explain_import_failure(error):
                raise InputError(advice) from None
            # In a closed folder, even `Path.exists` raises this.
            if isinstance(error, PermissionError) and error.filename:
                raise InputError(f"{error.filename}: {error.strerror}") from error
            raise
        except Exception as error:  # each library has its own type
            retire_mxnet_after(error)
            if not isinstance(error, RexdetError) and (advice := explain_lack_of_memory(error)):
                raise RexdetError(advice) from error
            raise

    return call


def named_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return the function's parameters, with each key of `**options: Unpack[...]` as one."""
    found = {}
    for name, one in inspect.signature(function).parameters.items():
        if one.kind != one.VAR_KEYWORD:
            found[name] = one
            continue
        for options in get_args(one.annotation):
            for key, kind in get_type_hints(options).items():
                found[key] = inspect.Parameter(key, one.KEYWORD_ONLY, default=None, annotation=kind)
    return found


@overload
def as_path(given: PathLike) -> Path: ...
@overload
def as_path(given: PathLike | None) -> Path | None: ...


def as_path(given: PathLike | None) -> Path | None:
    if given is None:
        return None
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"a path is needed, and this is of type {type(given).__name__}")
    if given == "":  # it would be the working directory
        raise InputError("the path is empty")
    return Path(given).expanduser()


def as_paths(given: PathLike | Iterable[PathLike]) -> list[Path]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [as_path(given)]
    return [as_path(one) for one in given]


def check_range(flag: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise InputError(f"{flag}: {value} is not from {low} to {high}")
