"""The callback that writes a run's checkpoints. It comes last, after all that it saves."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ...core.detection_module import DetModule
from ...core.evaluation import Scores
from ...core.storage.checkpoint import BEST, LAST, PREVIOUS, Checkpoint, save_checkpoint
from ...core.storage.state import Snapshot
from ...core.training.protocols import BatchEndParam
from .loggers import Logger

_LARGE = 64 * 2**20  # bytes; saving that much can take longer than a small data set's epoch
_Thresholds = tuple[float | None, list[float | None] | None]  # the common one, and each class's


class Checkpointer:
    """Saves every `every` updates, at each epoch's end and when the run ends for any reason.

    `describe` makes a checkpoint of a snapshot and a threshold. `loggers` are synced before each
    save. `min_score` and `class_min_scores` are those of the checkpoint that is resumed.
    """

    def __init__(
        self,
        folder: Path,
        every: int,
        describe: Callable[[Snapshot, float | None], Checkpoint],
        loggers: Sequence[Logger] = (),
        min_score: float | None = None,
        class_min_scores: list[float | None] | None = None,
    ) -> None:
        self._folder = folder
        self._every = every
        self._describe = describe
        self.loggers = loggers
        self._thresholds = min_score, class_min_scores
        self._is_large = False
        self.best_scores: Scores | None = None  # those of the best checkpoint, if it wrote that
        self._saved = (0, 0)  # the update and epoch at which the last checkpoint goes on

    @property
    def saved_updates(self) -> int:
        return self._saved[0]

    def train_begin(self, param: BatchEndParam) -> None:
        self._saved = (param.iter + 1, param.epoch)

    def __call__(self, param: BatchEndParam) -> None:
        if (param.iter + 1) % self._every == 0:
            self._save_last(param)

    def eval_end(self, param: BatchEndParam) -> None:
        module, scores = param.locals["self"], param.locals["scores"]
        self._thresholds = _thresholds_of(scores)
        if module.state.best_epoch == param.epoch:
            self.save_best(module, scores)

    def save_best(self, module: DetModule, scores: Scores) -> None:
        self.best_scores = scores
        weights = {name: array.asnumpy() for name, array in module.inference_weights().items()}
        snapshot = Snapshot(replace(module.state), weights)
        save_checkpoint(self._folder / BEST, self._checkpoint(snapshot, _thresholds_of(scores)))

    def epoch_end(self, param: BatchEndParam) -> None:
        soon = param.iter + 1 - self.saved_updates < self._every / 2
        if not (self._is_large and soon) or param.locals["scores"]:
            self._save_last(param)

    def train_end(self, param: BatchEndParam) -> None:
        self._save_last(param)

    def _save_last(self, param: BatchEndParam) -> None:
        module = param.locals["self"]
        position = (module.state.iter, module.state.epoch)
        if position != self._saved:
            for one in self.loggers:
                one.sync()
            checkpoint = self._checkpoint(module.snapshot(), self._thresholds)
            save_checkpoint(self._folder / LAST, checkpoint, keep_old_as=self._folder / PREVIOUS)
            self._saved = position
            self._is_large = (self._folder / LAST).stat().st_size > _LARGE

    def _checkpoint(self, snapshot: Snapshot, thresholds: _Thresholds) -> Checkpoint:
        return replace(self._describe(snapshot, thresholds[0]), class_min_scores=thresholds[1])


def _thresholds_of(scores: Scores) -> _Thresholds:
    return scores.min_score, scores.review.class_thresholds() if scores.review else None
