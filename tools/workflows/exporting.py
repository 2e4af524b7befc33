"""The way out to ONNX."""

from collections.abc import Iterable
from pathlib import Path

from ...core.errors import InputError
from ...core.storage.checkpoint import open_checkpoint
from .calling import PathLike, as_path, as_paths, workflow


@workflow
def export(checkpoint: PathLike, onnx: PathLike, *, check: Iterable[PathLike] = ()) -> Path:
    """Writes an ONNX file that takes a picture and gives boxes, once it agrees with MXNet.

    They are compared on generated pictures, and on those in `check`.
    """
    path = as_path(onnx)
    if path.suffix.lower() == ".safetensors":
        raise InputError(f"--onnx {path} names a checkpoint: end it in .onnx")
    from ...core.export.checking import export_onnx

    export_onnx(open_checkpoint(as_path(checkpoint)), path, as_paths(check))
    return path
