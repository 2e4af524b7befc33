"""Chooses the validation pictures of data that has none, by groups and by their content.

A group is a picture with its copies, or the frames of one clip. Each group has a number from 0 to
1 that its pixels decide, and is held out if that is under a fifth. So the choice stays put when
files are renamed or other pictures are added.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from ..comparing.appearance import Appearances
from ..comparing.groups import Groups, Link
from ..comparing.relating import Relations
from ..records import Record

SHARE = 0.2
_LEAST_SHARE, _MOST_SHARE = 0.05, 0.5  # of a data set's pictures
_LONG_CLIP = 0.4  # of a data set's pictures. Such a clip is too much to hold out whole.
_FEWEST_FRAMES = 5  # of a clip that can be cut into training, a gap and validation
_FRAME_STEP = 0.1  # the distance between frames that the labels say are neighbours
_GAP = 0.1  # of a clip's frames


@dataclass(frozen=True)
class Origin:
    """Where a picture that may be held out comes from."""

    data_set: int  # the place, among those given, of the first that has it
    frame: tuple[str, int] | None = None  # its video and its place in that, if the labels say


@dataclass
class HoldOut:
    groups: list[list[Record]] = field(default_factory=list)  # those that are held out whole
    # These are of the clips that are cut, whose other frames stay in training.
    gaps: list[Record] = field(default_factory=list)
    ends: list[Record] = field(default_factory=list)
    group_count: int = 0  # of all the pictures

    @property
    def whole(self) -> list[Record]:
        return [record for group in self.groups for record in group]


def hold_out(
    origins: Mapping[Record, Origin],
    relations: Relations,
    appearances: Appearances,
    seen: Collection[Record] = (),
) -> HoldOut:
    """Choose among the records in `origins`. Those that are `seen` cannot validate."""
    links = relations.links(list(origins))
    links += [Link(first, second, _FRAME_STEP) for first, second in _successive(origins)]
    joined, groups = Groups(links), defaultdict(list)
    for record in origins:
        groups[joined.root(record)].append(record)

    def digest(record: Record) -> bytes:
        found = appearances.get(record)
        return hashlib.sha256(ascii(found.digest if found else record.image.name).encode()).digest()

    # A group belongs to the first data set that has a part in it, so a later one changes nothing.
    by_set = defaultdict(list)
    for members in groups.values():
        data_set = min(origins[record].data_set for record in members)
        own = [record for record in members if origins[record].data_set == data_set]
        # A smaller copy that is added does not become the picture that decides.
        _, deciding = min((-record.width * record.height, digest(record)) for record in own)
        draw = int.from_bytes(deciding[-6:], "big") / 2**48
        is_seen = any(record in seen for record in members)
        by_set[data_set].append(_Group(members, len(own), draw, is_seen))

    result = HoldOut(group_count=len(groups))
    for own_groups in by_set.values():
        total = sum(group.size for group in own_groups)
        least = max(_LONG_CLIP * total, _FEWEST_FRAMES - 1)
        short = [group for group in own_groups if group.size <= least]
        are_enough = SHARE * sum(group.size for group in short) >= _LEAST_SHARE * total
        for group in [] if are_enough else [one for one in own_groups if one.size > least]:
            frames = _in_order(sorted(group.members, key=digest), origins, links)
            if origins[frames[0]].frame or not relations.are_copies(frames[0], frames[-1]):
                _cut(frames, seen, result)
        result.groups += _choose(short, total, must_choose=are_enough or not result.ends)
    return result


@dataclass
class _Group:
    members: list[Record]
    size: int  # its pictures in the data set that it belongs to
    draw: float
    is_seen: bool


def _choose(groups: list[_Group], total: int, must_choose: bool) -> list[list[Record]]:
    """Take those whose number is under the share, and the next in place of any that cannot be."""
    drawn = sum(group.size for group in groups if group.draw < SHARE)
    wanted = max(drawn, _LEAST_SHARE * total) if must_choose else drawn
    chosen, held = [], 0
    for group in sorted(groups, key=lambda group: group.draw):
        if held < wanted and not group.is_seen and held + group.size <= _MOST_SHARE * total:
            chosen.append(group.members)
            held += group.size
    return chosen


def _cut(frames: list[Record], seen: Collection[Record], result: HoldOut) -> None:
    end = len(frames) - max(1, round(SHARE * len(frames)))
    gap = end - math.ceil(_GAP * len(frames))
    result.gaps += frames[gap:end]
    result.ends += [frame for frame in frames[end:] if frame not in seen]


def _successive(origins: Mapping[Record, Origin]) -> list[tuple[Record, Record]]:
    """Return the pairs of frames that follow each other in a video that the labels name."""
    videos = defaultdict(list)
    for record, origin in origins.items():
        if origin.frame:
            videos[origin.frame[0]].append(record)
    ordered = (sorted(one, key=lambda r: origins[r].frame or ()) for one in videos.values())
    return [pair for video in ordered for pair in pairwise(video)]


def _in_order(
    frames: list[Record], origins: Mapping[Record, Origin], links: list[Link]
) -> list[Record]:
    """Sort a clip's frames as the labels say, or else along the chain of their likeness.

    The chain does not tell which way time runs. Its direction follows the order of `frames`.
    """
    if all(origins[frame].frame for frame in frames):
        return sorted(frames, key=lambda frame: origins[frame].frame or ())
    neighbours = defaultdict(list)
    for link in links:
        neighbours[link.first].append((link.second, link.distance))
        neighbours[link.second].append((link.first, link.distance))

    def by_distance_from(start: Record) -> list[Record]:
        along, reached = {start: 0.0}, [start]
        for frame in reached:
            for other, distance in neighbours[frame]:
                if other not in along:
                    along[other] = along[frame] + distance
                    reached.append(other)
        return sorted(frames, key=along.__getitem__)

    # The frame that is farthest from any other is at one end.
    return by_distance_from(by_distance_from(frames[0])[-1])
