"""Records that are joined into groups, pair by pair."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..records import Record

# A clip is a chain with two ends. Look-alikes by chance form a bush, of which a fifth or more
# are ends.
_MOST_ENDS, _SHARE_OF_ENDS = 2, 0.12
_LARGE_BUSH, _LARGE_SHARE = 60, 0.3  # pictures, and their share of all


class Link(NamedTuple):
    first: Record
    second: Record
    distance: float
    has_moved: bool = False  # whether the objects lie elsewhere, as they do in the next frame


class Groups:
    def __init__(self, links: Iterable[Link] = ()) -> None:
        self._parents: dict[Record, Record] = {}
        for link in links:
            self.join(link.first, link.second)

    def root(self, record: Record) -> Record:
        """Return the record that stands for this one's group."""
        while (parent := self._parents.get(record)) is not None:
            self._parents[record] = self._parents.get(parent, parent)
            record = self._parents[record]
        return record

    def numbers(self, records: Iterable[Record]) -> np.ndarray:
        """Return the number of each record's group, counted from 0 as they first appear."""
        numbers: dict[Record, int] = {}
        return np.array([numbers.setdefault(self.root(record), len(numbers)) for record in records])

    def are_joined(self, first: Record, second: Record) -> bool:
        return self.root(first) is self.root(second)

    def join(self, first: Record, second: Record) -> None:
        if not self.are_joined(first, second):
            self._parents[self.root(second)] = self.root(first)


def without_chance_links(links: list[Link], pictures: int) -> list[Link]:
    """Drop the links between moved objects wherever they do not form chains, as a clip's would.

    Among many scenes from a fixed camera, each has some other with its objects nearby. A
    small bush stays, as it may be a quick clip, and costs little if it is not.
    """
    whole, at_rest = Groups(links), Groups(link for link in links if not link.has_moved)
    steps: defaultdict[Record, Counter[Record]] = defaultdict(Counter)
    for link in links:
        if link.has_moved:
            steps[whole.root(link.first)].update(map(at_rest.root, (link.first, link.second)))
    bushes = {
        root
        for root, counts in steps.items()
        if list(counts.values()).count(1) > _MOST_ENDS + _SHARE_OF_ENDS * len(counts)
        and len(counts) > min(_LARGE_BUSH, _LARGE_SHARE * pictures)
    }
    return [link for link in links if not (link.has_moved and whole.root(link.first) in bushes)]
