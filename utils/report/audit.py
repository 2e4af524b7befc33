"""The page of labels that are probably wrong, each in a crop of its picture."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...core.data import Dataset, Record
from ...core.labelling.auditing import Fault
from ...core.media.images import fit_image, read_image, size_of
from ...core.structures.boxes import reach_into
from ...core.structures.instances import Instances
from ...core.structures.transform import Transform
from .templates import as_jpeg, as_points, write_page

logger = logging.getLogger(__name__)

# These bound the page's size, whatever the data set's.
_SHOWN, _SIDE, _NEIGHBOURS = 200, 280, 30
_CONTEXT, _LEAST_CROP = 2.0, 48  # a crop's side: so many times the boxes', and in pixels
_VERDICTS = {
    "wrong_class": "this {label} looks like {suggested}",
    "missing": "this {suggested} has no label",
    "loose": "the box of this {label} is off",
    "duplicate": "this {label} is labelled twice",
    "spurious": "no {label} is found here",
}


def verdict(fault: Fault) -> str:
    """Say in a few words what seems to be wrong."""
    return _VERDICTS[fault.kind].format(label=fault.label, suggested=fault.suggested)


def where(fault: Fault) -> str:
    """Return the label file and the place in it, which is a line unless the format has none."""
    record = fault.record
    if not record.source:
        return str(record.image)
    if fault.place and not record.place_name:
        return f"{record.source}:{fault.place}"
    place = f"{record.place_name} {fault.place}, " if fault.place else ""
    return f"{record.source} ({place}{record.image.name})"


def write_audit(
    path: Path,
    name: str,
    dataset: Dataset,
    faults: Sequence[Fault],
    splits: Mapping[Record, str],
    warning: str | None = None,
) -> None:
    """Write the page, with a card for each of the likeliest faults."""
    by_picture = defaultdict(list)
    for rank, fault in enumerate(faults[:_SHOWN]):
        by_picture[fault.record].append(rank)
    cards: dict[int, dict[str, Any]] = {}
    for record, ranks in by_picture.items():
        image = read_image(record.image)
        cards |= {rank: _card(faults[rank], image, splits[record]) for rank in ranks}
    write_page(
        path,
        "audit.html",
        name=name,
        warning=warning,
        pictures=len(dataset),
        boxes=int(dataset.class_counts().sum()),
        total=len(faults),
        kinds=Counter(fault.kind for fault in faults).most_common(),
        cards=[cards[rank] for rank in sorted(cards)],
    )
    logger.info("The page of crops is in %s", path)


def _card(fault: Fault, image: np.ndarray, split: str) -> dict[str, Any]:
    record = fault.record
    both = np.vstack([one.boxes for one in (fault.subject, fault.better) if one is not None])
    low, high, size = both[:, :2].min(0), both[:, 2:].max(0), np.array(size_of(image))
    sides = np.minimum(round(max((high - low).max() * _CONTEXT, _LEAST_CROP)), size)
    x, y = corner = ((low + high - sides) / 2).clip(0, size - sides).astype(int)
    crop = fit_image(image[y : y + sides[1], x : x + sides[0]], _SIDE)
    to_window = Transform.crop(corner, sides)
    to_crop = to_window.then(Transform.resize(sides, size_of(crop)))

    def polygon(kind: str, text: str | None, one: Instances) -> dict[str, Any]:
        return {
            "kind": kind,
            "text": text,
            "corners": as_points(to_crop.points(one.box_corners[0])),
        }

    inside = reach_into(to_window.boxes(record.boxes), sides)
    others = [row for row in np.flatnonzero(inside & ~record.crowd) if row != fault.row]
    names = record.names
    boxes = [polygon("other", names[row], record[row]) for row in others[:_NEIGHBOURS]]
    if fault.better is not None:
        boxes.append(polygon("better", fault.suggested or fault.label, fault.better))
    if fault.row is not None:
        boxes.append(polygon("doubted", fault.label, fault.subject))
    return {
        "fault": fault,
        "verdict": verdict(fault),
        "where": where(fault),
        "picture": record.image.name,
        "split": f"{split}, model-labelled" if record.labelled_by == "model" else split,
        "jpeg": as_jpeg(crop),
        "size": size_of(crop),
        "boxes": boxes,
    }
