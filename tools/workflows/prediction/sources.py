"""The pictures and videos that were given, and where each one's drawing goes."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import cast

from ....core.data.reading.tree import Tree
from ....core.errors import InputError, some_of
from ....core.media.images import VIDEO_SUFFIXES
from ....core.media.video.addresses import Address, as_address
from ....core.media.video.numbered import Series, find_series
from ....core.names import printable
from ....core.problems import DataError
from ..calling import PathLike, as_path

logger = logging.getLogger(__name__)

_LABEL_SUFFIXES = (".txt", ".xml", ".json")


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def as_sources(given: PathLike | int | Iterable[PathLike | int]) -> list[Path | Address]:
    """Return each as a camera, a stream or a path."""
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return [as_address(one) or as_path(cast(PathLike, one)) for one in several]


class Sources:
    """The files to look at.

    A folder stands for its pictures, at any depth, and for its videos if it has none or if asked.
    Where videos are asked for and a folder has none, its numbered pictures are taken for frames.
    """

    def __init__(
        self,
        given: Sequence[Path | Address],
        draw: Path | None,
        yolo: Path | None,
        with_videos: bool,
    ) -> None:
        """List the files, less those that an earlier call left in the folders `draw` and `yolo`."""
        outputs = [folder.resolve() for folder in (draw, yolo) if folder]
        self.files: dict[Path, Path] = {}  # each with its name below what was given
        self.unreadable: list[Path] = []
        self.series: dict[Path, Series] = {}  # by the pattern that stands for each in `files`
        named: list[Path] = []
        maybe_frames: list[Path] = []
        self.address: Address | None = None  # if a camera or a stream was given
        for path in given:
            if isinstance(path, Address):
                if len(given) > 1:
                    raise InputError(f"{path} may never end, so give it a command of its own")
                self.address = path
                self.files[Path(path.name)] = Path(path.file_name)
            elif os.path.isdir(path):
                inside = self._list(path, outputs, with_videos)
                self.files |= {file: file.relative_to(path) for file in inside}
                maybe_frames += [] if any(map(is_video, inside)) else inside
            else:
                self.files.setdefault(path, Path(path.name))
                named.append(path)
        self.inputs = [] if self.address else list(self.files)
        if with_videos:
            maybe_frames += [] if any(map(is_video, self.files)) else named
            self._gather_frames(list(dict.fromkeys(maybe_frames)))
        self.videos = [path for path, name in self.files.items() if is_video(name)]
        self.drawings = _drawing_paths(self.files, draw) if draw else {}

    def skip(self, path: Path, error: DataError) -> None:
        logger.warning("%s", printable(error))
        self.unreadable.append(path)

    @property
    def done(self) -> int:
        return len(self.files.keys() - set(self.unreadable))

    def raise_for_unreadable(self) -> None:
        if self.unreadable:
            names = some_of(map(printable, self.unreadable))
            raise InputError(f"{self.done} done, but not {names}")

    def _gather_frames(self, pictures: list[Path]) -> None:
        """Put each series among these pictures in the place of its first frame."""
        found = {one.files[0]: one for one in find_series(pictures)}
        frames = {file for one in found.values() for file in one.files}
        files: dict[Path, Path] = {}
        for path, name in self.files.items():
            if series := found.get(path):
                self.series[series.pattern] = series
                files[series.pattern] = name.with_name(f"{series.name}.mp4")
            elif path not in frames:
                files[path] = name
        self.files = files

    def _list(self, folder: Path, outputs: list[Path], with_videos: bool) -> list[Path]:
        tree = Tree(folder)
        pictures, videos = list(map(Path, tree.pictures)), sorted(tree.files(*VIDEO_SUFFIXES))
        for output in (one for one in outputs if folder.resolve() in one.parents):
            pictures, videos = (
                [one for one in files if not one.resolve().is_relative_to(output)]
                for files in (pictures, videos)
            )
        _name_skipped(tree)
        if pictures and not with_videos:
            for file in videos:
                logger.warning(
                    "%s is skipped: among pictures, name a video itself", printable(file)
                )
            videos = []
        for closed, cause in tree.unreadable.items():
            logger.warning("%s cannot be read: %s", printable(closed), cause)
            self.unreadable.append(Path(closed))
        if not (pictures or videos or tree.unreadable):
            raise InputError(f"{folder} holds no pictures or videos")
        return pictures + videos


def _name_skipped(tree: Tree) -> None:
    """Log the files that are skipped. Label files may be many, so each type gets one line."""
    for suffix, files in tree.others.items():
        if suffix in _LABEL_SUFFIXES:
            logger.info("Skipped, as they are no pictures: %s", printable(some_of(files)))
        elif suffix not in VIDEO_SUFFIXES:
            for file in files:
                logger.warning("%s is skipped: it is no picture of a known type", printable(file))


def _drawing_paths(names: dict[Path, Path], folder: Path) -> dict[Path, Path]:
    """Return where each file's drawing goes. No two get the same name."""
    owners: dict[Path, Path] = {}
    for path, name in names.items():
        suffixes = (".mp4",) if is_video(name) else (".jpg", ".jpeg", ".png")
        if name.suffix.lower() not in suffixes:
            name = Path(f"{name}{suffixes[0]}")
        target, number = folder / name, 1
        while target in owners:
            number += 1
            target = (folder / name).with_stem(f"{name.stem}-{number}")
        owners[target] = path
    return {path: target for target, path in owners.items()}
