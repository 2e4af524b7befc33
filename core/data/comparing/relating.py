"""Finds the copies and the neighbouring frames among many pictures, without trying every pair."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...structures.boxes import box_centres, box_sizes
from ..records import Record
from ..splits import original_name
from .appearance import Appearances, recognisable
from .descriptors import MIRROR, describe, nearest
from .groups import Groups, Link, without_chance_links
from .pairs import Shot, colours_of, copy_test, may_follow, mirror, objects_follow

# Distances between descriptors, which are unit vectors: unrelated pictures are about 1.4 apart.
_COPY_DISTANCE, _ALIKE_DISTANCE, _FRAME_DISTANCE = 0.6, 0.75, 1.1
_AUGMENTED_DISTANCE = 0.9
_NEIGHBOURS = 6
# Pictures whose labels disagree are only compared if they are this much nearer to each other
# than to the last of their neighbours. From a fixed camera, all are about equally near.
_STANDS_OUT = 0.5
_LEADING = 3  # the largest objects of each picture, by which most pairs are ruled out at once
_STAYS = 0.15  # of an object's size, by which its box may lie elsewhere in a copy
_SAME_COLOURS = 24  # grey levels by which an object may change between frames, on average
_AT_ONCE = 1024  # pairs
_MOST_NAMESAKES = 50  # the most copies that Roboflow makes of one picture


@dataclass(slots=True)
class _Candidate:
    first: Shot
    second: Shot
    distance: float
    may_be_frames: bool
    may_be_copies: bool
    has_moved: bool


class _Leading(NamedTuple):
    """For each pair, what has become of the first picture's leading objects in the second."""

    all_stay: np.ndarray
    all_follow: np.ndarray
    half_follow_in_their_colours: np.ndarray  # judged by any one, as others may be hidden


