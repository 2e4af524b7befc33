"""`convert`: data sets into other layouts, old MXNet files into ours, and checkpoints anew."""

import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.data.inputs import data_inputs, file_inputs
from ...core.data.legacy.classes import ClassNames
from ...core.data.legacy.datasets import convert_data, split_folder
from ...core.data.reading.collection import Collection
from ...core.data.reading.datasets import DataPaths, data_paths
from ...core.data.reading.formats import TO_CONVERT
from ...core.data.reading.locating import ReadOptions, SizeClash, Unlabelled
from ...core.data.reading.parsing import peek, read_json
from ...core.data.writing.converting import convert_dataset
from ...core.errors import InputError, some_of
from ...core.outputs import kinds
from ...core.outputs.receipts import keep_receipt
from ...core.outputs.rule import Output, check_outputs
from ...core.runtime.availability import require_mxnet
from ...core.storage.checkpoint import BEST, open_checkpoint, save_checkpoint
from ...core.storage.migrations import FORMAT_VERSION
from .calling import PathLike, as_path, check_range, workflow

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Conversion:
    """What was asked for. It replaces only the result of the same request, which is unedited.

    The result of another holds people's labels or weights, and may be their last copy.
    """

    request: str
    files: list[Path | None]
    overwrite: bool

    def check(self, target: Path, is_folder: bool, data: Collection | None = None) -> None:
        kind = (kinds.receipted_folder if is_folder else kinds.receipted_file)(self.request)
        inputs = [file_inputs(self.files), *([data_inputs(data)] if data else [])]
        check_outputs([Output("--out", target, kind)], inputs, self.overwrite)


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
    overwrite: bool = False,
) -> Path:
    """Turn data sets into one COCO file, or into a folder in the layout `to`.

    GluonCV's weights become a checkpoint, and MXNet's or SimpleDet's data a COCO folder.
    A checkpoint is rewritten in the newest format, which opens without MXNet.
    """
    check_range("--image-size", image_size, 32, 8192)
    paths, out = [as_path(path) for path in data_paths(file)], as_path(out)
    to = to and to.lower()
    options = ReadOptions(as_path(images), unlabelled, size_clash, verify=True)
    files = [*paths, as_path(classes)]
    places = [path and os.path.realpath(path) for path in (*files, options.images)]
    request = ascii(("convert", places, to, model, image_size, unlabelled, size_clash))
    conversion = _Conversion(request, files, overwrite)
    old = [path for path in paths if _is_old(path)]
    if checkpoints := [path for path in paths if path.suffix.lower() == ".safetensors"]:
        others = [paths[1:], to, model, classes, images, image_size]
        if any(others) or (unlabelled, size_clash) != ("auto", "skip"):
            raise InputError(f"{checkpoints[0]} is a checkpoint: convert it alone, with only --out")
        _convert_checkpoint(checkpoints[0], out, conversion)
    elif not old:
        given = {"--model": model, "--classes": classes, "--image-size": image_size}
        if flags := [flag for flag, value in given.items() if value]:
            raise InputError(f"{flags[0]} is for old MXNet files, and {paths[0]} is none")
        _convert_dataset(paths, out, to, options, conversion)
    elif len(paths) > 1 or to not in (None, "coco") or (unlabelled, size_clash) != ("auto", "skip"):
        raise InputError(
            f"{old[0]} is an old MXNet file: convert it by itself, and without --to, --unlabelled "
            "or --size-clash"
        )
    else:
        _convert_old(old[0], out, model, as_path(classes), options.images, image_size, conversion)
    return out


def _convert_checkpoint(file: Path, out: Path, conversion: _Conversion) -> None:
    if out.suffix != ".safetensors":
        raise InputError(f"--out {out}: a checkpoint's name ends in .safetensors")
    checkpoint = open_checkpoint(file)
    conversion.check(out, is_folder=False)
    save_checkpoint(out, checkpoint)
    keep_receipt(out, conversion.request)
    logger.info("%s is written in format %d, which opens without MXNet", out, FORMAT_VERSION)


def _convert_dataset(
    paths: list[Path], out: Path, to: str | None, options: ReadOptions, conversion: _Conversion
) -> None:
    def listing() -> set[tuple[Path, int]]:
        return {(one, one.lstat().st_ino) for one in out.glob("[!.]*")}

    is_folder, before = out.suffix.lower() != ".json", listing()
    convert_dataset(paths, out, to, options, lambda data: conversion.check(out, is_folder, data))
    keep_receipt(out, conversion.request)
    if kept := sorted(path for path, _ in before & listing()):
        logger.warning("kept from before, and no part of this conversion: %s", some_of(kept))


def _is_old(path: Path) -> bool:
    """Return whether this is an old MXNet file. A JSON is a symbol only if it has `nodes`."""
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
    conversion: _Conversion,
) -> None:
    for given in (file, classes):
        if given and not given.is_file():
            raise InputError(f"{given} is not a file")
    if not file.stat().st_size:
        raise InputError(f"{file} is empty")
    names = ClassNames.read(classes)
    if file.suffix.lower() in TO_CONVERT:
        target = split_folder(file, out)
        convert_data(file, out, names, images, lambda data: conversion.check(target, True, data))
    else:
        require_mxnet(f"converting the old weights {file}")
        from ...core.importing.detectors import convert_detector

        target = out if out.suffix == ".safetensors" else out / BEST
        conversion.check(target, is_folder=False)
        convert_detector(file, target, model, names, image_size)
    keep_receipt(target, conversion.request)
