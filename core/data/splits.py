"""The names of splits, and the hold-out that stands in for a missing validation split."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

HOLD_OUT_SHARE = 0.2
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
_LIKE_VALIDATION = re.compile(
    r"(?i)(?<![a-z])(?:(?:mini)?val|valid|validat(?:e|ion)|dev|eval|evaluation|hold_?out)(?![a-z])"
)


def split_named(name: str) -> str | None:
    """`valid`, `Validation` and `val2017` are all `val`; None if `name` is no split's."""
    match = _WHOLE_NAME.fullmatch(name.lower())
    return _NAMES[match[1]] if match else None


def split_of_folders(folders: Iterable[str]) -> str | None:
    """The split that the outermost such folder is named for."""
    return next(filter(None, map(split_named, folders)), None)


def split_in_file_name(path: Path) -> str | None:
    """The split that a word of the name stands for, as in `instances_val2017.json`."""
    return split_of_folders(reversed(re.findall(r"[A-Za-z]+", path.stem)))


def folders_like_validation(pictures: list[Path]) -> list[str]:
    """Folders such as `dev` or `photos_val` that hold some of the pictures, but not all."""
    folders = {str(picture).rpartition("/")[0] for picture in pictures}
    parts = [set(folder.split("/")) for folder in folders]
    differing = set().union(*parts) - set.intersection(*parts) if parts else set()
    return sorted(name for name in differing if _LIKE_VALIDATION.search(name))


def original_name(picture: Path) -> str:
    """The name that a picture shares with the augmented copies that Roboflow made of it."""
    return picture.stem.split(".rf.")[0]


def hold_out(pictures: list[Path]) -> list[bool]:
    """Which pictures are for validation. A picture's name alone decides.

    The exception is a set so small that a side would be empty: it gives up the nearest name.
    """
    digests = (hashlib.sha256(ascii(original_name(path)).encode()).digest() for path in pictures)
    draws = [int.from_bytes(digest[:6], "big") / 2**48 for digest in digests]
    distinct = sorted(set(draws))
    if len(distinct) < 2:
        return [False] * len(pictures)
    limit = min(max(HOLD_OUT_SHARE, distinct[1]), distinct[-1])
    return [draw < limit for draw in draws]


def hold_out_frames(frames: Frames) -> set[Path]:
    """Neighbouring frames look alike, so whole videos are for validation, the last first.

    Where that would give over half of the frames or very few, the end of each video is.
    """
    videos = defaultdict(list)
    for path in sorted(frames, key=frames.__getitem__):
        videos[frames[path][0]].append(path)
    wanted = HOLD_OUT_SHARE * len(frames)
    held: set[Path] = set()
    for video in reversed(videos.values()):
        if len(held) < wanted and len(held) + len(video) <= len(frames) / 2:
            held.update(video)
    if len(held) >= wanted / 2:
        return held
    ends = (video[1:][-max(1, round(HOLD_OUT_SHARE * len(video))) :] for video in videos.values())
    return {path for end in ends for path in end}
