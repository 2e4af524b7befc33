"""The few layers that turn OWL-ViT's features into detections, in NumPy and as a graph."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from ..evaluation import Scores
from ..graph import Graph
from ..graph.nodes import NMS, Output
from ..graph.writing import GraphWriter
from ..media.preprocessing import MIN_SCORE
from ..structures.boxes import box_sizes, to_xywh
from ..structures.instances import Instances
from .encoding import Features, sigmoid
from .vision import Weights, add_frozen_part, picture_side

NAMES_MIN_SCORE = 0.2
_NMS_IOU = 0.5
_CANDIDATES = 1000
_SHARPNESS = 2.5


class Linear(NamedTuple):
    weight: np.ndarray  # (outputs, inputs)
    bias: np.ndarray

    @classmethod
    def zeros(cls, outputs: int, inputs: int) -> "Linear":
        return cls(np.zeros((outputs, inputs), np.float32), np.zeros(outputs, np.float32))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x.astype(np.float32, copy=False) @ self.weight.T + self.bias


class Basis(NamedTuple):
    """What rescores a token: its standardised values, and its likeness to labelled objects."""

    mean: np.ndarray  # (D,)
    spread: np.ndarray
    exemplars: np.ndarray  # (M, D): those objects' standardised tokens, as unit vectors

    def __call__(self, tokens: np.ndarray) -> np.ndarray:
        """Return (N, D + M)."""
        standard = (tokens.astype(np.float32) - self.mean) / self.spread
        lengths = np.linalg.norm(standard, axis=1, keepdims=True)
        return np.hstack([standard, self.likeness(standard / lengths)])

    def likeness(self, units: np.ndarray) -> np.ndarray:
        """Return (N, M): the Gaussian kernel of unit vectors and the exemplars."""
        return np.exp(_SHARPNESS * (units @ self.exemplars.T - 1))


@dataclass(frozen=True, eq=False)
class Head:
    """Scores each token for each class, and corrects its box. `Owl.fit` makes one."""

    classes: Sequence[str]
    names: Linear  # from a token to its embedding's dot product with each prompt's
    basis: Basis
    rescoring: Linear  # from the basis to what the labels add to each class's logit
    refining: Linear  # from a box token to the shift of its centre and the log of its growth
    strength: float = 0  # the share of the fitted rescoring that it has; 0 for the names alone
    min_score: float = NAMES_MIN_SCORE
    class_min_scores: Sequence[float] = ()
    # Of the pictures that it was fitted on, each by a fit that left it out. None if too few.
    held_out: Scores | None = field(default=None, repr=False)

    @classmethod
    def by_names(cls, classes: Sequence[str], names: Linear) -> "Head":
        """Return the head that adds nothing to the published model."""
        count, width = names.weight.shape
        zeros = np.zeros(width, np.float32)
        basis = Basis(zeros, zeros + 1, zeros[None])
        layers = Linear.zeros(count, width + 1), Linear.zeros(4, width)
        return cls(classes, names, basis, *layers, class_min_scores=[NAMES_MIN_SCORE] * count)

    def name_logits(self, features: Features) -> np.ndarray:
        """Return (N, C): the published model's logits for the prompts."""
        return features.gain * self.names(features.tokens) + features.offset

    def scores(self, features: Features) -> np.ndarray:
        """Return (N, C), from 0 to 1."""
        return sigmoid(self.name_logits(features) + self.rescoring(self.basis(features.tokens)))

    def boxes(self, features: Features) -> np.ndarray:
        """Return (N, 4): x1 y1 x2 y2, in the picture's pixels."""
        return features.in_pixels(moved(features.boxes, self.refining(features.box_tokens)))

    def detect(self, features: Features, most: int = 300) -> Instances:
        """Return the picture's `most` best detections, however low they score."""
        return self.suppress(features, self.scores(features), self.boxes(features))[:most]

    def select(self, found: Instances) -> Instances:
        """Return the detections that reach their class's threshold."""
        return found[found.scores.astype(float) >= np.array(self.class_min_scores)[found.labels]]

    def suppress(self, features: Features, scores: np.ndarray, boxes: np.ndarray) -> Instances:
        """Run NMS for each class, as the graph does. `scores` are (N, C), and `boxes` (N, 4)."""
        flat = scores.ravel()
        pairs = np.flatnonzero(flat >= MIN_SCORE)
        pairs = pairs[np.argsort(-flat[pairs], kind="stable")[:_CANDIDATES]]
        rows, labels = np.divmod(pairs, len(self.classes))
        found = Instances(boxes[rows], labels, flat[pairs], classes=self.classes)
        found.width, found.height = features.width, features.height
        kept = cv2.dnn.NMSBoxesBatched(to_xywh(found.boxes), found.scores, labels, 0, _NMS_IOU)
        found = found[np.sort(np.array(kept, int))]
        return found[(box_sizes(found.boxes) > 0).all(1)]

    def as_graph(self, frozen: Weights) -> tuple[Graph, dict[str, np.ndarray]]:
        """Return the whole detector's graph, and the weights that it needs."""
        mean, spread, exemplars = self.basis
        layers = {
            "names": self.names,
            "standard": Linear(1 / spread[None, None], -(mean / spread)[None, None]),
            "exemplars": Linear(exemplars, np.full(len(exemplars), -1)),
            "rescoring": self.rescoring,
            "refining": self.refining,
        }
        own = {
            f"head.{name}.{part}": array.astype(np.float32)
            for name, layer in layers.items()
            for part, array in layer._asdict().items()
        }
        g = GraphWriter({**frozen, **own})
        tokens, box_tokens, heads = (g.reshape(x, *x.type.shape[2:]) for x in add_frozen_part(g))
        logits = g.add("broadcast_mul", g.linear(tokens, "head.names"), g.part(heads, 2, 4, 5))
        logits = g.add("broadcast_add", logits, g.part(heads, 2, 5, 6))
        added = g.linear(_add_basis(g, tokens), "head.rescoring")
        scores = g.add("sigmoid", g.add("elemwise_add", logits, added))
        boxes = _add_boxes(g, g.part(heads, 2, 0, 4), g.linear(box_tokens, "head.refining"))
        graph = g.graph(_add_nms(g, scores, boxes))
        return graph, {name: g.weights[name] for name in graph.weight_names}


