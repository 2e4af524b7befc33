"""Several runs' scores on the same pictures, which none of them was trained on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...core.data import Dataset
from ...core.data.reading.datasets import Collection, DataPaths
from ...core.data.reading.locating import FIRST_EDITION
from ...core.errors import InputError
from ...core.evaluation import Scores
from ...core.inference.engines import training_device
from ...core.predictor import Predictor
from ...core.storage.checkpoint import Checkpoint
from ..scoring import pictures_to_score, read_run_data, score_records, trained_on, unseen


class UnreadableDataError(InputError):
    """The data of none of the runs can be read."""


@dataclass
class CommonGround:
    """The pictures on which several runs are compared."""

    data: Collection
    dataset: Dataset  # those of its pictures that no run has seen

    def score(self, checkpoint: Checkpoint) -> Scores:
        predictor = Predictor(checkpoint, training_device(checkpoint))
        return score_records(predictor, self.dataset)


def find_common_ground(
    checkpoints: Sequence[Checkpoint], data: DataPaths | None, images: Path | None
) -> CommonGround:
    """Take the pictures of `data`, or else the run's validation split that leaves the most."""
    collections = [read_run_data(checkpoints[0], data, images)] if data else []
    by_split = {str(one.origin.get("val", n)): one for n, one in enumerate(checkpoints)}
    for checkpoint in () if data else by_split.values():
        with suppress(InputError):
            collections.append(read_run_data(checkpoint, None, images))
    if not collections:
        raise UnreadableDataError("none of their data sets can be read")
    known = [trained_on(one, collections[0], images) for one in checkpoints]
    grounds = []
    for one in collections:
        records = unseen(pictures_to_score(one, "val", is_own=not data), one, known)
        if (dataset := Dataset(one.classes, records)).class_counts().any():
            grounds.append(CommonGround(one, dataset))
    if not grounds:
        raise InputError("each picture with boxes was trained on by one of them")
    return max(grounds, key=lambda ground: len(ground.dataset))


def validated_alike(checkpoints: Sequence[Checkpoint]) -> bool:
    """Say whether all runs had the same validation pictures and labels."""
    digests = {str(one.origin.get("val")) for one in checkpoints}
    return len(digests) == 1 and all("val" in one.origin for one in checkpoints)


def kept_copies_out(checkpoint: Checkpoint) -> bool:
    """Say whether its validation split is known to hold no copy of a training picture.

    The first edition's hold-out let copies through, so the scores that it logged may flatter.
    """
    return checkpoint.provenance is not None and checkpoint.provenance.edition != FIRST_EDITION
