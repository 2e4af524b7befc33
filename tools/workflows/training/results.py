"""The end of a run: its score, and its predictions on a few pictures."""

import logging
from pathlib import Path

from ....core.data import Dataset
from ....core.data.images import read_image
from ....core.drawing import draw_thumbnail, save_picture
from ....core.predictor import Predictor
from ....core.storage.checkpoint import BEST, open_checkpoint
from ....core.training.state import TrainState
from ....utils.run_folder import PREDICTIONS

logger = logging.getLogger(__name__)

_PICTURES = 8


def show_results(folder: Path, state: TrainState, dataset: Dataset) -> None:
    if state.best_score is not None:
        logger.info(
            "Best validation AP: %.4f, after epoch %d, in %s",
            *(state.best_score, state.best_epoch, folder / BEST),
        )
    checkpoint = open_checkpoint(folder)
    predictor = Predictor.of(checkpoint)
    for record in dataset.records[:: max(1, len(dataset) // _PICTURES)][:_PICTURES]:
        image = read_image(record.image)
        found = predictor(image).above(checkpoint.suggested_min_score)
        drawn = draw_thumbnail(image, found)
        save_picture(drawn, folder / PREDICTIONS / f"{record.image.stem}.jpg")
    logger.info("Drawn predictions are in %s", folder / PREDICTIONS)
