"""The way in from old MXNet files."""

from pathlib import Path

from ...core.data.reading.formats import TO_CONVERT
from ...core.errors import InputError
from ...core.legacy.classes import ClassNames
from .calling import PathLike, as_path, workflow


@workflow
def convert(
    file: PathLike,
    out: PathLike,
    *,
    model: str | None = None,
    classes: PathLike | None = None,
    images: PathLike | None = None,
    image_size: int | None = None,
) -> Path:
    """Turns GluonCV's weights into a checkpoint, or MXNet's and SimpleDet's data into COCO."""
    file, out, classes = as_path(file), as_path(out), as_path(classes)
    for given in (file, classes):
        if given and not given.is_file():
            raise InputError(f"{given} is not a file")
    if not file.stat().st_size:
        raise InputError(f"{file} is empty")
    kind, names = file.suffix.lower(), ClassNames.read(classes)
    if kind in TO_CONVERT:
        from ...core.legacy.datasets import convert_data

        convert_data(file, out, names, as_path(images))
    elif kind in (".params", ".json"):
        from ...core.legacy.detectors import convert_detector

        convert_detector(file, out, model, names, image_size)
    else:
        raise InputError(f"{file} is none of .params, -symbol.json, {', '.join(TO_CONVERT)}")
    return out
