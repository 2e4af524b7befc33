"""An exported file's `masks`: what `inference/masks.py` computes, on one size of grid for all."""

from typing import Any

from ...graph.translation.builder import END, FLOAT, INT, Builder
from ..masks import LEAST_CELLS

_MOST_CELLS = 2.0**24  # of all of a picture's grids, which is 64 MB


def add_masks(g: Builder, found: dict[str, str], rows: str, whole: str, least_score: float) -> None:
    """Add the output `masks` for these rows of `found`, if that has masks.

    `whole` are their boxes in the picture's pixels, before the output `boxes` was cut to it.
    """
    if "masks" in found:
        masks = g.Gather(found["masks"], rows)
        side = g.length(masks, 1)
        masks = _resampled(g, masks, _places(g, whole, "boxes", side), side)
        g.Identity(masks, outputs=["masks"])
    elif "mask_bases" in found:
        g.Sigmoid(_blended(g, found, rows, whole, least_score), outputs=["masks"])


def _blended(g: Builder, found: dict[str, str], rows: str, whole: str, least_score: float) -> Any:
    """Return logits (N, S, S), where S suits the largest detection that reaches `least_score`.

    The many weaker ones are computed on the smallest grid, and enlarged.
    """
    regions, weights = (g.Gather(found[name], rows) for name in ("mask_regions", "mask_weights"))
    is_sure = g.Cast(g.GreaterOrEqual("scores", least_score), to=INT)
    count = g.ReduceSum(is_sure)  # they come first
    low, high = g.Split(g.Slice(regions, [0], count, [0]), axis=1, outputs=2)
    least = [float(LEAST_CELLS)]
    longest = g.ReduceMax(g.join([g.Reshape(g.Mul(g.Sub(high, low), 2.0), [-1]), least]))
    most = g.Sqrt(g.Div(_MOST_CELLS, g.Max(g.Cast(g.length(rows, 0), to=FLOAT), 1.0)))
    side = g.Cast(g.Max(g.Min(g.Ceil(longest), most), least), to=INT)

    def blend(begin: Any, end: Any, cells: Any) -> Any:
        own, region, box, cut = (
            g.Slice(x, begin, end, [0]) for x in (weights, regions, whole, "boxes")
        )
        return _blend(g, found["mask_bases"], own, region, _places(g, box, cut, cells))

    weak, shares = blend(count, [END], [LEAST_CELLS]), g.Unsqueeze(_centres(g, side), [0])
    weak = _resampled(g, weak, [shares, shares], [LEAST_CELLS])
    return g.join([blend([0], count, side), weak])


def _blend(g: Builder, bases: str, weights: str, regions: str, places: list[str]) -> Any:
    """Return (N, S, S): the sum of bases (K, h, w) times weights (N, K, s, s), at those places."""
    coordinates = []
    for axis, shares in enumerate(places):
        low, high = (g.Gather(regions, [n], axis=1) for n in (axis, axis + 2))
        half = g.Mul(g.Cast(g.length(bases, 2 - axis), to=FLOAT), 0.5)
        scaled = g.Sub(g.Div(g.Add(low, g.Mul(shares, g.Sub(high, low))), half), 1.0)
        along = g.Unsqueeze(scaled, [1 + axis, 3])
        coordinates.append(g.Mul(along, [1.0 - axis, float(axis)]))
    side, count = g.length(places[0], 1), g.length(regions, 0)
    grid = _reshaped(g, g.Add(*coordinates), [1], count, g.Mul(side, side), [2])
    shared = g.GridSample(g.Unsqueeze(bases, [0]), grid, padding_mode="border")
    shared = _reshaped(g, shared, g.length(bases, 0), count, side, side)
    weights = g.Transpose(weights, perm=[1, 0, 2, 3])
    own = _resampled(g, weights, places, g.length(weights, 2))
    return _reshaped(g, g.ReduceSum(g.Mul(shared, own), [0]), count, side, side)


def _reshaped(g: Builder, x: str, *sides: Any) -> Any:
    return g.Reshape(x, g.join(sides), allowzero=1)  # a picture may have no detection


def _centres(g: Builder, side: Any) -> Any:
    """Return (S,): the centres of so many cells, from 0 to 1."""
    return g.Div(g.Add(g.count_to(side), 0.5), g.Cast(side, to=FLOAT))


def _places(g: Builder, whole: str, cut: str, side: Any) -> list[str]:
    """Return x and y (N, S) of the centres of the cells of `cut`, as shares of `whole`."""
    places = []
    for axis in (0, 1):
        (begin, end), (low, high) = (
            [g.Gather(boxes, [n], axis=1) for n in (axis, axis + 2)] for boxes in (whole, cut)
        )
        centres = g.Add(low, g.Mul(_centres(g, side), g.Sub(high, low)))
        places.append(g.Div(g.Sub(centres, begin), g.Sub(end, begin)))
    return places


def _resampled(g: Builder, grids: str, places: list[str], side: Any) -> Any:
    """Interpolate grids (..., N, side, side) at the `places`, to (..., N, S, S)."""
    cells, length, matrices = g.count_to(side), g.Cast(side, to=FLOAT), []
    for shares in places:
        at = g.Min(g.Relu(g.Sub(g.Mul(shares, length), 0.5)), g.Sub(length, 1.0))
        matrices.append(g.Relu(g.Sub(1.0, g.Abs(g.Sub(g.Unsqueeze(at, [2]), cells)))))
    across, down = matrices
    return g.MatMul(g.MatMul(down, grids), g.Transpose(across, perm=[0, 2, 1]))
