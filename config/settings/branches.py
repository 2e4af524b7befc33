"""Which labels each optional branch of a detector learns from, and so what `auto` means."""

import logging
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...core.data import Dataset, Record
from ...core.errors import InputError
from ...core.structures.keypoints import can_mirror
from ...core.structures.outlines import is_box_or_ellipse
from ...core.structures.rotated import are_turned
from ...core.structures.segmentations import usable_outline
from .models import ModelSettings

logger = logging.getLogger(__name__)

_ASKED = 500  # objects, spread over the data set: reading an outline takes time


class Labels(NamedTuple):
    name: str  # in the plural, for messages
    has: Callable[[Record, int], bool]  # whether the object in that row has such a label
    usable: Callable[[Record, int], bool] | None = None  # if more will do when they are asked for
    suffice: Callable[[Dataset], bool] | None = None  # for `auto`, if most objects are too many


def _has_outline(record: Record, row: int) -> bool:
    return bool(usable_outline(record.segmentations, row))


def _has_drawn_outline(record: Record, row: int) -> bool:
    outline = usable_outline(record.segmentations, row)
    if not outline or is_box_or_ellipse(outline):
        return False
    # The four corners of a rotated box may be skewed.
    return record.corners is None or isinstance(outline, dict) or [*map(len, outline)] != [8]


def _is_turned(record: Record, row: int) -> bool:
    return record.corners is not None and bool(are_turned(record.corners[row]))


def _has_keypoints(record: Record, row: int) -> bool:
    return record.keypoints is not None and bool(record.keypoints[row, :, 2].any())


BRANCHES = {  # by the model's setting
    "masks": Labels("polygons or masks", _has_drawn_outline, _has_outline),
    "rotated": Labels("rotated boxes", _is_turned, suffice=lambda data: data.mostly_rotated),
    "keypoints": Labels("keypoints", _has_keypoints, suffice=lambda data: data.mostly_keypoints),
}


def is_called_for(name: str, dataset: Dataset) -> bool:
    """Return whether enough objects have that branch's labels for `auto` to turn it on."""
    labels = BRANCHES[name]
    return labels.suffice(_deciding(dataset)) if labels.suffice else _share(labels, dataset) > 0.5


def _share(labels: Labels, dataset: Dataset) -> float:
    return float(np.mean([labels.has(*one) for one in some_objects(dataset)] or 0))


def choose_branches(model: ModelSettings, dataset: Dataset) -> None:
    """Turn on each `auto` branch that the labels call for, turn off the others, and say so."""
    chosen = [name for name in model.switches("auto") if is_called_for(name, dataset)]
    for name in model.switches("auto"):
        labels = BRANCHES[name]
        share = _share(labels, dataset)
        if name in chosen:
            message = "%s objects have %s, which are learnt too, unless model.%s=false"
            logger.info(message, "Most" if share > 0.5 else "Many", labels.name, name)
        elif share:
            message = "Only %.0f%% of the objects have %s; model.%s=true would learn them"
            logger.info(message, np.ceil(100 * share), labels.name, name)
    model.settle(chosen)
    if "keypoints" in model.branches and not can_mirror(dataset.skeletons):
        logger.info("No picture is mirrored, as the labels do not say which keypoints that swaps")


def check_branches(model: ModelSettings, dataset: Dataset, data_name: str) -> None:
    """Refuse a branch that is asked for, if no object has labels that it could learn from."""
    # A user's own settings say so by `gives_masks`.
    for name in dict.fromkeys([*model.branches, *["masks"] * model.gives_masks]):
        labels = BRANCHES[name]
        objects = ((r, int(row)) for r in dataset.records for row in np.flatnonzero(~r.ignore))
        if not any((labels.usable or labels.has)(*one) for one in objects):
            raise InputError(
                f"this detector learns {labels.name}, but {data_name} has only boxes to train on. "
                f"Label some {labels.name}, or give --set model.{name}=false"
            )


def check_pool(model: ModelSettings, dataset: Dataset) -> None:
    """Refuse a pool for rotated boxes, as its upright ones would teach an angle of 0."""
    is_auto = "rotated" in model.switches("auto")
    if "rotated" in model.branches or (is_auto and _deciding(dataset).mostly_rotated):
        raise InputError(
            "--pool gives only upright boxes, and this detector learns rotated ones. Train without "
            "it, or give --set model.rotated=false"
        )


def _deciding(dataset: Dataset) -> Dataset:
    """Return the pictures that decide. A pool's model-labelled boxes do not outvote a person's."""
    labelled = [record for record in dataset.records if not record.ignore.all()]
    by_people = [record for record in labelled if record.labelled_by == "person"]
    return Dataset(dataset.classes, by_people or labelled)


def some_objects(dataset: Dataset) -> Iterator[tuple[Record, int]]:
    """Yield some of the objects that decide, by record and row."""
    records = _deciding(dataset).records
    rows = [np.flatnonzero(~record.ignore) for record in records]
    starts = np.cumsum([0, *map(len, rows)])
    for place in np.random.default_rng(0).choice(starts[-1], min(_ASKED, starts[-1]), False):
        index = np.searchsorted(starts, place, "right") - 1
        yield records[index], int(rows[index][place - starts[index]])
