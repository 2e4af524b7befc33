"""The callback that writes a run's checkpoints. It comes last, after all that it saves."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ...core.evaluation import Scores
from ...core.storage.checkpoint import BEST, LAST, PREVIOUS, Checkpoint, save_checkpoint
from ...core.training.hooks import BatchEndParam
from ...core.training.state import Snapshot


class Checkpointer:
    """Saves every `every` updates, at each epoch's end and when the run ends for any reason.

    `describe` makes a checkpoint of a snapshot and a threshold. `before_saving` puts the logs on
    the disk. `min_score` is the threshold of the checkpoint that is resumed.
    """

    def __init__(
        self,
        folder: Path,
        every: int,
        describe: Callable[[Snapshot, float | None], Checkpoint],
        before_saving: Sequence[Callable[[], None]] = (),
        min_score: float | None = None,
    ) -> None:
        self._folder = folder
        self._every = every
        self._describe = describe
        self._before_saving = before_saving
        self._min_score = min_score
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
        self._min_score = scores.min_score
        if module.state.best_epoch == param.epoch:
            self.best_scores = scores
            weights = {name: array.asnumpy() for name, array in module.inference_weights().items()}
            snapshot = Snapshot(replace(module.state), weights, {}, {}, {})
            save_checkpoint(self._folder / BEST, self._describe(snapshot, self._min_score))

    def epoch_end(self, param: BatchEndParam) -> None:
        self._save_last(param)

    def train_end(self, param: BatchEndParam) -> None:
        self._save_last(param)

    def _save_last(self, param: BatchEndParam) -> None:
        module = param.locals["self"]
        position = (module.state.iter, module.state.epoch)
        if position != self._saved:
            for action in self._before_saving:
                action()
            checkpoint = self._describe(module.snapshot(), self._min_score)
            save_checkpoint(self._folder / LAST, checkpoint, keep_old_as=self._folder / PREVIOUS)
            self._saved = position
