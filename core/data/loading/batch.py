"""A batch, and the samples that it is made of."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...structures.instances import Instances


class Batch(NamedTuple):
    """One update's samples: NumPy arrays from a loader, NDArrays as a detector gets them."""

    images: Any  # (B, H, W, 3) uint8 RGB
    boxes: Any  # (B, M, 4) float32, x1 y1 x2 y2, pixels of `images`
    labels: Any  # (B, M) float32 class indices; -1 pads
    ignore: Any = None  # (B, M) float32; 1 where a box is neither object nor background
    seeds: Any = None  # (B,) for a detector's own random choices; always NumPy
    files: Sequence[Sequence[str]] = ()  # the pictures that each image was made from
    weights: Any = None  # (B, M) float32; how much each box counts. None: all alike
    features: Sequence[Any] = ()  # (B, C, h, w) float32 each: the backbone's cached features
    # (B, M, 32, 32): how much of each cell of its own box an object covers. A loader gives uint8
    # from 0 to 255, and a detector gets float32 from 0 to 1.
    masks: Any = None
    outlined: Any = None  # (B, M) float32; 1 where an object that is not ignored has a mask
    soft_targets: Any = None  # a teacher's `soft_targets` for these images, which the loop adds
    corners: Any = None  # (B, M, 4, 2) float32: the rotated boxes, where the data set has them
    keypoints: Any = None  # (B, M, K, 3) float32: x, y and visibility, which is 0 for no point
    # For each image, the masks of a few objects by their rows, as in `masks` but with about a cell
    # for each pixel. They are always NumPy's uint8.
    fine_masks: Sequence[dict[int, np.ndarray]] = ()


# The columns of `Instances` that a batch has under the same names, if its samples have them.
OPTIONAL_COLUMNS = ("corners", "keypoints")


class Sample(NamedTuple):
    image: np.ndarray  # (H, W, 3) uint8 RGB
    objects: Instances  # in pixels of `image`
    features: Sequence[np.ndarray] = ()  # (C, h, w) float32 each


def collate(
    samples: list[Sample], seeds: list[int], files: list[list[str]], class_weights: np.ndarray
) -> Batch:
    most = max(len(sample.objects) for sample in samples)
    rows = max(8, 1 << (most - 1).bit_length())  # a power of two keeps the shapes few

    def padded(name: str, filler: int = 0) -> Any:
        columns = [getattr(sample.objects, name) for sample in samples]
        if columns[0] is None:
            return None
        stacked = np.full((len(samples), rows, *columns[0].shape[1:]), filler, np.float32)
        for target, column in zip(stacked, columns, strict=True):
            target[: len(column)] = column
        return stacked

    boxes, labels, ignore = padded("boxes"), padded("labels", -1), padded("ignore")
    images = np.stack([sample.image for sample in samples])
    features = [np.stack(level) for level in zip(*(x.features for x in samples), strict=True)]
    weights = class_weights[labels.astype(int)]
    batch = Batch(images, boxes, labels, ignore, np.array(seeds), files, weights, features or ())
    return batch._replace(**{name: padded(name) for name in OPTIONAL_COLUMNS})
