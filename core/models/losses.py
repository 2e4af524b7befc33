"""Loss functions, element by element; a detector weights and sums them."""

from typing import Any

from .detector import Tensor


def soft_focal_loss(F: Any, logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy with targets from 0 to 1, in which background counts by its score ** 1.5.

    Unlike in the quality focal loss, a low target counts in full. All targets are low while the
    boxes are still poor, so this teaches the classes from the first updates on.
    """
    cross_entropy = F.Activation(logits, "softrelu") - logits * targets
    score = F.sigmoid(logits)
    return cross_entropy * F.stop_gradient(F.maximum(targets > 0, score * F.sqrt(score)))
