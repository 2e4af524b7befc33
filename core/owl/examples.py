"""The labelled pictures, or windows of them, that a head is fitted on."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from ..data import Record
from ..data.loading.windows import Windows
from ..media.images import PictureLike, read_image


class Examples:
    """The records, or with `tile` their windows. Of over `most`, a varied choice is kept."""

    def __init__(self, records: Sequence[Record], tile: int | None, most: int) -> None:
        self._windows = Windows(list(records), tile)
        self._chosen = [self._windows.all[n] for n in _choose(self._windows.labels(), most)]
        self.left_out = len(self._windows) - len(self._chosen)

    def __len__(self) -> int:
        return len(self._chosen)

    def __iter__(self) -> Iterator[tuple[Record, PictureLike]]:
        """Yield each example's objects, and its file or its pixels."""
        for number, windows in groupby(self._chosen, lambda window: window.picture):
            record, pixels = self._windows.records[number], None
            for window in windows:
                if self._windows.is_whole(window):
                    yield record, record.image
                    continue
                pixels = read_image(record.image) if pixels is None else pixels
                _, x, y, width, height = window
                objects = self._windows.objects(window, window.size)
                yield (
                    objects.as_type(Record, image=record.image),
                    pixels[y : y + height, x : x + width],
                )


def _choose(labels: Sequence[np.ndarray], most: int) -> list[int]:
    """Let the classes and the background each take an example in turn, so that none is lost."""
    order = np.random.default_rng(0).permutation(len(labels))
    taken: dict[int, int] = {}
    turns = np.zeros(len(labels))
    for number in order:
        own = labels[number].tolist() or [-1]
        taken |= {label: taken.get(label, 0) + 1 for label in own}
        turns[number] = min(taken[label] for label in own)
    return sorted(order[np.argsort(turns[order], kind="stable")[:most]].tolist())
