"""Finds the faults in a table of boxes, whose columns are `labels.COLUMNS`."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from ...structures.boxes import box_areas, box_sizes
from .labels import AREA, CORNERS, DETAIL, KIND, LABEL, OUTLINE, PICTURE, PLACE, Labels, origins
from .locating import Located

SLACK = 0.05  # pixels by which rounding alone may push a box over the edge
LARGEST_SHARE = 2.0  # a box may reach past the edge; a value beyond this is in pixels


def clean(
    labels: Labels, table: np.ndarray, located: list[Located | None], root: Path
) -> np.ndarray:
    """Return the rows fit to train on, in pixels and inside their pictures. It changes `table`."""
    frames = frames_of(located)
    if not all(located):
        table = table[frames[table[:, PICTURE].astype(int), 0] > 0]
    pictures = table[:, PICTURE].astype(int)
    limits, units = (np.tile(frames[:, n : n + 2], 2).take(pictures, 0) for n in (0, 2))
    written = table[:, CORNERS] * units
    inside = np.fmin(np.fmax(written, 0), limits).astype(np.float32)  # NaN becomes 0

    faults = [
        ("bad-box", "is left out: it is not finite", ~np.isfinite(written).all(1)),
        ("inverted-box", "is left out: it is inverted", (written[:, 2:] < written[:, :2]).any(1)),
        ("empty-box", "is left out: it has no area", (written[:, 2:] == written[:, :2]).any(1)),
        ("outside-box", "is left out: it is outside", (inside[:, 2:] <= inside[:, :2]).any(1)),
    ]
    faulty = np.any([rows for _, _, rows in faults], axis=0)
    overhang = abs(inside - written).max(1)
    _refuse_shares(labels, pictures, written, faulty)
    _warn_of_corners(labels, written, limits[:, :2], overhang > 1, root)
    table[:, CORNERS] = written
    told = np.zeros(len(table), bool)
    for kind, verdict, rows in (
        *faults,
        ("clipped-box", "is clipped to the picture", overhang > 1),
    ):
        _warn(labels, table[rows & ~told], kind, verdict)
        told |= rows
    if slight := int(((overhang > SLACK) & ~told).sum()):
        message = f"boxes that reach past the edge by a pixel or less are clipped: {slight}"
        labels.problems.note("barely-clipped", root, message)

    table[:, CORNERS] = inside
    stated = table[:, AREA] * units[:, 0] * units[:, 1]
    table[:, AREA] = np.where(stated > 0, stated, box_areas(inside))
    return table[~faulty] if faulty.any() else table


def frames_of(located: list[Located | None]) -> np.ndarray:
    """Return each picture's width, height, `x_unit` and `y_unit`, or zeros if it is left out."""
    frames = [(p.width, p.height, p.x_unit, p.y_unit) if p else (0, 0, 0, 0) for p in located]
    return np.array(frames, float).reshape(-1, 4)


def without_repeats(labels: Labels, table: np.ndarray) -> tuple[np.ndarray, dict[int, list[int]]]:
    """Drop the rows that repeat another. Two objects with one box differ in something else.

    For each picture that had repeats, it also tells which of its boxes each row was.
    """
    # Comparing a million whole rows is slow, so only those with the same checksum are compared.
    checksums = sum(table[:, column] * np.pi ** (column / 2) for column in range(KIND))
    ordered = np.sort(checksums)
    suspects = np.flatnonzero(np.isin(checksums, ordered[1:][ordered[1:] == ordered[:-1]]))
    firsts: dict[object, int] = {}
    repeats = {}
    for row in suspects.tolist():
        outline, detail = _as_written(labels, int(table[row, OUTLINE])), int(table[row, DETAIL])
        key = table[row, :PLACE].tobytes(), outline, detail >= 0 and repr(labels.details[detail])
        if (first := firsts.setdefault(key, row)) != row:
            repeats[row] = first
    if not repeats:
        return table, {}
    _warn(labels, table[list(repeats)], "repeated-box", "is left out: it repeats an earlier one")
    written = defaultdict(list)
    for row in np.flatnonzero(np.isin(table[:, PICTURE], table[list(repeats), PICTURE])).tolist():
        written[int(table[row, PICTURE])].append(repeats.get(row, row))
    orders = {p: np.unique(rows, return_inverse=True)[1].tolist() for p, rows in written.items()}
    return np.delete(table, list(repeats), axis=0), orders


def _as_written(labels: Labels, outline: int) -> object:
    if outline < 0:
        return None
    stored = labels.outlines
    return repr(stored[outline]) if isinstance(stored, list) else stored.text(outline)


