"""Data sets into other layouts, and the way in from old MXNet files."""

import re
from pathlib import Path
from typing import Any

from ...core.data.converting import convert_dataset
from ...core.data.reading.datasets import DataPaths, data_paths
from ...core.data.reading.formats import TO_CONVERT
from ...core.data.reading.locating import ReadOptions, SizeClash, Unlabelled
from ...core.data.reading.parsing import peek, read_json
from ...core.errors import InputError
from ...core.legacy.classes import ClassNames
from .calling import PathLike, as_path, check_range, workflow


@workflow
def convert(
    file: DataPaths,
    out: PathLike,
    *,
    to: str | None = None,
    model: str | None = None,
    classes: PathLike | None = None,
    images: PathLike | None = None,
    image_size: int | None = None,
    unlabelled: Unlabelled = "auto",
    size_clash: SizeClash = "skip",
) -> Path:
    """Turns data sets into one COCO file, or into a folder in the layout `to`.

    GluonCV's weights become a checkpoint, and MXNet's or SimpleDet's data a COCO folder.
    """
    check_range("--image-size", image_size, 32, 8192)
    paths, out = [as_path(path) for path in data_paths(file)], as_path(out)
    options = ReadOptions(as_path(images), unlabelled, size_clash, verify=True)
    old = [path for path in paths if _is_old(path)]
    if not old:
        given = {"--model": model, "--classes": classes, "--image-size": image_size}
        if flags := [flag for flag, value in given.items() if value]:
            raise InputError(f"{flags[0]} is for old MXNet files, and {paths[0]} is none")
        convert_dataset(paths, out, to, options)
    elif len(paths) > 1 or to not in (None, "coco") or (unlabelled, size_clash) != ("auto", "skip"):
        raise InputError(
            f"{old[0]} is an old MXNet file: convert it by itself, and without --to, --unlabelled "
            "or --size-clash"
        )
    else:
        _convert_old(old[0], out, model, as_path(classes), options.images, image_size)
    return out


def _is_old(path: Path) -> bool:
    """A JSON is MXNet's graph only if it has `nodes`."""
    if path.suffix.lower() != ".json" or not path.is_file():
        return path.suffix.lower() in (".params", *TO_CONVERT) and not path.is_dir()
    return bool(re.match(rb'(?s)\{.*"nodes"', peek(path))) and "nodes" in read_json(
        path, dict[str, Any]
    )


def _convert_old(
    file: Path,
    out: Path,
    model: str | None,
    classes: Path | None,
    images: Path | None,
    image_size: int | None,
) -> None:
    for given in (file, classes):
        if given and not given.is_file():
            raise InputError(f"{given} is not a file")
    if not file.stat().st_size:
        raise InputError(f"{file} is empty")
    names = ClassNames.read(classes)
    if file.suffix.lower() in TO_CONVERT:
        from ...core.legacy.datasets import convert_data

        convert_data(file, out, names, images)
    else:
        from ...core.legacy.detectors import convert_detector

        convert_detector(file, out, model, names, image_size)
