"""A run's cache of frozen features: opening it, and filling it before the first update."""

import logging
from contextlib import closing

from ....config import Config
from ....core.backend.symbols import encoder_digest
from ....core.data.loading.views import View, ViewMaker
from ....core.detection_module import DetModule
from ....core.distributed.workers import Workers
from ....core.files import cache_folder
from ....core.inference.features.cache import FeatureCache
from ....core.inference.features.encoder import Encoder
from ....core.limits import MB
from ....core.models.detector import named_parameters, trace
from ....core.runtime.job import local_share
from ....core.storage.checkpoint import Checkpoint
from ....core.training.weights import set_weights
from ....utils.display.bar import Bar

logger = logging.getLogger(__name__)

_LINES = 5  # that tell how far it has come


def open_cache(
    config: Config, module: DetModule, resumed: Checkpoint | None, workers: Workers
) -> FeatureCache | None:
    """Open the cache, or return None if no frozen part, the teacher's or its own, sees views."""
    if not (halves := (trace(module.teacher) if module.teacher else module.graph).split_features()):
        return None
    if resumed:  # `fit` restores the weights too, but the features are needed before that
        set_weights(module.detector, resumed.snapshot.model, "the checkpoint's weights")
    parameters = named_parameters(module.teacher or module.detector)
    weights = {name: parameter.list_data()[0] for name, parameter in parameters.items()}
    workers.copy_leader(list(weights.values()))
    memory = config.cache_mb * MB // local_share()[1]
    disk = round(config.disk_cache_gb * 1024 * MB)
    encoder = Encoder(halves.frozen, weights)
    return FeatureCache(encoder, cache_folder() / "features", memory, disk, encoder_digest(encoder))


def fill(cache: FeatureCache, maker: ViewMaker, views: list[View]) -> None:
    """Compute this worker's share of `views`. It finds the others' on the machine's disk."""
    index, count = local_share()
    missing = [view for view in views if view.index % count == index]
    if not missing:
        return
    logger.info("Computing the frozen features of %d views of the pictures, once", len(missing))
    with closing(Bar()) as bar:
        for done, view in enumerate(missing, 1):
            if cache.is_full:
                return
            maker.maps(view)
            bar.show("features", done, len(missing))
            if done * _LINES // len(missing) > (done - 1) * _LINES // len(missing):
                logger.info("Features: %d of %d", done, len(missing))