def join_listings(
    labels: Labels, table: np.ndarray, located: list[Located | None]
) -> tuple[dict[tuple[str, str], int], np.ndarray]:
    """Merge the listings of a picture that a split has twice, keeping the boxes of both.

    It also gives the listing that stands for each split and path.
    """
    firsts: dict[tuple[str, str], int] = {}
    others = defaultdict(list)
    for index, (picture, place) in enumerate(zip(labels.pictures, located, strict=True)):
        if place:
            split = picture.split if picture.split not in (None, "trainval") else "train"
            if (first := firsts.setdefault((str(split), place.path), index)) != index:
                others[first].append(index)
    if not others:
        return firsts, table

    origin, classes_of = origins(labels.pictures), defaultdict(set)
    boxes_of = defaultdict(set)
    for picture, *box in table[:, :KIND].tolist():
        boxes_of[int(picture)].add(tuple(box))
        classes_of[origin[int(picture)]].add(box[0])
    owners = np.arange(len(located))
    for (_, path), first in firsts.items():
        for position, index in enumerate(later := others.get(first, [])):
            owners[index], new = first, labels.pictures[index]
            # Files that label different classes complete each other. Others are rival versions.
            rivals = [
                old.source
                for earlier in [first, *later[:position]]
                if (old := labels.pictures[earlier]).labelled and new.labelled
                if old.source != new.source and boxes_of[earlier] != boxes_of[index]
                if classes_of[origin[earlier]] & classes_of[origin[index]]
            ]
            if rivals:
                message = (
                    f"it gives {path} other boxes than {rivals[0]} does. If one corrects the "
                    "other, remove the older, or give both in order: --data OLDER --data NEWER"
                )
                labels.problems.error("rival-labels", new.source, message, new.line)
            else:
                message = f"{path} is listed twice; its boxes are put together, each once"
                labels.problems.warn("listed-twice", new.source, message, new.line)
    sources = np.array([picture.source for picture in labels.pictures], object)
    table[(sources != sources[owners])[table[:, PICTURE].astype(int)], PLACE] = 0  # another file's
    return firsts, _given_to(table, owners)


def _given_to(table: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Give each row to the listing that stands for its picture, with each box only once."""
    pictures = table[:, PICTURE].astype(int)
    table[:, PICTURE] = owners[pictures]
    keep = np.ones(len(table), bool)
    merged = np.flatnonzero(np.isin(owners[pictures], owners[owners != np.arange(len(owners))]))
    if len(merged):
        keep[merged] = False
        keep[merged[np.unique(table[merged, :KIND], axis=0, return_index=True)[1]]] = True
    return table[keep]


def _refuse_shares(
    labels: Labels, pictures: np.ndarray, boxes: np.ndarray, faulty: np.ndarray
) -> None:
    """Report boxes that are normalised (0 to 1) where the format has pixels.

    Read as pixels, they would all lie in a picture's first pixel or two.
    """
    tiny = ~faulty & (np.maximum(boxes[:, 2], boxes[:, 3]) <= LARGEST_SHARE)
    if not tiny.any():
        return
    ordinary = set(pictures[~tiny & ~faulty].tolist())
    origin = origins(labels.pictures)
    in_pixels = {origin[index] for index in ordinary}
    refused = set()
    for index in sorted(set(pictures[tiny].tolist()) - ordinary):
        picture = labels.pictures[index]
        if picture.relative or origin[index] in refused:
            continue
        message = (
            f"the boxes of {Path(picture.names[0]).name} look like shares of the picture's size "
            f"(normalised, from 0 to 1), but {labels.format} has them in pixels"
        )
        if origin[index] in in_pixels:
            labels.problems.warn("not-pixels", picture.source, message, picture.line)
        else:
            refused.add(origin[index])
            message += "; multiply them by its width and height"
            labels.problems.error("not-pixels", picture.source, message, picture.line)


def _warn_of_corners(
    labels: Labels, boxes: np.ndarray, sizes: np.ndarray, past_edge: np.ndarray, root: Path
) -> None:
    """Warn if many boxes pass the edge, but would fit with their sizes read as corners."""
    if labels.may_be_corners and past_edge.sum() >= max(1, len(boxes) / 10):
        with np.errstate(invalid="ignore"):  # a corner may be infinite
            far_corners = box_sizes(boxes)
        if ((far_corners > boxes[:, :2]) & (far_corners <= sizes + 1)).all() and boxes[:, :2].any():
            message = "many boxes reach past the edge, and all would fit if they were x1 y1 x2 y2"
            labels.problems.warn("corners-as-sizes", root, f"{message}, not x y width height")


def _warn(labels: Labels, rows: np.ndarray, kind: str, verdict: str) -> None:
    names = [*map(repr, labels.classes), "ignored region"]  # whose label is -1
    for row in rows:
        picture, place = labels.pictures[int(row[PICTURE])], int(row[PLACE])
        corners = ", ".join(f"{value:g}" for value in row[CORNERS])
        where = f" ({labels.place_name} {place})" if labels.place_name else ""
        message = (
            f"the {names[int(row[LABEL])]} at [{corners}] in "
            f"{Path(picture.names[0]).name}{where} {verdict}"
        )
        labels.problems.warn(kind, picture.source, message, None if where else place)
