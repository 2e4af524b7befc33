"""The detector of a run, with the weights that it starts from."""

import logging
from pathlib import Path

from ...core.checkpoint import open_checkpoint
from ...core.detection_module import DetModule
from ...core.devices import parse_devices
from ...core.errors import InputError, some_of
from ...core.models import Detector
from ...core.models.detector import named_parameters
from ...core.models.layers import freeze_statistics
from ...core.spectral import SpectralPenalty
from ...core.weights import initialise, load_pretrained, transfer
from .settings import Config

logger = logging.getLogger(__name__)


def build_module(config: Config, classes: list[str], resuming: bool) -> DetModule:
    """A resumed run's weights are left to `fit`, so it needs no download."""
    detector = config.model.build(len(classes))
    initialise(detector, config.seed)
    if config.init and not resuming:
        _start_from(config.init, detector, classes)
    elif config.model.backbone.weights and not resuming:
        load_pretrained(detector.backbone, config.model.backbone.weights)
    elif config.freeze and not resuming:
        logger.warning("no weights are loaded, so the layers that `freeze` names stay random")
    if config.norm == "frozen":
        freeze_statistics(detector, lambda layer: True)
    return DetModule(detector, parse_devices(config.devices), fixed_param=config.freeze)


def build_penalty(config: Config, detector: Detector) -> SpectralPenalty | None:
    if not config.spectral.enabled:
        return None
    try:
        penalty = SpectralPenalty(detector, **config.spectral.model_dump(exclude={"enabled"}))
    except InputError as error:
        raise InputError(f"spectral.{error}") from None
    weights, share = penalty.coverage()
    if not weights:
        raise InputError("the spectral penalty covers no trainable weight: see spectral.*")
    if not share:
        raise InputError(
            f"the spectral penalty would do nothing: at spectral.tau={config.spectral.tau:g} all "
            f"coefficients of its {weights} weights are low. Lower spectral.tau"
        )
    logger.info("Spectral penalty: %d weights, %.2f%% of their coefficients", weights, 100 * share)
    return penalty


def _start_from(init: Path, detector: Detector, classes: list[str]) -> None:
    trained = open_checkpoint(init)
    fresh = transfer(detector, classes, trained.inference_weights(), trained.classes)
    names = named_parameters(detector)
    if len(fresh) > len(names) / 2:
        raise InputError(
            f"--init {init} is another detector: {len(fresh)} of this one's {len(names)} "
            f"parameters are not in it, or have another shape ({some_of(fresh, 3)})"
        )
    logger.info("Starting from the weights of %s", init)
    if new := [name for name in classes if name not in trained.classes]:
        logger.info("Made anew: the outputs for the classes %s", some_of(map(repr, new), 20))
    if dropped := [name for name in trained.classes if name not in classes]:
        logger.info("Dropped: the outputs for the classes %s", some_of(map(repr, dropped), 20))
    if fresh:
        logger.info("Made anew: %s", some_of(fresh, 20))
