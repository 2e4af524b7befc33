"""Joins the shapes that the labels group into one object, such as the two ends of a hidden one."""

import math
from functools import partial
from typing import Any

import numpy as np

from ... import limits
from ...structures.outlines import Patch, as_rle, patch_of, rle_of
from .labels import CORNERS, KIND, OUTLINE, Labels


def join_parts(labels: Labels, table: np.ndarray) -> np.ndarray:
    """Return the table with one row for each of `labels.groups`, in the place of its first part.

    The object's box encloses all its parts, and its outline has all their outlines.
    """
    later = []
    for first, *others in labels.groups.values():
        if not others:
            if not labels.detail(first).points:
                labels.unused["group_id"] += 1
            continue
        parts = table[[first, *others]]
        corners = parts[:, CORNERS]
        table[first, CORNERS] = bounds = [*corners[:, :2].min(0), *corners[:, 2:].max(0)]
        if labels.detail(first).turned:
            labels.set_detail(first, turned=None)  # the table is a view of the labels' boxes
        table[first, KIND] = parts[:, KIND].max()
        if outlines := [labels.outlines[int(n)] for n in parts[:, OUTLINE] if n >= 0]:
            table[first, OUTLINE] = len(labels.outlines)
            if all(isinstance(outline, list) for outline in outlines):
                labels.outlines.append([polygon for outline in outlines for polygon in outline])
            else:
                labels.outlines.append(partial(_painted_together, outlines, bounds))
        later += others
    return np.delete(table, later, axis=0) if later else table


def _painted_together(outlines: list[Any], bounds: list[float]) -> Patch:
    """Return the pixels that any of these polygons and painted masks cover."""
    from hotcoco import mask

    width, height = (max(math.ceil(edge), 1) for edge in bounds[2:])
    if (width - min(bounds[0], 0)) * (height - min(bounds[1], 0)) > limits.PICTURE_PIXELS:
        raise ValueError("a part of it is far outside the picture")
    rles: list[Any] = [
        rle_of(one(), width, height) if callable(one) else as_rle([[*one[0]]], width, height)
        for one in outlines
        if callable(one) or len(one[0]) >= 6
    ]
    return patch_of(mask.merge(rles), width, height)