def moved(boxes: np.ndarray, deltas: np.ndarray) -> np.ndarray:
    """Shift the centres by shares of the sides, and scale the sides by exponentials. All (N, 4)."""
    centres, sides = boxes[:, :2], boxes[:, 2:]
    return np.hstack([centres + deltas[:, :2] * sides, sides * np.exp(deltas[:, 2:])])


def _add_basis(g: GraphWriter, tokens: Output) -> Output:
    standard = g.add("broadcast_mul", tokens, g.variable("head.standard.weight"))
    standard = g.add("broadcast_add", standard, g.variable("head.standard.bias"))
    units = g.add("broadcast_div", standard, g.lengths(standard))
    return g.join(2, standard, g.add("exp", g.times(g.linear(units, "head.exemplars"), _SHARPNESS)))


def _add_boxes(g: GraphWriter, logits: Output, deltas: Output) -> Output:
    boxes = g.add("sigmoid", logits)
    centres, sides = g.part(boxes, 2, 0, 2), g.part(boxes, 2, 2, 4)
    centres = g.add("elemwise_add", centres, g.add("elemwise_mul", g.part(deltas, 2, 0, 2), sides))
    half = g.times(g.add("elemwise_mul", sides, g.add("exp", g.part(deltas, 2, 2, 4))), 0.5)
    corners = g.join(2, g.add("elemwise_sub", centres, half), g.add("elemwise_add", centres, half))
    return g.times(g.add("clip", corners, a_min=0, a_max=1), picture_side(g.weights))


def _add_nms(g: GraphWriter, scores: Output, boxes: Output) -> dict[str, Output]:
    """Make a row of class, score and box for each pair of a token and a class, and suppress."""
    _, tokens, classes = scores.type.shape
    scores = g.reshape(scores, tokens, classes, 1)
    labels = g.add("_contrib_arange_like", scores, axis=2, gives=(classes,))
    labels = g.add("Reshape", labels, shape=(1, 1, -1, 1), gives=(1, 1, classes, 1))
    labels = g.add("broadcast_like", labels, scores, gives=scores.type.shape)
    boxes = g.reshape(boxes, tokens, 1, 4)
    boxes = g.add("tile", boxes, reps=(1, 1, classes, 1), gives=(1, tokens, classes, 4))
    rows = g.reshape(g.join(3, labels, scores, boxes), -1, 6)
    kept = g.add(
        NMS, rows, overlap_thresh=_NMS_IOU, valid_thresh=MIN_SCORE, topk=_CANDIDATES, id_index=0
    )
    labels, scores = (g.reshape(g.part(kept, 2, column, column + 1), -1) for column in (0, 1))
    return {"boxes": g.part(kept, 2, 2, 6), "labels": labels, "scores": scores}
