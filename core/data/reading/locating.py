"""Ties the pictures that labels speak of to files, and learns their sizes."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import cv2

from ...errors import InputError
from ...media.images import SUFFIXES, Header, read_header
from ...problems import DataError, Problems
from ..comparing.appearance import read_appearance
from ..comparing.fingerprints import Fingerprints
from ..dividing.division import Division
from .finder import Finder
from .labels import Labels, Picture
from .tree import is_clutter, warn_of_unreadable

logger = logging.getLogger(__name__)

_MANY = 5000  # pictures, which take long enough to say so

# The rules of reading and splitting have editions, so that a stored run goes on with the labels
# and the split that it began with. Whatever changes the records of the same files needs a new one.
# The third brought rotated boxes and keypoints, and heeds LabelMe's flag `difficult`.
FIRST_EDITION, SECOND_EDITION, EDITION = 1, 2, 3

Unlabelled = Literal["auto", "background", "skip"]
SizeClash = Literal["skip", "keep", "scale"]


@dataclass(frozen=True)
class ReadOptions:
    """How a data set is read. `load_dataset` explains the first four."""

    images: Path | None = None
    unlabelled: Unlabelled = "auto"
    size_clash: SizeClash = "skip"
    verify: bool = False
    edition: int = EDITION
    division: Division | None = None  # that a run has stored; it holds while the pictures do
    seen: Fingerprints | None = None  # the pictures that the run's first weights were trained on
    divide: bool = True  # False if the caller wants no split, which may save reading the pictures

    def __post_init__(self) -> None:
        for name, kind in (("unlabelled", Unlabelled), ("size_clash", SizeClash)):
            if (value := getattr(self, name)) not in get_args(kind):
                raise InputError(f"{name} cannot be {value!r}: it is {' or '.join(get_args(kind))}")


@dataclass(slots=True)
class Located:
    path: str
    width: int
    height: int
    x_unit: float = 1.0  # pixels per unit of the picture's boxes
    y_unit: float = 1.0


def locate(
    labels: Labels, finder: Finder, options: ReadOptions, doubted: set[int]
) -> list[Located | None]:
    """Find and measure each of `labels.pictures`, which gains those that have no label file.

    None is a picture that is left out, which is then among the problems. The stated sizes of the
    pictures in `doubted` are never taken on trust.
    """
    paths = finder.find_all(labels.pictures, labels.problems)
    if not labels.lists_everything:
        paths += _add_unlabelled(labels, paths)
    custom = "background" if labels.lists_everything else "skip"
    background = (custom if options.unlabelled == "auto" else options.unlabelled) == "background"
    trust = labels.trust_sizes and not options.verify

    located: list[Located | None] = [None] * len(paths)
    to_open = {}
    for index, (picture, path) in enumerate(zip(labels.pictures, paths, strict=True)):
        if picture.unfinished:
            message = "it is not finished in `rexdet label`, and is left out"
            labels.problems.note("unfinished", path or picture.source, message)
            continue
        if path and not picture.labelled:
            fate = "used as background" if background else "left out"
            message = f"it has no labels and is {fate} (the setting `unlabelled` decides)"
            labels.problems.warn("no-labels", path, message)
            if not background:
                continue
        if trust and picture.size and not (path and index in doubted):
            # Labels can be counted and scored without their pictures.
            expected = path or os.path.join(os.path.dirname(picture.source), picture.names[0])
            located[index] = Located(expected, round(picture.size[0]), round(picture.size[1]))
        elif path:
            to_open[index] = path

    def open_picture(path: str) -> Header | DataError:
        try:
            header = read_header(file := Path(path))
            if options.verify:
                labels.appearances[str(file)] = read_appearance(file, header)
            return header
        except DataError as error:
            return error

    if len(to_open) > _MANY:
        logger.info("Checking %d pictures", len(to_open))
    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
        headers = pool.map(open_picture, to_open.values())
        for (index, path), header in zip(to_open.items(), headers, strict=True):
            if isinstance(header, DataError):
                labels.problems.warn("bad-picture", path, f"left out: {header.problem.message}")
            else:
                if header.has_more_pages:
                    message = "it has several pages or frames; the boxes are taken for the first's"
                    labels.problems.warn("several-pages", path, message)
                picture = labels.pictures[index]
                located[index] = _measure(picture, path, header, options, labels.problems)
    return located


def _add_unlabelled(labels: Labels, paths: list[str | None]) -> list[str]:
    """Add the pictures that lie among labelled ones, but that no label file speaks of."""
    splits: dict[str, str | None] = {}
    for picture, path in zip(labels.pictures, paths, strict=True):
        if (
            path
            and splits.setdefault(folder := os.path.dirname(path), picture.split) != picture.split
        ):
            splits[folder] = "train"
    known = set(paths)
    added = []
    for folder, split in splits.items():
        try:
            names = sorted(os.listdir(folder))
        except OSError as error:
            warn_of_unreadable({folder: str(error.strerror)}, labels.problems)
            continue
        for name in names:
            path = os.path.join(folder, name)
            if path in known or is_clutter(name) or Path(name).suffix.lower() not in SUFFIXES:
                continue
            labels.add_picture(Picture([name], path, split, labelled=False))
            added.append(path)
    return added


def _measure(
    picture: Picture, path: str, header: Header, options: ReadOptions, problems: Problems
) -> Located | None:
    width, height = header.width, header.height
    stretched = Located(path, width, height, width, height)
    as_written = stretched if picture.relative else Located(path, width, height)
    if picture.size is None:
        return as_written
    stated_width, stated_height = picture.size
    if picture.relative:  # shares hold at any size, so only the proportions can clash
        agrees = abs(stated_width * height / (stated_height * width) - 1) < 0.02
    else:
        agrees = abs(stated_width - width) < 1 and abs(stated_height - height) < 1
    if agrees:
        return as_written

    turned = " once turned by its EXIF tag" if header.orientation in range(5, 9) else ""
    fate = {
        "skip": "left out (the setting `size_clash` can keep or scale its boxes)",
        "keep": "its boxes are kept as written",
        "scale": "its boxes are scaled to it",
    }[options.size_clash]
    problems.warn(
        "size-clash",
        path,
        f"it is {width} x {height}{turned}, but {picture.source} says "
        f"{stated_width:g} x {stated_height:g}: {fate}",
    )
    if options.size_clash == "scale" and not picture.relative:
        return Located(path, width, height, width / stated_width, height / stated_height)
    return None if options.size_clash == "skip" else as_written