class Relations:
    """Compares records by their pixels and labels. Blank and unreadable pictures have no kin."""

    def __init__(self, records: Sequence[Record], appearances: Appearances) -> None:
        known = recognisable(records, appearances)
        self._objects, self._counts = _objects(known)
        self._starts = self._counts.cumsum() - self._counts
        bounds = zip(self._starts.tolist(), self._counts.tolist(), strict=True)
        self._rows = {record: row for row, record in enumerate(known)}
        self._shots = [
            Shot(record, appearances[record], self._objects[start : start + count])
            for record, (start, count) in zip(known, bounds, strict=True)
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
        if not records or not others:
            return {}
        by_key = {key: other for other, key in self._keys(others)}
        found: dict[Record, Record] = {}
        for record, key in self._keys(records):
            # Unrelated uploads share a name too, so the name alone does not cost a picture.
            if key in by_key and (not isinstance(key, str) or self._resemble(record, by_key[key])):
                found.setdefault(record, by_key[key])
        for pair in self._candidates([r for r in records if r not in found], others):
            if pair.first.record not in found and self._is_kin(pair, frames):
                found[pair.first.record] = pair.second.record
        return found

    def links(self, records: Sequence[Record]) -> list[Link]:
        """Return the shortest links that join each picture to its copies and to its clip."""
        joined, links = Groups(), []
        firsts: dict[object, Record] = {}
        twins = set()
        for record, key in self._keys(records):
            first = firsts.setdefault(key, record)
            if isinstance(key, int) and first is not record:
                twins.add(record)
            if not joined.are_joined(first, record):
                joined.join(first, record)
                links.append(Link(first, record, 0.0))
        distinct = searching = [record for record in records if record not in twins]
        # Where a camera rests, a frame's nearest neighbours are all of that moment. So each group
        # that has grown looks again, beyond itself.
        while searching:
            grown = []
            pairs = self._candidates(searching, distinct, joined)
            for pair in sorted(pairs, key=lambda pair: pair.has_moved):
                first, second = pair.first.record, pair.second.record
                if not joined.are_joined(first, second) and self._is_kin(pair, frames=True):
                    joined.join(first, second)
                    grown.append(first)
                    links.append(Link(first, second, pair.distance, pair.has_moved))
            sizes = Counter(map(joined.root, distinct))
            roots = {root for root in map(joined.root, grown) if sizes[root] > _NEIGHBOURS / 2}
            searching = [record for record in distinct if joined.root(record) in roots]
        return without_chance_links(links, len(records))

    def _is_kin(self, pair: _Candidate, frames: bool) -> bool:
        look_alike = pair.distance < _ALIKE_DISTANCE
        if frames and pair.may_be_frames and objects_follow(pair.first, pair.second, look_alike):
            return True
        return pair.may_be_copies and self._are_copies(pair.first, pair.second)

    def _resemble(self, first: Record, second: Record) -> bool:
        """Say whether one could be the other augmented: turned, flipped, cropped or recoloured."""
        if first not in self._rows or second not in self._rows:
            return False
        thumbnail = self._shots[self._rows[first]].appearance.thumbnail
        views = describe([np.rot90(x, n) for x in (thumbnail, thumbnail[::-1]) for n in range(4)])
        distances = np.linalg.norm(views - self._descriptors[self._rows[second]], axis=1)
        return bool(distances.min() < _AUGMENTED_DISTANCE)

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
        self, records: Sequence[Record], others: Sequence[Record], joined: Groups | None = None
    ) -> Iterator[_Candidate]:
        """Yield the pairs that are worth comparing, the most alike first.

        With `joined`, these are only the few nearest pairs between any two groups.
        """
        rows, columns = (self._rows_by_content(some) for some in (records, others))
        if not len(rows) or not len(columns):
            return
        groups = joined.numbers(self._rows) if joined else np.arange(len(self._rows))
        references = self._descriptors[columns]
        found = nearest(
            self._descriptors[rows],
            np.vstack([references, references * MIRROR]),
            _NEIGHBOURS,
            (groups[rows], np.tile(groups[columns], 2)),
        )
        query, place = np.nonzero(found.distances < _FRAME_DISTANCE)
        distance, farthest = found.distances[query, place], found.distances[query, -1]
        is_mirrored, column = np.divmod(found.indices[query, place], len(columns))
        first, second = rows[query], columns[column]

        stands_out = distance < _STANDS_OUT * farthest
        # Where each finds the other, the pair counts once.
        order = np.lexsort((~stands_out, distance))
        keys = np.minimum(first, second) * len(self._shots) + np.maximum(first, second)
        _, firsts = np.unique((2 * keys + is_mirrored)[order], return_index=True)
        pairs = order[np.sort(firsts)]
        between = (groups[first] * len(groups) + groups[second])[pairs]
        by_groups = between.argsort(kind="stable")
        ranks = np.arange(len(pairs)) - np.searchsorted(between[by_groups], between[by_groups])
        pairs = pairs[np.sort(by_groups[ranks < _NEIGHBOURS])]
        for some in np.array_split(pairs, len(pairs) // _AT_ONCE + 1):
            leading = self._screen(first[some], second[some], is_mirrored[some])
            may_be_frames = leading.all_follow | (distance[some] < _ALIKE_DISTANCE)
            may_be_frames &= leading.half_follow_in_their_colours
            may_be_copies = leading.all_stay | stands_out[some]
            may_be_copies &= distance[some] < _COPY_DISTANCE
            for place in np.flatnonzero(may_be_frames | may_be_copies).tolist():
                n = some[place]
                a, b = self._shots[first[n]], self._shots[second[n]]
                b = b.mirrored if is_mirrored[n] else b
                flags = may_be_frames[place], may_be_copies[place], not leading.all_stay[place]
                yield _Candidate(a, b, distance[n], *flags)

    def _screen(self, first: np.ndarray, second: np.ndarray, is_mirrored: np.ndarray) -> _Leading:
        """Look for each first picture's leading objects in the second, for many pairs at once."""
        counts = self._counts[first], self._counts[second]
        leading = np.minimum(counts[0], _LEADING)
        tries = leading * counts[1] * (np.maximum(*counts) <= 2 * np.minimum(*counts))
        pair = np.repeat(np.arange(len(first)), tries)
        other, lead = np.divmod(
            np.arange(len(pair)) - (tries.cumsum() - tries)[pair], leading[pair]
        )
        ours = self._objects[self._starts[first][pair] + lead]
        theirs = self._objects[self._starts[second][pair] + other]
        turned = np.where(is_mirrored[pair, None], mirror(theirs), theirs)
        hits = np.flatnonzero(may_follow(ours, turned))
        steps = (np.abs(ours[hits, 1:3] - turned[hits, 1:3]) / (ours[hits, 3:] + 0.02)).max(1)
        order = steps.argsort(kind="stable")
        _, nearest_hits = np.unique((pair * _LEADING + lead)[hits[order]], return_index=True)
        hits, steps = hits[order[nearest_hits]], steps[order[nearest_hits]]
        staying = np.bincount(pair[hits[steps <= _STAYS]], minlength=len(first))
        found = np.bincount(pair[hits], minlength=len(first))

        keeps_colours = np.zeros(len(first), bool)
        for rank in range(_LEADING):
            tried = hits[
                (lead[hits] == rank) & ((2 * found >= leading) & ~keeps_colours)[pair[hits]]
            ]
            at = pair[tried]
            a = colours_of([self._shots[row] for row in first[at]], ours[tried])
            b = colours_of([self._shots[row] for row in second[at]], theirs[tried])
            b = np.where(is_mirrored[at, None, None, None], b[:, :, ::-1], b)
            keeps_colours[at] = np.abs(a - b).mean((1, 2, 3)) <= _SAME_COLOURS
        are_as_many = leading == np.minimum(counts[1], _LEADING)
        return _Leading(
            are_as_many & (staying == leading), are_as_many & (found == leading), keeps_colours
        )

    def _rows_by_content(self, records: Sequence[Record]) -> np.ndarray:
        """Return their rows in an order that no name decides, so that no tie depends on one."""
        rows = [self._rows[record] for record in records if record in self._rows]
        return np.array(sorted(rows, key=lambda row: self._shots[row].appearance.digest), int)


def _objects(records: Sequence[Record]) -> tuple[np.ndarray, np.ndarray]:
    """Return all the records' `Shot.objects` one after another, and how many each has."""
    labelled = [record.as_labelled() for record in records]
    counts = np.array([len(record) for record in labelled], int)
    boxes = np.concatenate([np.zeros((0, 4)), *(record.boxes for record in labelled)])
    labels = np.concatenate([np.zeros(0), *(record.labels for record in labelled)])
    owners = np.repeat(np.arange(len(records)), counts)
    sizes = np.array([(record.width, record.height) for record in records]).reshape(-1, 2)[owners]
    centres, sides = box_centres(boxes), box_sizes(boxes)
    objects = np.c_[labels, centres / sizes, sides / sizes]
    return objects[np.lexsort((-sides.prod(1), owners))], counts
