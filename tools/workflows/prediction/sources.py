"""The pictures and videos that were given, and where each one's drawing goes."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from ....core import video
from ....core.data import images
from ....core.data.problems import DataError
from ....core.data.reading.tree import Tree
from ....core.errors import InputError, some_of
from ....core.names import printable

logger = logging.getLogger(__name__)

_LABEL_SUFFIXES = (".txt", ".xml", ".json")
_INPUT_SUFFIXES = images.SUFFIXES | video.SUFFIXES | {".safetensors", ".onnx"}


def is_video(path: Path) -> bool:
    return path.suffix.lower() in video.SUFFIXES


class Sources:
    """A folder stands for its pictures, at any depth; for its videos if it has none or if asked."""

    def __init__(
        self, given: Iterable[Path], draw: Path | None, yolo: Path | None, with_videos: bool
    ) -> None:
        """What an earlier call left in the folders `draw` and `yolo` is no source."""
        outputs = [folder.resolve() for folder in (draw, yolo) if folder]
        self.files: dict[Path, Path] = {}  # each with its name below what was given
        self.unreadable: list[Path] = []
        for path in given:
            if os.path.isdir(path):
                inside = self._list(path, outputs, with_videos)
                self.files |= {file: file.relative_to(path) for file in inside}
            else:
                self.files.setdefault(path, Path(path.name))
        self.videos = list(filter(is_video, self.files))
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

    def protect_from(self, outputs: Mapping[str, Path | None]) -> None:
        """No output, each given by its flag, takes the place of another or of an input."""
        flags: dict[str, str] = {}
        for flag, path in outputs.items():
            if not path or path.is_char_device() or path.is_fifo():
                continue
            if (other := flags.setdefault(os.path.realpath(path), flag)) != flag:
                raise InputError(f"{other} and {flag} are both {path}; give each a file of its own")
            # In `--csv photos/*.jpg`, the first picture is taken for the flag's file.
            if path.suffix.lower() in _INPUT_SUFFIXES and path.is_file():
                raise InputError(f"{flag} would overwrite {path}; give another file")
        for source in self.files if any(map(os.path.isfile, flags)) else ():
            if taker := flags.get(os.path.realpath(source)):
                raise InputError(f"{taker} would overwrite {source}; give another file")

    def _list(self, folder: Path, outputs: list[Path], with_videos: bool) -> list[Path]:
        tree = Tree(folder)
        pictures, videos = list(map(Path, tree.pictures)), sorted(tree.files(*video.SUFFIXES))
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
    """Label files, of which there may be one for each picture, get one line for each type."""
    for suffix, files in tree.others.items():
        if suffix in _LABEL_SUFFIXES:
            logger.info("Skipped, as they are no pictures: %s", printable(some_of(files)))
        elif suffix not in video.SUFFIXES:
            for file in files:
                logger.warning("%s is skipped: it is no picture of a known type", printable(file))


def _drawing_paths(names: dict[Path, Path], folder: Path) -> dict[Path, Path]:
    """No drawing takes the place of another, or of a file that was given."""
    originals = {os.path.realpath(path) for path in names}
    owners: dict[Path, Path] = {}
    for path, name in names.items():
        suffixes = (".mp4",) if is_video(name) else (".jpg", ".jpeg", ".png")
        if name.suffix.lower() not in suffixes:
            name = Path(f"{name}{suffixes[0]}")
        target, number = folder / name, 1
        while target in owners:
            number += 1
            target = (folder / name).with_stem(f"{name.stem}-{number}")
        if os.path.realpath(target) in originals:
            raise InputError(f"--draw {folder} would overwrite {target}; give another folder")
        owners[target] = path
    return {path: target for target, path in owners.items()}
