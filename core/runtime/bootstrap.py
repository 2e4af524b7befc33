"""Makes `import rexdet` mean the copy that this file is in, whether it is installed or a clone.

The scripts in tools/ and the processes that rexdet starts all begin here, so none of them runs
another copy's code. It is run by its path, and so can import nothing of rexdet's at the top.
"""

import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

_ROOT = Path(__file__).absolute().parents[2]


def use_this_copy() -> None:
    installed = _ROOT / "__init__.py"
    top_level = installed if installed.exists() else _ROOT / "tools/top_level/__init__.py"
    spec = spec_from_file_location("rexdet", top_level, submodule_search_locations=[str(_ROOT)])
    assert spec
    assert spec.loader
    sys.modules["rexdet"] = package = module_from_spec(spec)
    spec.loader.exec_module(package)


def command(function: str, *arguments: object) -> list[str]:
    """Return a command line that calls `module:function` with its `arguments`, in this copy."""
    return [sys.executable, __file__, function, *map(str, arguments)]


if __name__ == "__main__":
    sys.path[:] = [path for path in sys.path if path != str(Path(__file__).resolve().parent)]
    use_this_copy()
    module, name = sys.argv[1].split(":")
    sys.exit(getattr(import_module(module), name)(sys.argv[2:]))
