"""Short vectors that are near each other when pictures look alike, and the search among them.

Checkpoints store projections of the descriptors, so what `describe` computes must never change.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .appearance import THUMBNAIL_SIDE

# A descriptor is the lowest frequencies of a thumbnail's brightness and of its two colour
# differences, without their means. Each row is a channel, a vertical and a horizontal frequency.
_COEFFICIENTS = np.array(
    [
        (channel, down, across)
        for channel, frequencies in enumerate((8, 4, 4))
        for down in range(frequencies)
        for across in range(frequencies)
        if down or across
    ]
)
_CHANNELS = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
_COSINES = np.cos(np.outer(range(8), np.arange(THUMBNAIL_SIDE) + 0.5) * np.pi / THUMBNAIL_SIDE)
_COSINES /= np.linalg.norm(_COSINES, axis=1, keepdims=True)
LENGTH = len(_COEFFICIENTS)
MIRROR = np.where(_COEFFICIENTS[:, 2] % 2, -1, 1).astype(np.float32)  # times a descriptor

_AT_ONCE = 1024  # rows
_SEARCHED_WHOLE = 2048  # references, up to which the search is exact
_TREES, _LEAF = 6, 384


class Neighbours(NamedTuple):
    """For each query, the nearest references, the nearest first."""

    indices: np.ndarray  # (queries, count)
    distances: np.ndarray  # (queries, count); infinite where there are too few references


def describe(thumbnails: Sequence[np.ndarray]) -> np.ndarray:
    """Return (N, LENGTH) unit vectors, which brightness and contrast do not change."""
    descriptors = np.zeros((len(thumbnails), LENGTH), np.float32)
    cosines = _COSINES.astype(np.float32)
    across = np.kron(cosines, _CHANNELS).T.astype(np.float32)  # a row's pixels -> its spectrum
    channel, down, sideways = _COEFFICIENTS.T
    for start in range(0, len(thumbnails), _AT_ONCE):
        pixels = np.array(thumbnails[start : start + _AT_ONCE], np.float32)
        rows = (pixels.reshape(-1, 3 * THUMBNAIL_SIDE) @ across).reshape(len(pixels), -1, 8 * 3)
        descriptors[start : start + _AT_ONCE] = (cosines @ rows)[:, down, 3 * sideways + channel]
    return descriptors / (np.linalg.norm(descriptors, axis=1, keepdims=True) + 1e-3)


def directions(name: str, count: int, length: int) -> np.ndarray:
    """Return (count, length) random signs, which are the same with any version of any library."""
    noise = np.frombuffer(hashlib.shake_128(name.encode()).digest(count * length), np.uint8)
    return np.where(noise & 1, 1, -1).astype(np.float32).reshape(count, length)


def nearest(
    queries: np.ndarray,
    references: np.ndarray,
    count: int,
    groups: tuple[np.ndarray, np.ndarray] | None = None,
) -> Neighbours:
    """Find each query's `count` nearest references, in a time that grows in line with their number.

    Among many references the search is that of a forest of random projection trees. It hardly
    ever misses a near one, and may miss a far one. With `groups`, which number the queries and the
    references, a query finds none of its own group.
    """
    is_exact = len(references) <= _SEARCHED_WHOLE
    trees, leaf = (1, _SEARCHED_WHOLE) if is_exact else (_TREES, _LEAF)
    indices = np.zeros((len(queries), trees, count), np.int64)
    squares = np.full(indices.shape, np.inf, np.float32)
    query_norms, reference_norms = ((x * x).sum(1) for x in (queries, references))
    for tree in range(trees):
        for rows, columns in _leaves(queries, references, leaf, f"tree {tree}"):
            found = queries[rows] @ (-2 * references[columns].T)
            found += reference_norms[columns]
            if groups:
                found[groups[0][rows, None] == groups[1][columns]] = np.inf
            every = np.arange(len(rows))
            for place in range(min(count, len(columns))):  # quicker than a partition, for so few
                best = found.argmin(1)
                indices[rows, tree, place] = columns[best]
                squares[rows, tree, place] = found[every, best] + query_norms[rows]
                found[every, best] = np.inf
    return _best_of_trees(indices, squares)


def _best_of_trees(indices: np.ndarray, squares: np.ndarray) -> Neighbours:
    """Join the trees' findings (queries, trees, count), where a reference may stand repeatedly."""
    queries, trees, count = indices.shape
    indices, squares = (x.reshape(queries, trees * count) for x in (indices, squares))
    order = np.lexsort((squares, indices))
    indices, squares = (np.take_along_axis(x, order, 1) for x in (indices, squares))
    squares[:, 1:][indices[:, 1:] == indices[:, :-1]] = np.inf
    order = squares.argsort(1, kind="stable")[:, :count]
    indices, squares = (np.take_along_axis(x, order, 1) for x in (indices, squares))
    return Neighbours(indices, np.sqrt(squares.clip(0)))


def _leaves(
    queries: np.ndarray, references: np.ndarray, size: int, name: str
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Halve the references along random directions, and send each query to its side."""
    pending = [(np.arange(len(queries)), np.arange(len(references)), name)]
    while pending:
        rows, columns, name = pending.pop()
        if len(columns) <= size or not len(rows):
            for start in range(0, len(rows), _AT_ONCE):
                yield rows[start : start + _AT_ONCE], columns
            continue
        [direction] = directions(name, 1, references.shape[1])
        along = references[columns] @ direction
        order, half = along.argsort(), len(columns) // 2
        is_low = queries[rows] @ direction < along[order[half - 1 : half + 1]].mean()
        pending.append((rows[is_low], columns[order[:half]], f"{name}0"))
        pending.append((rows[~is_low], columns[order[half:]], f"{name}1"))
