"""The file of the labels that a teacher has given a pool."""

import json
import logging
import os
from contextlib import suppress
from pathlib import Path

from .....core.data import Dataset, Record
from .....core.data.reading.formats.json_files.coco_writing import write_splits
from .....core.errors import some_of
from .....core.files import write_json
from .....utils.looking import in_classes

logger = logging.getLogger(__name__)


def with_sure_classes(records: list[Record], classes: list[str]) -> Dataset:
    """Leave out the classes that have no sure box, which would be read as absent from the pool."""
    counts = Dataset(classes, [one[~one.ignore] for one in records]).class_counts()
    if counts.all():
        return Dataset(classes, records)
    present = [name for name, count in zip(classes, counts, strict=True) if count]
    return Dataset(present, [in_classes(record, present) for record in records] if present else [])


def write_labels(path: Path, labels: Dataset) -> None:
    """Write the file, and say what it holds."""
    records = labels.records
    write_splits(path, labels.classes, {"": records}, "model-labelled", with_scores=True)
    doubts = sum(int(record.as_labelled().ignore.sum()) for record in records)
    boxes = labels.class_counts().sum() - doubts
    logger.info("%s has %d boxes, and %d doubtful regions to ignore", path, boxes, doubts)
    if (implied := records[0].implied) is not None and implied.any():
        names = some_of(map(repr, records[0].names[implied]))
        logger.info("It teaches no background for %s, which the teacher may overlook", names)


def follow_move(labels: Path, written_in: Path) -> None:
    """Give the pictures' whole paths, if the run's folder has moved and they have not."""
    if (folder := labels.parent.resolve()) == written_in:
        return
    try:
        content = json.loads(labels.read_bytes())
        lost = [one for one in content["images"] if not (folder / one["file_name"]).exists()]
    except (OSError, ValueError, LookupError, TypeError):  # which reading the data will report
        return
    places = [(one, os.path.normpath(written_in / one["file_name"])) for one in lost]
    if stayed := [(one, place) for one, place in places if os.path.exists(place)]:
        for one, place in stayed:
            one["file_name"] = place
        write_json(labels, content)


def labels_in(path: Path) -> object:
    """Return what a file of the pool's labels says, wherever it and its pictures lie."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        content = json.loads(path.read_bytes())
        pictures = [one | {"file_name": Path(one["file_name"]).name} for one in content["images"]]
        return pictures, content["categories"], content["annotations"]
    return None
