"""How good detections are: COCO's figures, and which detections are right."""

from .coco import Scores, score
from .evaluator import Evaluate, Evaluator

__all__ = ["Evaluate", "Evaluator", "Scores", "score"]
