"""What a sample shows: a whole picture or, with `tile`, a window of it."""

import math
from typing import NamedTuple

import numpy as np

from ...structures.boxes import box_centres, box_sizes, reach_into
from ...structures.instances import Instances
from ...structures.transform import Transform
from ..records import Record
from .pieces import WHOLE, Pieces, keep_visible

_ON_OBJECTS = 0.8  # of the windows, at least
_LARGE = 0.5  # of a tile: a longer object is often cut, so its whole picture is shown too
_SPECK = 4  # pixels; such a whole picture does not teach smaller objects


class Window(NamedTuple):
    """A rectangle of a picture, in its original pixels."""

    picture: int  # the index of its record
    x: int
    y: int
    width: int
    height: int

    @property
    def corner(self) -> tuple[int, int]:
        return self.x, self.y

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height


class Windows:
    """A grid of windows that covers each picture, and how often an epoch shows each of them.

    Without `tile`, each picture is one window. With `masks` or `tile`, objects are `Pieces`.
    Beside model-labelled pictures, the others get at least `labelled_share` of the showings.
    With `own_outlines`, objects take their outlines along, which is slower but lets them turn.
    """

    def __init__(
        self,
        records: list[Record],
        tile: int | None = None,
        masks: bool = False,
        labelled_share: float = 0.0,
        own_outlines: bool = False,
    ) -> None:
        self._own_outlines = own_outlines
        self.records, self._tile, self._as_pieces = records, tile, masks or bool(tile)
        self.all: list[Window] = []
        self._rows: list[np.ndarray] = []  # for each window, the objects that it is there to show
        shares: list[float] = []
        for index, record in enumerate(records):
            for window, rows, share in _cover(index, record, tile):
                self.all.append(window)
                self._rows.append(rows)
                shares.append(share)
        self.factors = np.array(shares)
        if tile:
            _favour(self.factors, np.array([len(rows) > 0 for rows in self._rows]), _ON_OBJECTS)
        by_people = np.array([records[one.picture].labelled_by != "model" for one in self.all])
        self._is_even = not (_favour(self.factors, by_people, labelled_share) or tile)
        self._running_total = self.factors.cumsum()

    def __len__(self) -> int:
        return len(self.all)

    def record(self, number: int) -> Record:
        return self.records[self.all[number].picture]

    def labels(self) -> list[np.ndarray]:
        """Return the classes that each window has."""
        each = zip(self.all, self._rows, strict=True)
        return [np.unique(self.records[window.picture].labels[rows]) for window, rows in each]

    def is_whole(self, window: Window) -> bool:
        record = self.records[window.picture]
        return window.size == (record.width, record.height)

    def draw(self, count: int, rng: np.random.Generator) -> list[int]:
        """Choose `count` windows at random, and return their numbers."""
        if self._is_even:
            return rng.integers(len(self), size=count).tolist()
        marks = rng.random(count) * self._running_total[-1]
        return np.searchsorted(self._running_total, marks).tolist()

    def near(self, number: int, rng: np.random.Generator) -> Window:
        """Move a window off the grid, to a random place that shows one of its objects whole."""
        window, rows = self.all[number], self._rows[number]
        if self.is_whole(window):
            return window
        record, size = self.records[window.picture], np.array(window.size)
        if len(rows):
            box = record.boxes[rng.choice(rows)]
            first, last = box[2:] - size, box[:2]
        else:
            first, last = window.corner - size / 2, window.corner + size / 2
        corner = np.rint(first + (last - first) * rng.random(2))
        x, y = corner.clip(0, (record.width, record.height) - size).astype(int).tolist()
        return window._replace(x=x, y=y)

    def objects(self, window: Window, size: tuple[int, int]) -> Instances:
        """Return the objects in the window, once that is resized to `size` (width, height)."""
        record, resize = self.records[window.picture], Transform.resize(window.size, size)
        # Outlines stay in the record until the batch's boxes are final: see `Pieces`.
        boxes = record.boxes.astype(float)
        objects = record.as_type(Instances, boxes=boxes, classes=(), segmentations=None)
        if not self._as_pieces:
            return resize(objects)
        objects = Transform.crop(window.corner, window.size)(objects)
        is_shown = reach_into(objects.boxes, window.size)
        if self._tile and max(window.size) > self._tile:
            is_shown &= box_sizes(objects.boxes).max(1) * resize.scale[0] >= _SPECK
        rows = np.flatnonzero(is_shown)
        origins = np.column_stack([np.full(len(rows), window.picture), rows])
        shares = np.tile(WHOLE, (len(rows), 1))
        pieces = objects[rows].as_type(Pieces, origins=origins, shares=shares)
        if self._own_outlines:
            outlined = record[rows].as_type(Instances)
            pieces.segmentations = Transform.crop(window.corner, window.size)(
                outlined
            ).segmentations
        return resize(pieces if self.is_whole(window) else keep_visible(pieces))


def _cover(index: int, record: Record, tile: int | None) -> list[tuple[Window, np.ndarray, float]]:
    """Return a picture's windows, each with its nearest objects and how often it is shown."""
    whole, rows = Window(index, 0, 0, record.width, record.height), np.flatnonzero(~record.ignore)
    if not tile or max(record.width, record.height) <= tile:
        return [(whole, rows, 1.0)]
    width, height = min(record.width, tile), min(record.height, tile)
    xs, ys = (
        np.linspace(0, max(side - tile, 0), math.ceil(side / tile)).round().astype(int)
        for side in (record.width, record.height)
    )
    boxes = record.boxes[rows]
    column, line = (
        np.searchsorted((starts[1:] + starts[:-1] + tile) / 2, centres)
        for starts, centres in zip((xs, ys), box_centres(boxes).T, strict=True)
    )
    cells, count = line * len(xs) + column, len(xs) * len(ys)
    order = np.argsort(cells, kind="stable")
    nearest = np.split(rows[order], np.searchsorted(cells[order], np.arange(1, count)))
    share = record.width * record.height / (width * height * count)
    grid = [Window(index, x, y, width, height) for y in ys.tolist() for x in xs.tolist()]
    cover = [(window, own, share) for window, own in zip(grid, nearest, strict=True)]
    large = rows[box_sizes(boxes).max(1) > _LARGE * tile]
    return [*cover, (whole, large, 1.0)] if len(large) else cover


def _favour(factors: np.ndarray, chosen: np.ndarray, least: float) -> bool:
    """Raise the `chosen` windows' share of the factors to `least`, and say if that was needed.

    The factors' sum stays.
    """
    share = factors[chosen].sum() / factors.sum() if chosen.any() else 0
    if is_low := bool(0 < share < least):
        factors *= np.where(chosen, least / share, (1 - least) / (1 - share))
    return is_low
