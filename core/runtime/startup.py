"""The import hook that makes MXNet 1.9.1 and GluonCV 0.10.5 work on today's Python.

MXNet is retired, so none of this will be mended upstream. The hook changes nothing until a library
is imported, so a program that only uses a detector keeps its NumPy and its environment as they are.
"""

import ctypes
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from . import job, server
from .availability import has_mxnet
from .cards import INSTALL
from .environment import configure_libraries
from .telemetry import SWITCHES, turn_off_telemetry

_SERVER, _GLUONCV_CHECK = "mxnet.kvstore.kvstore_server", "gluoncv.check"
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_SYSTEM_LIBRARIES = ("libquadmath", "libgomp", "libGL.", "libglib", "libgthread")
_CUDA_LIBRARIES = (  # each after those that it needs
    "libcudart.so.11.0",
    "libnvToolsExt.so.1",
    "libnvrtc.so.11.2",
    "libcublasLt.so.11",
    "libcublas.so.11",
    "libcufft.so.10",
    "libcurand.so.10",
    "libcusolver.so.11",
    "libcusparse.so.11",
    "libcudnn.so.8",
    "libnccl.so.2",
)


def install_import_hook() -> None:
    """Install the hook, and catch up with the libraries that were imported before it."""
    for library in SWITCHES.keys() & sys.modules.keys():
        turn_off_telemetry(library)
    if mxnet := sys.modules.get("mxnet"):
        _prepare_for_mxnet(mxnet)
    sys.meta_path.insert(0, _ImportHook())


def keep_freed_memory() -> None:
    """Stop glibc, where it is in use, from handing back pages that would only be faulted in again.

    It changes the whole process, so it is for the commands and not done on import.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for option, value in ((_M_TRIM_THRESHOLD, 2**31 - 1), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
            mallopt(option, value)


def explain_import_failure(error: BaseException) -> str | None:
    """Return the command that mends `error`, if it is a missing system library's."""
    if "libcuda.so" in str(error):
        return (
            "MXNet's CUDA build is installed, but NVIDIA's driver is not. Install the driver, or\n"
            "  pip uninstall -y mxnet-cu117 && pip install --force-reinstall --no-deps mxnet==1.9.1"
        )
    if any(name.partition(".")[0] in str(error) for name in _CUDA_LIBRARIES):
        return f"a CUDA library is missing ({error}): {INSTALL}"
    if not any(name in str(error) for name in _SYSTEM_LIBRARIES):
        return None
    return (
        f"a system library is missing ({error}). Install it with\n"
        "  sudo apt-get install libquadmath0 libgomp1 libgl1 libglib2.0-0   # Debian, Ubuntu\n"
        "  sudo dnf install libquadmath libgomp mesa-libGL glib2            # Fedora, RHEL"
    )


def check_imports() -> None:
    """End the process with the command that mends it, if a system library is missing."""
    try:
        import_module("cv2")
        if has_mxnet():
            import_module("mxnet")
    except (ImportError, OSError) as error:
        sys.exit(f"error: {explain_import_failure(error) or error}")


class _ImportHook(MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname not in ("mxnet", _SERVER, _GLUONCV_CHECK, *SWITCHES):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(fullname, path, target):
                # Only loading has effects, as a program may merely ask whether a library is there.
                spec.loader = spec.loader and _MendingLoader(spec.loader)
                return spec
        return None


class _MendingLoader(Loader):
    """Wraps a module's own loader, to do what is needed before or after the module runs."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name == "mxnet":
            _prepare_for_mxnet(module)
        elif name in SWITCHES:
            turn_off_telemetry(name)
        elif name == _SERVER and job.is_server():
            server.serve()  # in place of MXNet's own server, which this module would start
        self._loader.exec_module(module)
        if name == _GLUONCV_CHECK:
            vars(module)["_require_pytorch_version"] = _deny_pytorch


def _prepare_for_mxnet(mxnet: ModuleType) -> None:
    configure_libraries()
    import numpy

    # NumPy 1.24 dropped the aliases of built-in types that MXNet and GluonCV use.
    for builtin in (bool, float, int, object):
        vars(numpy).setdefault(builtin.__name__, builtin)
    # MXNet's CUDA build does not look in NVIDIA's wheels, so load their libraries before it.
    packages = Path(mxnet.__file__ or "").parent.parent
    if any(packages.glob("mxnet_cu*.dist-info")):
        for name in _CUDA_LIBRARIES:
            for library in packages.glob(f"nvidia/*/lib/{name}"):
                ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)


def _deny_pytorch(*versions: str) -> None:
    """Tell GluonCV that there is no PyTorch. Its import raises if version 2 is merely installed."""
    raise ImportError("rexdet uses GluonCV with MXNet only")
