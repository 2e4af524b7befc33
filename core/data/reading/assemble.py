"""What is common to all formats: from labels as written to clean records."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path

import numpy as np

from ...errors import some_of
from ...structures.keypoints import Skeleton
from ...structures.segmentations import Segmentations
from ..records import Record, Repeats
from ..splits import split_of_folders
from . import first_edition
from .cleaning import SLACK, clean, frames_of, join_listings, without_repeats
from .details.corners import corner_column
from .details.keypoints import give_points_to_objects, keypoint_column
from .finder import Finder
from .labels import (
    ANY_CLASS,
    AREA,
    COLUMNS,
    CORNERS,
    CROWD,
    DETAIL,
    DIFFICULT,
    IMPLIED,
    KIND,
    LABEL,
    OUTLINE,
    PICTURE,
    PLACE,
    PLAIN,
    Labels,
)
from .locating import FIRST_EDITION, SECOND_EDITION, Located, ReadOptions, locate
from .parts import join_parts


def assemble(
    labels: Labels, finder: Finder, options: ReadOptions, root: Path
) -> tuple[list[str], dict[str, list[Record]], Repeats]:
    """Return the classes, each split's records sorted by name, and the repeated boxes."""
    if options.edition > SECOND_EDITION:
        give_points_to_objects(labels)
    table = np.frombuffer(labels.boxes).reshape(-1, len(COLUMNS))
    if options.edition <= SECOND_EDITION:
        table[:, DETAIL], labels.may_be_rotated, labels.flagged_difficult = -1, False, []
    table[labels.flagged_difficult, KIND] = table[labels.flagged_difficult, KIND].clip(DIFFICULT)
    located = locate(labels, finder, options, _past_stated_size(labels, table))
    if options.edition == FIRST_EDITION:
        located = first_edition.without_unread_pictures(located)
    else:
        table = join_parts(labels, table)
        for picture in labels.pictures:
            picture.by_model |= picture.untouched
    _drop_corrected(labels, located, root)
    _split_by_folders(labels, located)
    classes = _class_list(labels, root)
    labels.note_unused(root)

    def boxes_per_picture() -> np.ndarray:
        return np.bincount(table[:, PICTURE].astype(int), minlength=len(located))

    written = boxes_per_picture()
    table, orders = without_repeats(labels, clean(labels, table, located, root))
    lost = (written - boxes_per_picture()).tolist()
    firsts, table = join_listings(labels, table, located)
    _note_ignored(labels, table, root)
    table = _with_implied(labels, table, located, classes)
    table = table.take(np.argsort(table[:, PICTURE].astype(np.int32), kind="stable"), 0)
    corners, keypoints, skeletons = _further_columns(labels, table, located, classes, root)
    model_masks = np.zeros(len(table), bool)
    model_masks[[row for row, one in labels.details_of(table) if one.model_mask]] = True

    boxes, names = table[:, CORNERS].astype(np.float32), table[:, LABEL].astype(np.int64)
    ignore, crowd = table[:, KIND] != PLAIN, table[:, KIND] >= CROWD
    areas, scores = table[:, AREA].copy(), np.ones(len(table), np.float32)
    outlines, implied = table[:, OUTLINE].astype(np.int32), table[:, KIND] == IMPLIED
    places = np.where(implied, 0, table[:, PLACE]).astype(np.int32)
    with_outlines, with_implied = (
        set(table[r, PICTURE].tolist()) for r in (outlines >= 0, implied)
    )
    bounds = np.searchsorted(table[:, PICTURE], np.arange(len(located) + 1)).tolist()
    splits, folder_at = defaultdict(list), cache(Path)  # parsing each whole path is slow
    repeats = {}
    for split, path in sorted(firsts, key=lambda key: (os.path.basename(key[1]), key[1])):
        index = firsts[split, path]
        place, rows = located[index], slice(bounds[index], bounds[index + 1])
        assert place
        picture = labels.pictures[index]
        folder, file_name = os.path.split(path)
        record = Record(
            boxes=boxes[rows],
            labels=names[rows],
            image=folder_at(folder) / file_name,
            width=place.width,
            height=place.height,
            ignore=ignore[rows],
            crowd=crowd[rows],
            areas=areas[rows],
            left_out=lost[index],
            implied=implied[rows] if index in with_implied else None,
            source=picture.source if picture.labelled else None,
            places=places[rows],
            place_name=labels.place_name,
            scores=scores[rows],
            classes=classes,
            corners=None if corners is None else corners[rows],
            keypoints=None if keypoints is None else keypoints[rows],
            skeletons=skeletons,
        )
        if picture.by_model or not picture.labelled:
            record.labelled_by = "model" if picture.labelled else "nobody"
        if picture.frame is not None:
            labels.frames[record.image] = picture.source, picture.frame
        if index in with_outlines:
            record.model_masks = model_masks[rows] if model_masks[rows].any() else None
            kept_as_written = not picture.relative and place.x_unit == place.y_unit == 1
            record.segmentations = Segmentations(
                labels.outlines,
                outlines[rows],
                record.boxes,
                place.width,
                place.height,
                place.x_unit,
                place.y_unit,
                stated_size=picture.size,
                span=picture.size if kept_as_written else None,
                picture=path,
            )
        if index in orders and max(orders[index]) + 1 == len(record):  # nothing was joined to it
            repeats[record] = orders[index]
        splits[split].append(record)
    return classes, dict(splits), repeats


