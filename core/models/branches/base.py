"""What a branch is to RexDet, and what it is given."""

from typing import Any, NamedTuple

from mxnet import gluon, nd
from mxnet.ndarray import NDArray

from ...backend.compiling import compiled
from ...data import Batch
from ..boxes import gather
from ..detector import Outputs, Tensor
from ..parts.assigners import POINTS_FOR_A_BOX, Assignment, learning_points


class Dense(NamedTuple):
    """The head's outputs for A anchor points, by level and row. Lengths are in pixels."""

    logits: Tensor  # (B, A, C)
    boxes: Tensor  # (B, A, 4)
    centres: Tensor  # (1, A, 2)
    strides: Tensor  # (1, A, 1)
    raw: Tensor  # (B, A, 4), or with bins (B, A, 4 * bins): what the boxes were decoded from


class Maps(NamedTuple):
    """What RexDet has computed for a batch. Lists go by level, the finest first."""

    images: Tensor  # (B, H, W, 3) RGB, 0 to 255
    levels: list[Tensor]  # the neck's maps
    hidden: list[Tensor]  # the head's last maps; empty unless a branch `reads_head`
    dense: Dense


class Branch(gluon.HybridBlock):
    """Gives one further thing for each detection, such as its mask."""

    reads_head = False  # whether it needs `Maps.hidden` and the detections' anchor points
    class_parameters: tuple[str, ...] = ()  # those with a row for each class, for fine-tuning

    def losses(self, batch: Batch, maps: Maps, assigned: Assignment) -> dict[str, NDArray]:
        """Return named sums, which will be divided by about `assigned.quality.sum()`."""
        raise NotImplementedError

    def predict(self, maps: Maps, found: Outputs, count: int) -> Outputs:
        """Return the `count` detections of each image with further outputs.

        If it `reads_head`, they have `points` (B, count): their anchor points, or -1 for padding.
        """
        raise NotImplementedError


def per_point(F: Any, maps: list[Tensor], points: Tensor) -> Tensor:
    """Return (B, N, C): the values of the levels' maps at the anchor points (B, N)."""
    cells = F.concat(*(x.reshape((0, 0, -1)) for x in maps), dim=2)
    return gather(F, cells.transpose((0, 2, 1)), points)


def box_weights(batch: Batch) -> NDArray:
    """Return (B, M): how much each box counts."""
    return nd.ones_like(batch.labels) if batch.weights is None else batch.weights


def most_points(batch: Batch, assigned: Assignment) -> int:
    """Return how many anchor points of an image can have a box."""
    return int(min(POINTS_FOR_A_BOX * batch.boxes.shape[1], assigned.quality.shape[1]))


def assigned_points(batch: Batch, assigned: Assignment) -> list[NDArray]:
    """Return the weights, the indices and the boxes' rows (B, N) of the points that have a box."""
    given = assigned.quality, assigned.rows, box_weights(batch)
    return list(_assigned_points(*given, most=most_points(batch, assigned)))


@compiled
def _assigned_points(F: Any, *arrays: Tensor, most: int) -> list[Tensor]:
    quality, rows, weights = arrays
    weights, points = learning_points(F, quality * gather(F, weights, rows), most)
    return [weights, points, F.stop_gradient(gather(F, rows, points))]
