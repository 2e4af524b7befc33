"""Knowledge distillation: a student's losses against a teacher's outputs for the same batch."""

from typing import Any, NamedTuple

from mxnet import gluon

from ...backend.compiling import compiled
from ..boxes import gather
from ..detector import Tensor
from .layers import conv
from .losses import quality_focal_loss

_EPSILON = 1e-6


class SoftTargets(NamedTuple):
    """What a teacher makes of a batch, at A anchor points and on one map."""

    scores: Tensor  # (B, A, C)
    sides: Tensor  # (B, A, 4 * bins) the logits of the boxes' distributions
    features: Tensor  # (B, K, h, w)


class Imitation(gluon.HybridBlock):
    """Projects one of the student's maps onto the teacher's, and compares them cell by cell."""

    def __init__(self, channels: int, teacher_channels: int) -> None:
        super().__init__()
        self.project = conv(channels, teacher_channels, kernel=1)

    def hybrid_forward(self, F: Any, level: Tensor, wanted: Tensor) -> Tensor:
        """Return (B,): each image's mean cosine distance.

        A cell of the teacher's that is all zero lies outside the picture, and teaches nothing.
        """
        found, wanted = (x.reshape((0, 0, -1)) for x in (self.project(level), wanted))
        wanted = F.stop_gradient(wanted)
        energy = F.stop_gradient(F.square(wanted).sum(1))
        cosines = (found * wanted).sum(1) / F.sqrt(F.square(found).sum(1) * energy + _EPSILON)
        return ((1 - cosines) * (energy > 0)).mean(1)


@compiled
def soft_losses(F: Any, *arrays: Tensor, bins: int, most: int) -> list[Tensor]:
    """Return the summed losses of the student's scores and of its boxes' distributions.

    `arrays` are the student's logits (B, A, C) and `sides`, and the teacher's scores and sides.
    A distribution counts by the teacher's score, at each image's `most` best points (arXiv
    2102.12252). Its loss is the Kullback-Leibler divergence.
    """
    logits, sides = arrays[:2]
    scores, teacher_sides = (F.stop_gradient(x) for x in arrays[2:])
    weights, points = (F.stop_gradient(x) for x in F.topk(scores.max(2), k=most, ret_typ="both"))
    found, wanted = (
        F.log_softmax(gather(F, x, points).reshape((0, 0, 4, bins))) for x in (sides, teacher_sides)
    )
    wanted = F.stop_gradient(wanted)
    divergence = (F.exp(wanted) * (wanted - found)).sum(3).mean(2)
    return [quality_focal_loss(F, logits, scores).sum(), (divergence * weights).sum()]