def _further_columns(
    labels: Labels, table: np.ndarray, located: list[Located | None], classes: list[str], root: Path
) -> tuple[np.ndarray | None, np.ndarray | None, Sequence[Skeleton]]:
    """Return the corners and the keypoints of the table's rows, and the classes' skeletons."""
    frames = frames_of(located).take(table[:, PICTURE].astype(int), 0)
    sizes, units = frames[:, :2], frames[:, 2:]
    corners = corner_column(labels, table, sizes, units, root)
    keypoints, skeletons = keypoint_column(labels, table, classes, sizes, units, root)
    if corners is None and (count := int((table[:, OUTLINE] >= 0).sum())):
        message = "objects that have an outline (a polygon, a mask or a round shape) beside a box"
        labels.problems.note("polygons", root, f"{message}: {count}")
    return corners, keypoints, tuple(skeletons)


def _drop_corrected(labels: Labels, located: list[Located | None], root: Path) -> None:
    """Keep a picture's most trusted listings: a person's, else a model's, else unlabelled."""
    if all(picture.labelled and not picture.by_model for picture in labels.pictures):
        return
    listings = [
        (index, place.path, (picture.labelled, picture.labelled and not picture.by_model))
        for index, (picture, place) in enumerate(zip(labels.pictures, located, strict=True))
        if place
    ]
    best = {path: trust for _, path, trust in sorted(listings, key=lambda one: one[2])}
    dropped = [index for index, path, trust in listings if trust < best[path]]
    for index in dropped:
        located[index] = None
    if count := sum(labels.pictures[index].by_model for index in dropped):
        message = f"a person's labels replace a model's; pictures: {count}"
        labels.problems.note("replaced-labels", root, message)


def _split_by_folders(labels: Labels, located: list[Located | None]) -> None:
    """Take the splits from the folders `train` and `val`, if the labels state none."""
    if any(picture.split or picture.by_model for picture in labels.pictures):
        return
    folders = [os.path.dirname(place.path) if place else "" for place in located]
    parts = {folder: folder.split(os.sep) for folder in set(folders) - {""}}
    levels = zip(*parts.values(), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    splits = {folder: split_of_folders(names[shared:]) for folder, names in parts.items()}
    if "val" in splits.values() and {None, "train"} & set(splits.values()):
        for picture, folder in zip(labels.pictures, folders, strict=True):
            picture.split = splits.get(folder)


def _past_stated_size(labels: Labels, table: np.ndarray) -> set[int]:
    sizes = np.array([picture.size or (0, 0) for picture in labels.pictures]).reshape(-1, 2)
    pictures = table[:, PICTURE].astype(int)
    past = (table[:, CORNERS][:, 2:] > sizes[pictures] + SLACK).any(1)
    return set(pictures[past].tolist())


def _class_list(labels: Labels, root: Path) -> list[str]:
    declared = list(dict.fromkeys(labels.class_order or ()))
    undeclared = set(labels.classes) - set(declared)
    classes = declared + sorted(
        undeclared, key=lambda name: (len(name) if name.isdigit() else 0, name)
    )
    # CVAT lists the labels of points and skeletons among the classes.
    points = {name for one in labels.loose_points for name in (one.name, *one.points.names)}
    unused = [name for name in classes if name not in labels.classes and name not in points]
    if unused:
        fate = "kept" if labels.lists_everything else "left out"
        message = f"classes with no boxes are {fate}: {some_of(map(repr, unused))}"
        labels.problems.note("unused-class", root, message)
    if not labels.lists_everything:
        classes = [name for name in classes if name in labels.classes]
    if "" in labels.classes:
        labels.problems.error("bad-label", root, "some boxes are of a class whose name is empty")
    for names in similar_names(classes):
        labels.problems.warn("similar-classes", root, names)
    return classes


def similar_names(classes: list[str]) -> list[str]:
    """Return a message for each group of class names that were probably meant as one."""
    alike = defaultdict(list)
    for name in classes:
        alike[unicodedata.normalize("NFKC", name).casefold()].append(name)
    return [
        f"{' and '.join(map(repr, names))} differ only in case or in how accents are stored, "
        "but stay apart"
        for names in alike.values()
        if len(names) > 1
    ]


def _note_ignored(labels: Labels, table: np.ndarray, root: Path) -> None:
    present = set(np.unique(table[:, LABEL]))
    trained = set(np.unique(table[table[:, KIND] == PLAIN, LABEL]))
    if names := [name for name, label in labels.classes.items() if label in present - trained]:
        message = f"every box of {some_of(map(repr, names))} is marked as a crowd, difficult or"
        tell = labels.problems.note if trained else labels.problems.warn
        tell("all-ignored", root, f"{message} ignored, so none is learnt or scored")


def _with_implied(
    labels: Labels, table: np.ndarray, located: list[Located | None], classes: list[str]
) -> np.ndarray:
    """Renumber the labels by `classes`, and add the ignored regions that the labels imply."""
    numbers = {name: index for index, name in enumerate(classes)}
    anonymous = table[:, KIND] == ANY_CLASS
    if not classes:
        return table[~anonymous]
    renumber = np.array([*(numbers[name] for name in labels.classes), 0])
    table[:, LABEL] = renumber[table[:, LABEL].astype(int)]
    added = []
    if anonymous.any():
        # A region is of one class. The commonest gets this one, and each other class a copy.
        commonest = np.bincount(table[~anonymous, LABEL].astype(int), minlength=1).argmax()
        table[anonymous, LABEL] = commonest
        for label in set(numbers.values()) - {commonest}:
            added.append(copies := table[anonymous])
            copies[:, [LABEL, KIND, OUTLINE]] = label, IMPLIED, -1
    for picture, names in labels.unlabelled_classes.items():
        if place := located[picture]:
            whole = [
                0,
                0,
                place.width,
                place.height,
                IMPLIED,
                place.width * place.height,
                0,
                -1,
                -1,
            ]
            added += [np.array([[picture, numbers[n], *whole]]) for n in names if n in numbers]
    return np.concatenate([table, *added]) if added else table
