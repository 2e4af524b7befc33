"""Running a detector on a data set, and scoring what it finds."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from ..data import Dataset
from ..graph import Graph
from ..inference.engines import Context, GraphNetwork
from ..inference.features.cache import FeatureCache
from ..media.preprocessing import Preprocessing
from ..predictor import Predictor
from .coco import Scores, detections_to_score, most_objects, score_callable

logger = logging.getLogger(__name__)

Evaluate = Callable[..., Scores | None]  # as an `Evaluator` is called


class Evaluator:
    """`DetModule.fit`'s `eval_data`: a data set, and how a detector is run on it."""

    def __init__(
        self,
        dataset: Dataset,
        image_size: int,
        max_detections: int | None = None,
        *,
        tile: int | None = None,
    ) -> None:
        """`max_detections` is of a picture or a tile. By default it follows the densest one."""
        self.dataset, self.image_size, self.tile = dataset, image_size, tile
        self.max_detections = max_detections or detections_to_score(dataset.records, tile)
        self.cache: FeatureCache | None = None  # of the frozen features, where a run has one
        counts = [most_objects(record, tile) for record in dataset.records]
        if crowded := sum(count > self.max_detections for count in counts):
            logger.warning(
                "%d of the pictures to score have more boxes (up to %d) than max_detections (%d), "
                "so some of their objects must be missed",
                crowded,
                max(counts),
                self.max_detections,
            )

    def __call__(
        self,
        graph: Graph,
        weights: Mapping[str, Any],
        context: Context = None,
        cancelled: Callable[[], bool] = lambda: False,
    ) -> Scores | None:
        """Score a detector that is being trained, as `run` does."""
        network = GraphNetwork(
            graph=graph,
            weights=weights,
            preprocessing=Preprocessing(self.image_size, self.max_detections, tile=self.tile),
            context=context or "cpu",
            cache=self.cache,
        )
        return self.run(Predictor(network), cancelled)

    def run(
        self, predictor: Predictor, cancelled: Callable[[], bool] = lambda: False
    ) -> Scores | None:
        """Score the predictor, as `score_callable` does."""
        records, count = self.dataset.records, self.max_detections
        most = max((predictor.cap(one.width, one.height, count) for one in records), default=count)
        return score_callable(self.dataset, partial(predictor.best, count=count), most, cancelled)
