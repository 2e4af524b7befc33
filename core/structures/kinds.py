"""The kinds of label that are scored beside the boxes, and which of them leads."""

from collections.abc import Container, Mapping
from typing import Any, NamedTuple


class Kind(NamedTuple):
    key: str  # in `evaluate`'s JSON
    column: str  # of `Instances`
    word: str  # as in "mask AP"
    plural: str

    @property
    def ap(self) -> str:
        """The name of its AP in an evaluation's row of the logs."""
        return f"{self.key}_AP"


# The first that a detector is scored on chooses its best checkpoint.
KINDS = (
    Kind("keypoints", "keypoints", "keypoint", "keypoints"),
    Kind("mask", "segmentations", "mask", "masks"),
    Kind("rotated", "corners", "rotated", "rotated boxes"),
)


def kinds_in(scores: Container[str]) -> list[Kind]:
    """Return the kinds that `evaluate`'s JSON, or a row of the logs, has. The first one leads."""
    return [kind for kind in KINDS if kind.key in scores or kind.ap in scores]


def leading_scores(scores: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the part of `evaluate`'s JSON whose AP chooses the best checkpoint."""
    return next((scores[kind.key] for kind in kinds_in(scores)), scores)


def leading_ap(row: Container[str]) -> str:
    """Return the name of the figure in a row of the logs that chooses the best checkpoint."""
    return next((kind.ap for kind in kinds_in(row)), "AP")


def remarks(scores: Mapping[str, Any]) -> list[str]:
    """Return sentences on what `evaluate`'s JSON has for the further kinds, beside AP and AR."""
    sentences = []
    for kind in kinds_in(scores):
        if (error := scores[kind.key].get("error", -1)) >= 0:
            sentences.append(
                f"The {kind.plural}' median error is {error:.1%} of the box's diagonal."
            )
        if count := scores[kind.key].get("model_labelled"):
            sentences.append(
                f"{count} of the labelled {kind.plural} are model-labelled, so {kind.word} AP "
                "tells the agreement with that model."
            )
    return sentences
