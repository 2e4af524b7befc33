"""The hold-out by the pictures' names, with which the runs of the first edition resume."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from itertools import compress
from pathlib import Path

from ..records import Record
from ..splits import Frames

_SHARE = 0.2


def hold_out_by_names(names: Mapping[Record, Path], frames: Frames) -> list[Record]:
    stills = [name for name in names.values() if name not in frames]
    chosen = set(compress(stills, _of_stills(stills)))
    chosen |= _of_frames({name: frames[name] for name in names.values() if name in frames})
    return [record for record, name in names.items() if name in chosen]


def _of_stills(pictures: list[Path]) -> list[bool]:
    names = (path.stem.split(".rf.")[0] for path in pictures)
    digests = (hashlib.sha256(ascii(name).encode()).digest() for name in names)
    draws = [int.from_bytes(digest[:6], "big") / 2**48 for digest in digests]
    distinct = sorted(set(draws))
    if len(distinct) < 2:
        return [False] * len(pictures)
    limit = min(max(_SHARE, distinct[1]), distinct[-1])
    return [draw < limit for draw in draws]


def _of_frames(frames: Frames) -> set[Path]:
    videos = defaultdict(list)
    for path in sorted(frames, key=frames.__getitem__):
        videos[frames[path][0]].append(path)
    wanted = _SHARE * len(frames)
    held: set[Path] = set()
    for video in reversed(videos.values()):
        if len(held) < wanted and len(held) + len(video) <= len(frames) / 2:
            held.update(video)
    if len(held) >= wanted / 2:
        return held
    ends = (video[1:][-max(1, round(_SHARE * len(video))) :] for video in videos.values())
    return {path for end in ends for path in end}
