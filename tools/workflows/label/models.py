"""The models that propose boxes, and which of them does best on pictures it has not learned from.

They are OWL-ViT, by the classes' names and then refitted to the finished pictures; the checkpoint
that the user gave; and the trials of a stronger recipe. A proposal's score is one half where
showing it begins to save work, whichever model made it, so the page's slider keeps its meaning.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ....core.data import Dataset, Record
from ....core.data.comparing.appearance import by_record, read_appearances
from ....core.evaluation import Scores, score
from ....core.evaluation.review import chances_of
from ....core.labelling.worth import Worth, as_proposals
from ....core.owl import Head, Owl
from ....core.predictor import Predictor
from ....core.structures.instances import Instances
from ....core.structures.keypoints import Skeleton
from ..ready import open_predictor
from .annotations import Shape, shapes_of

LEAST_COMPARED = 4  # pictures with boxes, on which two models are compared
_LEAST_SCORE, _LEAST_SHOWN = 0.005, 0.02
_MOST_DETECTIONS = 1000  # in a picture; a weak model has thousands at so low a score
_HeldOut = dict[Path, Instances]  # a model's detections in pictures that it has not learned from


@dataclass(frozen=True)
class Standing:
    """How good the proposing model is, and what the labels since an earlier model have gained."""

    ap: float
    low: float
    high: float
    pictures: int  # that it was scored on
    gain: float | None = None  # of AP
    earlier_pictures: int | None = None  # that the earlier model learned from


@dataclass(eq=False)
class _Trained:
    """A checkpoint, with what it has found in the finished pictures."""

    name: str
    predictor: Predictor
    learned: int | None  # how many pictures; None for the user's own
    found: dict[Path, Instances | None]  # None for one that it was trained on, or a copy

    def has_learned(self, record: Record) -> bool:
        provenance = self.predictor.provenance
        if not provenance or not provenance.seen:
            return False
        return bool(provenance.seen.find([record], by_record([record], read_appearances([record]))))


@dataclass
class _Candidate:
    model: Head | _Trained
    learned: int | None
    held_out: _HeldOut


class Models:
    """All the models of one labelling session. It is slow, so the server keeps it in a `Remote`."""

    def __init__(self) -> None:
        self._owl: Owl | None = None
        self._head: Head | None = None
        self._trained: list[_Trained] = []
        self._chosen: _Trained | None = None  # None for OWL-ViT
        self._records: dict[Path, Record] = {}
        self._prompts: dict[str, str] = {}
        self._renamed: Mapping[str, str] = {}
        self._worth: Worth | None = None
        self._thresholds: list[float] = []  # for as long as there is no `_worth`

    def open_owl(self) -> None:
        self._owl = Owl.open()
        self._owl.give_up_checkpoints()

    def add_checkpoint(self, path: Path, name: str, learned: int | None = None) -> list[str]:
        """Let a trained detector compete, and return its classes.

        One earlier trial stays: the one that proposes, or else the last.
        """
        trials = [one for one in self._trained if one.learned is not None]
        kept = [self._chosen] if self._chosen in trials else trials[-1:]
        self._trained = [one for one in self._trained if one in kept or one not in trials]
        predictor = open_predictor(
            path,
            min_score=_LEAST_SCORE,
            least_score=_LEAST_SCORE,
            max_detections=_MOST_DETECTIONS,
            masks=learned is None,
        )
        self._trained.append(added := _Trained(name, predictor, learned, {}))
        if learned is None:
            self._chosen = added
        return predictor.classes

    def skeletons(self) -> list[Skeleton]:
        """Return the keypoints of the last checkpoint's classes, if it finds any."""
        return list(self._trained[-1].predictor.skeletons)

    def study(self, record: Record) -> None:
        """Do the slow work on one finished picture, so that `refit` is quick."""
        if self._owl:
            self._owl.features(record.image)
        for model in self._trained:
            if record.image not in model.found:
                found = None if model.has_learned(record) else model.predictor(record.image)
                if found is not None:
                    found.segmentations = None  # as models are compared by their boxes
                model.found[record.image] = found

    def refit(
        self, records: Sequence[Record], prompts: dict[str, str], renamed: Mapping[str, str]
    ) -> str:
        """Learn from the finished pictures, choose the best model, and return its name.

        `prompts` are the classes, with their words. `renamed` maps earlier names to today's.
        """
        self._records = {record.image: record for record in records}
        self._prompts, self._renamed = prompts, renamed
        for record in records:
            self.study(record)
        self._head = self._fitted(records)
        candidates = self._candidates()
        best = next((one for one in candidates if one.model is self._chosen), candidates[0])
        for other in candidates:
            if other is not best and (self._gain(other.held_out, best.held_out) or 0) > 0:
                best = other
        self._chosen = best.model if isinstance(best.model, _Trained) else None
        self._thresholds = self._own_thresholds(best.model)
        self._worth = Worth.fit(
            [(self._records[image], as_proposals(found)) for image, found in best.held_out.items()]
        )
        if self._chosen:
            return self._chosen.name
        return f"OWL-ViT, refitted to {len(records)}" if records else "OWL-ViT, by the names"

    def propose(self, image: Path) -> list[Shape]:
        """Return the proposals for a picture, the best first."""
        if self._chosen:
            found = self._in_our_classes(self._chosen.predictor(image))
        else:
            assert self._owl
            assert self._head
            found = self._head.detect(self._owl.features(image))
        found = as_proposals(found)
        scores = self._worth(found) if self._worth else chances_of(found, self._thresholds)
        found = replace(found, scores=scores).above(_LEAST_SHOWN)
        return shapes_of(found[np.argsort(-found.scores)])

    def standing(self) -> Standing | None:
        """Score the chosen model, and compare it with the best that had far fewer pictures."""
        candidates = self._candidates()
        best = next(one for one in candidates if one.model is (self._chosen or self._head))
        if not (scores := self._scores(best.held_out, list(best.held_out))):
            return None
        standing = Standing(scores.figures["AP"], *scores.interval, len(best.held_out))
        if not best.learned:
            return standing
        earlier = [one for one in candidates if one.learned and one.learned < 0.75 * best.learned]
        records = list(self._records.values())
        if (half := self._fitted(records[: len(records) // 2])) and self._owl:
            rest = [record.image for record in records[len(records) // 2 :]]
            found = {image: half.detect(self._owl.features(image)) for image in rest}
            earlier.append(_Candidate(half, len(records) // 2, found))
        gains = [(self._gain(best.held_out, one.held_out), one.learned) for one in earlier]
        known = [pair for pair in gains if pair[0] is not None]
        gain, pictures = min(known, default=(None, None))
        return replace(standing, gain=gain, earlier_pictures=pictures)

    def _fitted(self, records: Sequence[Record]) -> Head | None:
        prompts = {name: words for name, words in self._prompts.items() if words}
        return self._owl.fit(records, list(self._prompts), prompts=prompts) if self._owl else None

    def _candidates(self) -> list[_Candidate]:
        candidates = []
        if self._head:
            folds = self._head.held_out
            pictures = folds.review.pictures if folds and folds.review else []
            held_out = {one.record.image: one.found for one in pictures}
            candidates.append(_Candidate(self._head, len(self._records), held_out))
        for model in self._trained:
            pairs = ((image, model.found.get(image)) for image in self._records)
            held_out = {image: self._in_our_classes(one) for image, one in pairs if one is not None}
            candidates.append(_Candidate(model, model.learned, held_out))
        return candidates

    def _numbers(self, names: Sequence[str]) -> np.ndarray:
        """Return our number for each of a checkpoint's classes, or -1."""
        ours = {name: number for number, name in enumerate(self._prompts)}
        return np.array([ours.get(n, ours.get(self._renamed.get(n, n), -1)) for n in names], int)

    def _in_our_classes(self, found: Instances) -> Instances:
        return found.renumbered(self._numbers(found.classes), list(self._prompts))

    def _scores(self, found: _HeldOut, images: list[Path]) -> Scores | None:
        records = [self._records[image] for image in images]
        if sum((~record.ignore).any() for record in records) < LEAST_COMPARED:
            return None
        return score(Dataset(list(self._prompts), records), [found[image] for image in images])

    def _gain(self, one: _HeldOut, other: _HeldOut) -> float | None:
        """Return how far one model's AP is ahead, on the pictures that neither learned from."""
        images = [image for image in one if image in other]
        ahead, behind = self._scores(one, images), self._scores(other, images)
        return ahead.figures["AP"] - behind.figures["AP"] if ahead and behind else None

    def _own_thresholds(self, model: Head | _Trained) -> list[float]:
        """Return the model's threshold for each of our classes."""
        if isinstance(model, Head):
            return list(model.class_min_scores)
        numbers = self._numbers(model.predictor.classes).tolist()
        own = dict(zip(numbers, model.predictor.class_min_scores, strict=True))
        return [own.get(number, 0.5) for number in range(len(self._prompts))]
