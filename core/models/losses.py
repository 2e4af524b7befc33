"""Loss functions, element by element; a detector weights and sums them."""

from typing import Any

from .detector import Tensor


def quality_focal_loss(F: Any, logits: Tensor, targets: Tensor) -> Tensor:
    """Focal loss for targets anywhere from 0 to 1, with beta 2 (arXiv 2006.04388)."""
    cross_entropy = F.Activation(logits, "softrelu") - logits * targets
    return cross_entropy * F.square(F.sigmoid(logits) - targets)
