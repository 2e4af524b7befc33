"""How good detections are: COCO's figures, and which detections are right."""

from .coco import Evaluate, Evaluator, Scores, score

__all__ = ["Evaluate", "Evaluator", "Scores", "score"]
