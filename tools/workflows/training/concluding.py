"""The end of a run: its scores, some drawn predictions and its report."""

import logging
from pathlib import Path

from ....core.backend.devices import device_names
from ....core.data.reading.locating import FIRST_EDITION
from ....core.errors import InputError
from ....core.evaluation import Evaluator, Scores
from ....core.inference.engines import GraphNetwork
from ....core.predictor import Predictor
from ....core.storage.checkpoint import BEST, open_checkpoint
from ....core.structures.kinds import kinds_in
from ....utils.callback.checkpoints import Checkpointer
from ....utils.scoring import score_split
from .results import Run, finish_run
from .setup import Setup

logger = logging.getLogger(__name__)


def conclude(setup: Setup, folder: Path, evaluator: Evaluator | None, saving: Checkpointer) -> Run:
    state, device = setup.module.state, device_names(setup.module.contexts[:1])
    if not state.iter:
        return Run(folder, {}, [])
    if evaluator and state.best_score is None:
        _score_stopped_run(setup, evaluator, saving)
    checkpoint = open_checkpoint(folder)
    predictor = Predictor(GraphNetwork.of(checkpoint, device, setup.cache))
    if not evaluator:
        best = None
    elif setup.reading.edition == FIRST_EDITION:
        best = _score_unseen(setup, predictor)
    else:  # an earlier process may have written the best checkpoint
        best = saving.best_scores or evaluator.run(predictor)
    if best:
        reached = checkpoint.snapshot.state
        logger.info(
            "Best validation %sAP: %.4f, in epoch %d of %d, in %s",
            next((f"{kind.word} " for kind in kinds_in(best.kinds)), ""),
            best.headline,
            reached.epoch + (reached.nbatch > 0),
            setup.config.epochs,
            folder / BEST,
        )
    return finish_run(folder, predictor, best, setup.data, device, is_cached=bool(setup.cache))


def _score_unseen(setup: Setup, predictor: Predictor) -> Scores | None:
    """Score as `evaluate` does, for a run whose hold-out let copies of training pictures in."""
    try:
        return score_split(predictor, setup.data, "val", images=setup.config.images)
    except InputError as error:
        logger.warning("the run has no fair score, and those in its log flatter it: %s", error)
        return None


def _score_stopped_run(setup: Setup, evaluator: Evaluator, saving: Checkpointer) -> None:
    """Score a run that ended before its first evaluation, or whose best weights are lost.

    The loop's state does not learn of this score, so a resume still equals an unbroken run.
    """
    module = setup.module
    scores = evaluator(module.graph, module.inference_weights(), module.contexts[0])
    assert scores
    saving.save_best(module, scores)
    for one in saving.loggers:
        one.write(module.state.iter - 1, module.state.epoch, scores.scalars())
        one.sync()
