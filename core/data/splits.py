"""The names of splits."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

EVERYTHING = "all"
Frames = dict[Path, tuple[str, int]]  # for a picture, its video and its place in that

_NAMES = {
    "train": "train",
    "training": "train",
    "trainval": "trainval",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
_WHOLE_NAME = re.compile(rf"(?:obj_)?({'|'.join(_NAMES)})(?:[-_ ]?(?:\d+|set|data|images|labels))?")
_ROBOFLOW_FRAME = re.compile(r"(?i)(.+_(?:mp4|mov|avi|mkv|webm))-(\d{1,9})_jpg\.rf\.")
_LIKE_VALIDATION = re.compile(
    r"(?i)(?<![a-z])(?:(?:mini)?val|valid|validat(?:e|ion)|dev|eval|evaluation|hold_?out)(?![a-z])"
)


def split_named(name: str) -> str | None:
    """Return the split that a name stands for, such as `val` for `valid` or `val2017`, or None."""
    match = _WHOLE_NAME.fullmatch(name.lower())
    return _NAMES[match[1]] if match else None


def split_of_folders(folders: Iterable[str]) -> str | None:
    """Return the split that the outermost such folder is named for."""
    return next(filter(None, map(split_named, folders)), None)


def split_in_file_name(path: Path) -> str | None:
    """Return the split that a word of the name stands for, as in `instances_val2017.json`."""
    return split_of_folders(reversed(re.findall(r"[A-Za-z]+", path.stem)))


def folders_like_validation(pictures: list[Path]) -> list[str]:
    """Return the folders such as `dev` or `photos_val` that hold only some of the pictures."""
    folders = {os.path.dirname(picture) for picture in pictures}
    parts = [set(folder.split(os.sep)) for folder in folders]
    differing = set().union(*parts) - set.intersection(*parts) if parts else set()
    return sorted(name for name in differing if _LIKE_VALIDATION.search(name))


def frame_in_name(picture: Path) -> tuple[str, int] | None:
    """Return the video and the frame's number, if Roboflow took the picture from a video."""
    match = _ROBOFLOW_FRAME.match(picture.name)
    return (match[1], int(match[2])) if match else None


def original_name(picture: Path) -> str:
    """Return the name that a picture shares with the augmented copies that Roboflow made of it."""
    return picture.stem.split(".rf.")[0]
