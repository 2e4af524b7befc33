"""Makes MXNet 1.9.1 and GluonCV 0.10.5 work on today's Python, without importing either.

MXNet is retired, so none of this will be mended upstream.
"""

import ctypes
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

from . import job, server
from .cards import INSTALL
from .environment import configure_libraries
from .telemetry import turn_off_telemetry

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


def prepare() -> None:
    """Ready the process for MXNet and the other libraries, before any of them is imported."""
    configure_libraries()
    turn_off_telemetry()
    _restore_numpy_aliases()
    sys.meta_path[:0] = [_GluonCVFinder(), _CudaFinder(), _ServerFinder()]


def keep_freed_memory() -> None:
    """Stops glibc from handing back pages that the next update would only fault in again.

    It changes the whole process, so it is for the commands and not done on import.
    """
    libc = ctypes.CDLL(None)
    for option, value in ((_M_TRIM_THRESHOLD, 2**31 - 1), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
        libc.mallopt(option, value)


def explain_import_failure(error: BaseException) -> str | None:
    """The command that mends `error`, if it is a missing system library's."""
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
    """Ends the process with the command that mends it, if a system library is missing."""
    try:
        for module in ("cv2", "mxnet"):
            import_module(module)
    except (ImportError, OSError) as error:
        sys.exit(f"error: {explain_import_failure(error) or error}")


def _restore_numpy_aliases() -> None:
    """NumPy 1.24 dropped the aliases of built-in types that MXNet and GluonCV use."""
    import numpy

    for builtin in (bool, float, int, object):
        vars(numpy).setdefault(builtin.__name__, builtin)


class _CudaFinder(MetaPathFinder):
    """MXNet's CUDA build does not look in NVIDIA's wheels, so load their libraries before it."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> None:
        spec = PathFinder.find_spec(fullname) if fullname == "mxnet" else None
        packages = Path(spec.origin).parents[1] if spec and spec.origin else None
        if packages and any(packages.glob("mxnet_cu*.dist-info")):
            for name in _CUDA_LIBRARIES:
                for library in packages.glob(f"nvidia/*/lib/{name}"):
                    ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)


class _ServerFinder(MetaPathFinder, Loader):
    """`import mxnet` runs a server where the environment asks for one, so make that one ours."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        starts_server = fullname == "mxnet.kvstore.kvstore_server" and job.is_server()
        return ModuleSpec(fullname, self) if starts_server else None

    def exec_module(self, module: ModuleType) -> None:
        server.serve()


class _GluonCVFinder(MetaPathFinder):
    """`import gluoncv` raises if PyTorch 2 is merely installed, so tell it that there is none."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(fullname, path) if fullname == "gluoncv.check" else None
        if spec and spec.origin:
            spec.loader = _WithoutPyTorch(fullname, spec.origin)
        return spec


class _WithoutPyTorch(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        def refuse(*versions: str) -> None:
            raise ImportError("rexdet uses GluonCV with MXNet only")

        super().exec_module(module)
        vars(module)["_require_pytorch_version"] = refuse
