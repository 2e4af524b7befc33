"""Loss functions, element by element; a detector weights and sums them."""

from typing import Any

from ..detector import Tensor

_IMPOSSIBLE = 1e4  # lowers a logit so far that its class has no chance and no gradient


def cross_entropy(F: Any, logits: Tensor, targets: Tensor) -> Tensor:
    """Return the binary cross-entropy of the logits' sigmoids."""
    return F.Activation(logits, "softrelu") - logits * targets


def quality_focal_loss(F: Any, logits: Tensor, targets: Tensor) -> Tensor:
    """Return the focal loss for targets anywhere from 0 to 1, with beta 2 (arXiv 2006.04388)."""
    return cross_entropy(F, logits, targets) * F.square(F.sigmoid(logits) - targets)


def focal_loss(F: Any, logits: Tensor, targets: Tensor) -> Tensor:
    """Return the focal loss for targets of 0 or 1, with alpha 0.25, gamma 2 (arXiv 1708.02002)."""
    return quality_focal_loss(F, logits, targets) * (0.75 - 0.5 * targets)


def smooth_l1(F: Any, differences: Tensor, beta: float) -> Tensor:
    """Return a loss that is quadratic up to `beta`, and linear beyond."""
    return F.smooth_l1(differences, scalar=beta**-0.5)


def distribution_focal_loss(F: Any, logits: Tensor, targets: Tensor, bins: int) -> Tensor:
    """Return the cross-entropy with the last axis's two bins around a target (arXiv 2006.04388)."""
    targets = F.clip(targets, 0, bins - 1.01)
    below, log_chances = F.floor(targets), F.log_softmax(logits)
    share = targets - below
    return -(F.pick(log_chances, below) * (1 - share) + F.pick(log_chances, below + 1) * share)


def without_classes(F: Any, logits: Tensor, ignored: Tensor) -> Tensor:
    """Take `ignored` (B, A, C) out of a softmax over background and classes (B, A, 1 + C)."""
    background = F.zeros_like(F.slice_axis(ignored, axis=2, begin=0, end=1))
    return logits - F.concat(background, ignored, dim=2) * _IMPOSSIBLE
