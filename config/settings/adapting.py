"""The rules by which one recipe suits any data set. docs/settings.md states them."""

import math
from itertools import islice

import numpy as np

from ...core.data import Dataset, Record
from ...core.data.loading.windows import Windows
from ...core.media.framing import STRIDE
from ...core.storage.state import TrainState
from ...core.structures.outlines import typical_width
from ...core.structures.segmentations import usable_outline
from .branches import some_objects
from .run import Config

_EVALUATIONS = 5  # in a run
_UPDATES_FOR_AN_EVALUATION = 300  # at least, where time spent scoring is lost to training
_SMALLEST_IMAGE = 320  # that `object_size` lowers the size to
_OUTLINE_WIDTH = 12  # pixels, at which half a pixel more or less costs under a tenth of the IoU
_OUTLINES_MEASURED = 100
_PIXELS_A_MINUTE = 9e6  # for each thread, whose features then take a little over half of it
_SMALLEST_IN_A_HURRY = 160
_EPOCHS_FOR_A_VIEW = 10
_ENOUGH_VIEWS = 2500  # of all pictures together; a large data set has its own variety


def size_for_objects(config: Config, dataset: Dataset) -> int:
    """Return the `image_size`. Large objects need fewer pixels, which leaves time for updates."""
    if not config.object_size:
        return config.image_size
    wanted = config.object_size / _median_side(dataset, config.tile)
    if config.model.fine_masks:
        wanted = max(wanted, _size_for_outlines(dataset, config.tile))
    return min(config.image_size, max(round(wanted / STRIDE) * STRIDE, _SMALLEST_IMAGE))


def object_size_seen(config: Config, dataset: Dataset) -> int:
    """Return the median box's size in the run's pictures. Masks may raise it over `object_size`."""
    return math.ceil(size_for_objects(config, dataset) * _median_side(dataset, config.tile))


def _median_side(dataset: Dataset, tile: int | None) -> float:
    return float(np.median(np.sqrt(_box_sides(dataset, tile)[0].prod(1))))


def _size_for_outlines(dataset: Dataset, tile: int | None) -> float:
    """Return the size at which the typical outline is wide enough, however large its box is."""
    sizes = [
        min(max(r.width, r.height), tile or math.inf) / max(typical_width(x, r.width, r.height), 1)
        for r, row in islice(some_objects(dataset), _OUTLINES_MEASURED)
        if (x := usable_outline(r.segmentations, row))
    ]
    return _OUTLINE_WIDTH * float(np.median(sizes or 0))


def canvas_for_objects(config: Config, dataset: Dataset) -> int | None:
    """Return a `canvas_size` that holds most objects, with the classes counting alike as in AP.

    A detector cannot learn an object that no crop shows whole. The typical one also needs room to
    be moved and zoomed in, or most crops would cut it, and teach boxes that are too small.
    """
    if not (config.canvas_size and (config.canvas_holds or config.canvas_room)):
        return config.canvas_size
    sides, labels = _box_sides(dataset, config.tile)
    order = np.argsort(lengths := sides.max(1).clip(max=1))
    held = np.cumsum(1 / np.bincount(labels)[labels[order]])
    holding = lengths[order[np.searchsorted(held, config.canvas_holds * held[-1])]]
    roomy = min(config.canvas_room * np.median(lengths), 1)
    needed = max(holding if config.canvas_holds else 0, roomy) * config.image_size
    return max(config.canvas_size, math.ceil(needed / STRIDE) * STRIDE)


def _box_sides(dataset: Dataset, tile: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the boxes' (N, 2) widths and heights as shares of `image_size`, and their classes."""
    sides = [
        (r.boxes[:, 2:] - r.boxes[:, :2])[~r.ignore] / min(max(r.width, r.height), tile or math.inf)
        for r in dataset.records
    ]
    return np.concatenate(sides), np.concatenate([r.labels[~r.ignore] for r in dataset.records])


def size_for_minutes(config: Config, records: list[Record], threads: int) -> int:
    """Return an `image_size` at which frozen features leave some of `minutes` for updates."""
    if not (config.minutes and config.object_size and config.augment.views):
        return config.image_size
    windows = Windows(records, config.tile).all
    area = sum(min(w.width, w.height) / max(w.width, w.height) for w in windows)
    side = math.sqrt(_PIXELS_A_MINUTE * threads * config.minutes / area) // STRIDE * STRIDE
    return min(config.image_size, max(int(side), _SMALLEST_IN_A_HURRY))


def length(config: Config, updates_per_epoch: int, state: TrainState) -> tuple[int, int | None]:
    """Return `epochs` and `updates` that agree. The latter is None for a run of whole epochs."""
    # A run that ended inside an epoch, and is now extended, lacks the rest of that epoch.
    skipped = state.epoch * updates_per_epoch - (state.iter - state.nbatch)
    if config.updates:
        return math.ceil((config.updates + skipped) / updates_per_epoch), config.updates
    epochs = max(config.epochs, math.ceil(config.min_updates / updates_per_epoch))
    return epochs, epochs * updates_per_epoch - skipped if skipped else None


def eval_every(config: Config, epochs: int, updates_per_epoch: int) -> int:
    """Return the number of epochs between two evaluations."""
    if config.eval_every or config.early_stopping:
        return config.eval_every or 1
    apart = _UPDATES_FOR_AN_EVALUATION / updates_per_epoch if config.minutes else 0
    return math.ceil(max(epochs / _EVALUATIONS, apart))


def views_in_use(config: Config, epochs: int, pictures: int) -> int:
    """Return how many views of each picture a run uses.

    A further view costs a pass of the backbone, which pays only once the others are worn out.
    """
    wanted = math.ceil(min(epochs / _EPOCHS_FOR_A_VIEW, _ENOUGH_VIEWS / pictures))
    return min(config.augment.views, wanted)
