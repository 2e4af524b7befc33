"""Whether MXNet is installed, and the one message for work that needs it where it is not."""

import platform
import sys
from importlib.util import find_spec

from ..errors import InputError


def has_mxnet() -> bool:
    """Return whether MXNet is installed, without importing it."""
    if "mxnet" in sys.modules:
        return sys.modules["mxnet"] is not None
    return find_spec("mxnet") is not None


def require_mxnet(purpose: str) -> None:
    """Raise an `InputError` unless MXNet is installed. `purpose` is such as "training"."""
    if not has_mxnet():
        raise InputError(f"{purpose} needs MXNet, {why_no_mxnet()}")


def why_no_mxnet() -> str:
    """Return where MXNet runs and how to get it, as a clause that follows its name."""
    system, python = f"{platform.system()} on {platform.machine()}", sys.version_info[:2]
    limits = "which runs only on Linux on x86-64 with Python 3.10 to 3.12"
    if system != "Linux on x86_64":
        wsl = ", in WSL 2" if system == "Windows on AMD64" else ""
        return (
            f"{limits}, and this is {system}. Do it on such a machine{wsl} or in Docker, "
            "and use the result here. In a clone of rexdet:\n"
            "  docker build -t rexdet .\n"
            '  docker run --rm -v "${PWD}:/work" rexdet train --data my_data'
        )
    if python > (3, 12):
        return (
            f"{limits}, and this is Python {platform.python_version()}. Install rexdet in an "
            "environment of Python 3.12. With uv (docs.astral.sh/uv), in a clone of rexdet:\n"
            "  uv venv --python 3.12 .venv-train && source .venv-train/bin/activate\n"
            "  uv pip install ."
        )
    return "which is not installed. In a clone of rexdet, run\n  pip install ."
