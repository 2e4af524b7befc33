"""What is common to all formats: from labels as written to clean records."""

import unicodedata
from collections import defaultdict
from pathlib import Path

import numpy as np

from ...errors import some_of
from ..records import Record
from .finder import Finder
from .labels import COLUMNS, CROWD, PLAIN, Labels
from .locating import Located, ReadOptions, locate

_PICTURE, _LABEL, _KIND, _AREA, _PLACE = map(
    COLUMNS.index, ("picture", "label", "kind", "area", "place")
)
_CORNERS = slice(COLUMNS.index("x1"), COLUMNS.index("y2") + 1)
_SLACK = 0.05  # pixels by which rounding alone may push a box over the edge


def assemble(
    labels: Labels, finder: Finder, options: ReadOptions, root: Path
) -> tuple[list[str], dict[str, list[Record]]]:
    """The classes, and each split's records in the order of their pictures' names."""
    table = np.frombuffer(labels.boxes).reshape(-1, len(COLUMNS))
    located = locate(labels, finder, options, _past_stated_size(labels, table))
    classes = _class_list(labels, root)
    written = np.bincount(table[:, _PICTURE].astype(int), minlength=len(located))
    table = _clean(labels, table, located, root)
    lost = (written - np.bincount(table[:, _PICTURE].astype(int), minlength=len(located))).tolist()

    # A picture that is listed twice in a split becomes one record.
    owners = np.arange(len(located))
    firsts: dict[tuple[str, str], int] = {}
    for index, (picture, place) in enumerate(zip(labels.pictures, located, strict=True)):
        if place:
            split = picture.split if picture.split not in (None, "trainval") else "train"
            first = firsts.setdefault((str(split), place.path), index)
            if first != index:
                owners[index] = first
                message = f"{place.path} is listed twice; its boxes are put together, each once"
                labels.problems.warn("listed-twice", picture.source, message, picture.line)
    table = _merge(table, owners)

    renumber = np.array([classes.index(name) for name in labels.classes], np.int64)
    boxes = table[:, _CORNERS].astype(np.float32)
    names = renumber[table[:, _LABEL].astype(int)]
    ignore, crowd = table[:, _KIND] != PLAIN, table[:, _KIND] == CROWD
    areas = table[:, _AREA].copy()
    bounds = np.searchsorted(table[:, _PICTURE], np.arange(len(located) + 1)).tolist()
    splits = defaultdict(list)
    for split, path in sorted(firsts, key=lambda key: (key[1].rpartition("/")[2], key[1])):
        index = firsts[split, path]
        place, rows = located[index], slice(bounds[index], bounds[index + 1])
        assert place
        splits[split].append(
            Record(
                Path(path),
                place.width,
                place.height,
                boxes[rows],
                names[rows],
                ignore[rows],
                crowd[rows],
                areas[rows],
                lost[index],
                classes=classes,
            )
        )
    return classes, dict(splits)


def _past_stated_size(labels: Labels, table: np.ndarray) -> set[int]:
    sizes = np.array([picture.size or (0, 0) for picture in labels.pictures]).reshape(-1, 2)
    pictures = table[:, _PICTURE].astype(int)
    past = (table[:, _CORNERS][:, 2:] > sizes[pictures] + _SLACK).any(1)
    return set(pictures[past].tolist())


def _class_list(labels: Labels, root: Path) -> list[str]:
    declared = list(dict.fromkeys(labels.class_order or ()))
    undeclared = set(labels.classes) - set(declared)
    classes = declared + sorted(undeclared, key=lambda name: (name.isdigit() * len(name), name))
    unused = [name for name in classes if name not in labels.classes]
    if unused:
        fate = "kept" if labels.lists_everything else "left out"
        message = f"classes with no boxes are {fate}: {some_of(map(repr, unused))}"
        labels.problems.note("unused-class", root, message)
    if not labels.lists_everything:
        classes = [name for name in classes if name in labels.classes]
    if "" in labels.classes:
        labels.problems.error("bad-label", root, "some boxes are of a class whose name is empty")
    alike = defaultdict(list)
    for name in classes:
        alike[unicodedata.normalize("NFKC", name).casefold()].append(name)
    for names in alike.values():
        if len(names) > 1:
            message = f"{' and '.join(map(repr, names))} differ only in case or in how accents"
            labels.problems.warn("similar-classes", root, f"{message} are stored, but stay apart")
    return classes


def _clean(
    labels: Labels, table: np.ndarray, located: list[Located | None], root: Path
) -> np.ndarray:
    """The rows that are fit to train on, in pixels and inside their pictures."""
    frames = np.array(
        [(p.width, p.height, p.x_unit, p.y_unit) if p else (0, 0, 0, 0) for p in located], float
    ).reshape(-1, 4)
    table = table[frames[table[:, _PICTURE].astype(int), 0] > 0]
    frames = frames[table[:, _PICTURE].astype(int)]
    written = table[:, _CORNERS] * np.tile(frames[:, 2:], 2)
    inside = np.nan_to_num(written).clip(0, np.tile(frames[:, :2], 2)).astype(np.float32)

    faults = [
        ("bad-box", "is left out: it is not finite", ~np.isfinite(written).all(1)),
        ("inverted-box", "is left out: it is inverted", (written[:, 2:] < written[:, :2]).any(1)),
        ("empty-box", "is left out: it has no area", (written[:, 2:] == written[:, :2]).any(1)),
        ("outside-box", "is left out: it is outside", (inside[:, 2:] <= inside[:, :2]).any(1)),
    ]
    overhang = abs(inside - written).max(1)
    clipped = ("clipped-box", "is clipped to the picture", overhang > 1)
    names = list(labels.classes)
    told = np.zeros(len(table), bool)
    for kind, verdict, rows in (*faults, clipped):
        for row in np.flatnonzero(rows & ~told):
            picture, place = labels.pictures[int(table[row, _PICTURE])], int(table[row, _PLACE])
            corners = ", ".join(f"{value:g}" for value in written[row])
            where = f" ({labels.place_name} {place})" if labels.place_name else ""
            message = (
                f"the {names[int(table[row, _LABEL])]!r} at [{corners}] in "
                f"{Path(picture.names[0]).name}{where} {verdict}"
            )
            labels.problems.warn(kind, picture.source, message, None if where else place)
        told |= rows
    if slight := int(((overhang > _SLACK) & ~told).sum()):
        message = f"boxes that reach past the edge by a pixel or less are clipped: {slight}"
        labels.problems.note("barely-clipped", root, message)

    table[:, _CORNERS] = inside
    stated = table[:, _AREA] * frames[:, 2] * frames[:, 3]
    table[:, _AREA] = np.where(stated > 0, stated, (inside[:, 2:] - inside[:, :2]).prod(1))
    return table[~np.any([rows for _, _, rows in faults], axis=0)]


def _merge(table: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Gives each row to its picture's owner, and sorts by picture."""
    pictures = table[:, _PICTURE].astype(int)
    table[:, _PICTURE] = owners[pictures]
    keep = np.ones(len(table), bool)
    merged = np.flatnonzero(np.isin(owners[pictures], owners[owners != np.arange(len(owners))]))
    if len(merged):
        keep[merged] = False
        keep[merged[np.unique(table[merged, :_KIND], axis=0, return_index=True)[1]]] = True
    table = table[keep]
    return table[np.argsort(table[:, _PICTURE], kind="stable")]
