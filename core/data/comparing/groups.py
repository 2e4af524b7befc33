"""Records that are joined into groups, pair by pair.

SciPy has this as `DisjointSet`, but importing that would slow the start of every command.
"""

from ..records import Record


class Groups:
    def __init__(self) -> None:
        self._parents: dict[Record, Record] = {}

    def root(self, record: Record) -> Record:
        """Return the record that stands for this one's group."""
        while (parent := self._parents.get(record)) is not None:
            self._parents[record] = self._parents.get(parent, parent)
            record = self._parents[record]
        return record

    def are_joined(self, first: Record, second: Record) -> bool:
        return self.root(first) is self.root(second)

    def join(self, first: Record, second: Record) -> None:
        if not self.are_joined(first, second):
            self._parents[self.root(second)] = self.root(first)
