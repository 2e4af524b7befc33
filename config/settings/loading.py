"""Finds and runs config files."""

import os
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from pydantic import ValidationError

from ...core import limits
from ...core.errors import InputError, nearest
from ...core.files import absence
from ...utils.lr_scheduler import forget_schedulers
from .overrides import apply_override
from .run import Config
from .section import explain, unknown_setting

DEFAULT_RECIPE = "rexdet_dino"  # core/storage/old_settings.py lists those before it
_SHIPPED = Path(__file__).parents[1]
_running: list[Path] = []  # the files that are being run, the outermost first


def shipped_configs() -> list[str]:
    return sorted(file.stem for file in _SHIPPED.glob("[!_]*.py"))


def load_config(file_or_name: str | os.PathLike[str], overrides: Iterable[str] = ()) -> Config:
    """Return the `config` of a file or of a shipped recipe, with `KEY=VALUE` overrides."""
    config = _run(_find(Path(file_or_name), Path()))
    for assignment in overrides:
        apply_override(config, assignment)
    config.end_layer()
    return config


def based_on(file_or_name: str | os.PathLike[str]) -> Config:
    """Return the settings of a shipped recipe, or of a file beside the calling config file."""
    return _run(_find(Path(file_or_name), _running[-1].parent if _running else Path()))


def _find(given: Path, base: Path) -> Path:
    if str(given) in shipped_configs():
        return _SHIPPED / f"{given}.py"
    path = base / given.expanduser()
    for candidate in (path, Path(f"{path}.py")):
        if os.path.isfile(candidate):
            return candidate
    if given.parent.name in ("", "config") and given.name.removesuffix(".py") in shipped_configs():
        return _SHIPPED / f"{given.stem}.py"
    names = shipped_configs()
    raise InputError(
        f"the config {given} {absence(path)}. Those shipped are {', '.join(names)}"
        + nearest(given.stem, names)
    )


def _run(path: Path) -> Config:
    file = path.resolve()
    if file in _running:
        raise InputError(f"{path} is based on itself")
    if file.suffix.lower() != ".py":
        raise InputError(f"{path} is not a config file, which is Python and ends in .py")
    limits.check_size(path, limits.CONFIG_BYTES)
    if file.parent != _SHIPPED.resolve() and str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # it may import its neighbours
    module = ModuleType(f"rexdet_config_{file.stem}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # where dataclasses and pydantic look names up
    _running.append(file)
    forget_schedulers(module.__name__)  # a notebook may run the file again
    try:
        # Not imported: Python would take a cached copy of a file that was edited within a second.
        exec(compile(file.read_bytes(), str(file), "exec", dont_inherit=True), vars(module))
    except Exception as error:
        raise InputError(_describe(error, path, file)) from None
    finally:
        _running.pop()
    config = vars(module).get("config")
    if not isinstance(config, Config):
        start = f'config = based_on("{DEFAULT_RECIPE}")'
        raise InputError(f"{path} sets no `config`; begin it with {start}")
    if file.parent == _SHIPPED.resolve():
        config._recipe = file.stem
    config.end_layer()
    return config


def _describe(error: Exception, path: Path, file: Path) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(file)]
    if isinstance(error, SyntaxError) and not lines:
        hint = "" if error.lineno else "; save it as UTF-8"
        return f"{path}:{error.lineno or 1}: not valid Python: {error.msg}{hint}"
    if isinstance(error, ValidationError):
        cause = explain(error)
    elif isinstance(error, AttributeError) and isinstance(error.obj, Config):
        cause = unknown_setting(error.name or "", Config.model_fields)
    else:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return f"{path}:{lines[-1]}: {cause}" if lines else f"{path}: {cause}"
