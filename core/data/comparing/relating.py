"""Finds the copies and the neighbouring frames among many pictures, without trying every pair."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ..records import Record
from ..splits import original_name
from .appearance import Appearances
from .descriptors import MIRROR, describe, nearest
from .pairs import Shot, are_frames, copy_test, may_follow, mirror

# Distances between descriptors, which are unit vectors: unrelated pictures are about 1.4 apart.
_COPY_DISTANCE, _ALIKE_DISTANCE, _FRAME_DISTANCE = 0.6, 0.75, 1.1
_NEIGHBOURS = 6
# Pictures whose labels disagree are only compared if they are this much nearer to each other
# than to the last of their neighbours. From a fixed camera, all are about equally near.
_STANDS_OUT = 0.5
_LEADING = 3  # the largest objects of each picture, by which most pairs are ruled out at once
_MOST_NAMESAKES = 50  # the most copies that Roboflow makes of one picture


@dataclass(frozen=True)
class Link:
    first: Record
    second: Record
    distance: float


@dataclass(slots=True)
class _Candidate:
    first: Shot
    second: Shot
    distance: float
    may_be_frames: bool
    may_be_copies: bool


class Relations:
    """Compares records by their pixels and labels. Blank and unreadable pictures have no kin."""

    def __init__(self, records: Sequence[Record], appearances: Appearances) -> None:
        known = [r for r in records if (one := appearances.get(r.image)) and not one.is_blank]
        objects, self._leading = _objects(known)
        self._rows = {record: row for row, record in enumerate(known)}
        self._shots = [
            Shot(record, appearances[record.image], own)
            for record, own in zip(known, objects, strict=True)
        ]
        self._descriptors = describe([shot.appearance.thumbnail for shot in self._shots])
        self._are_copies = copy_test()

    def are_copies(self, first: Record, second: Record) -> bool:
        return bool(self.originals([first], [second]))

    def originals(
        self, records: Sequence[Record], others: Sequence[Record], frames: bool = False
    ) -> dict[Record, Record]:
        """Map each record that is a copy of one of `others` to that one.

        With `frames`, a neighbouring frame counts too.
        """
        by_key = {key: other for other, key in self._keys(others)}
        found = {record: by_key[key] for record, key in self._keys(records) if key in by_key}
        for pair in self._candidates([r for r in records if r not in found], others):
            if pair.first.record not in found and self._is_kin(pair, frames):
                found[pair.first.record] = pair.second.record
        return found

    def links(self, records: Sequence[Record]) -> list[Link]:
        """Return the shortest links that join each picture to its copies and to its clip."""
        joined, links = DisjointSet(records), []
        firsts: dict[object, Record] = {}
        twins = set()
        for record, key in self._keys(records):
            first = firsts.setdefault(key, record)
            if isinstance(key, int) and first is not record:
                twins.add(record)
            if joined.merge(first, record):
                links.append(Link(first, record, 0.0))
        distinct = [record for record in records if record not in twins]
        for pair in self._candidates(distinct, distinct):
            first, second = pair.first.record, pair.second.record
            if not joined.connected(first, second) and self._is_kin(pair, frames=True):
                joined.merge(first, second)
                links.append(Link(first, second, pair.distance))
        return links

    def _is_kin(self, pair: _Candidate, frames: bool) -> bool:
        look_alike = pair.distance < _ALIKE_DISTANCE
        if frames and pair.may_be_frames and are_frames(pair.first, pair.second, look_alike):
            return True
        return pair.may_be_copies and self._are_copies(pair.first, pair.second)

    def _keys(self, records: Sequence[Record]) -> Iterator[tuple[Record, object]]:
        """Yield what proves a copy with no comparison: the file, its pixels, or Roboflow's name."""
        namesakes = defaultdict(list)
        for record in records:
            row = self._rows.get(record)
            yield record, record.image if row is None else self._shots[row].appearance.digest
            if ".rf." in record.image.name:
                namesakes[original_name(record.image)].append(record)
        for name, alike in namesakes.items():
            if len(alike) <= _MOST_NAMESAKES:
                yield from ((record, name) for record in alike)

    def _candidates(
        self, records: Sequence[Record], others: Sequence[Record]
    ) -> Iterator[_Candidate]:
        """Yield the pairs that are worth comparing, the most alike first."""
        rows, columns = (self._rows_by_content(some) for some in (records, others))
        if not len(rows) or not len(columns):
            return
        references = self._descriptors[columns]
        found = nearest(
            self._descriptors[rows],
            np.vstack([references, references * MIRROR]),
            _NEIGHBOURS + (records is others),  # each finds itself
        )
        query, place = np.nonzero(found.distances < _FRAME_DISTANCE)
        distance, farthest = found.distances[query, place], found.distances[query, -1]
        is_mirrored, column = np.divmod(found.indices[query, place], len(columns))
        first, second = rows[query], columns[column]

        ours, theirs = self._leading[first], self._leading[second]
        theirs = np.where(is_mirrored[:, None, None], mirror(theirs), theirs)
        follows = may_follow(ours[:, :, None], theirs[:, None])
        counts = [np.isfinite(one[..., 0]).sum(1) for one in (ours, theirs)]
        followed = np.minimum(follows.any(2).sum(1), follows.any(1).sum(1))
        may_be_frames = (followed > 0) & (2 * followed >= np.maximum(*counts))
        same_labels = (followed == counts[0]) & (followed == counts[1])
        may_be_frames &= (distance < _ALIKE_DISTANCE) | (same_labels & (followed > 1))
        may_be_copies = same_labels | (distance < _STANDS_OUT * farthest)
        may_be_copies &= distance < _COPY_DISTANCE
        wanted = np.flatnonzero((may_be_frames | may_be_copies) & (first != second))
        tried = set()
        for n in wanted[distance[wanted].argsort(kind="stable")].tolist():
            a, b = self._shots[first[n]], self._shots[second[n]]
            if (b, a, is_mirrored[n], may_be_copies[n]) not in tried:
                tried.add((a, b, is_mirrored[n], may_be_copies[n]))
                b = b.mirrored if is_mirrored[n] else b
                yield _Candidate(a, b, float(distance[n]), may_be_frames[n], may_be_copies[n])

    def _rows_by_content(self, records: Sequence[Record]) -> np.ndarray:
        """Return their rows in an order that no name decides, so that no tie depends on one."""
        rows = [self._rows[record] for record in records if record in self._rows]
        return np.array(sorted(rows, key=lambda row: self._shots[row].appearance.digest), int)


def _objects(records: Sequence[Record]) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each record's `Shot.objects`, and the leading ones of all, padded with NaN."""
    labelled = [record.as_labelled() for record in records]
    counts = np.array([len(record) for record in labelled], int)
    boxes = np.concatenate([np.zeros((0, 4)), *(record.boxes for record in labelled)])
    labels = np.concatenate([np.zeros(0), *(record.labels for record in labelled)])
    owners = np.repeat(np.arange(len(records)), counts)
    sizes = np.array([(record.width, record.height) for record in records]).reshape(-1, 2)[owners]
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    objects = np.c_[labels, centres / sizes, sides / sizes]
    objects = objects[np.lexsort((-sides.prod(1), owners))]
    ends = counts.cumsum()
    places = np.arange(len(objects)) - (ends - counts)[owners]
    leading = np.full((len(records), _LEADING, 5), np.nan)
    leading[owners[places < _LEADING], places[places < _LEADING]] = objects[places < _LEADING]
    bounds = zip((ends - counts).tolist(), ends.tolist(), strict=True)
    return [objects[start:end] for start, end in bounds], leading
