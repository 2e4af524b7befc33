"""The detector of a run, with the weights that it starts from, and its teacher."""

import logging
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import mxnet as mx

from ....config.settings.models import RexDetSettings
from ....config.settings.run import Config
from ....core.backend.devices import parse_devices
from ....core.data.reading.datasets import Collection, data_paths
from ....core.detection_module import DetModule
from ....core.errors import InputError, gist, some_of
from ....core.media.framing import Framing
from ....core.media.preprocessing import GRAPH_INPUT
from ....core.models import Detector
from ....core.models.backbones import Backbone
from ....core.models.detector import named_parameters
from ....core.models.parts.norms import freeze_statistics
from ....core.spectral import SpectralPenalty
from ....core.storage.checkpoint import Checkpoint
from ....core.storage.old_settings import implied_settings
from ....core.structures.keypoints import Skeleton
from ....core.training.weights import initialise, transfer
from ....utils.run_folder import flatten

logger = logging.getLogger(__name__)


def build_module(
    config: Config,
    classes: list[str],
    init: Checkpoint | None = None,
    load: bool = True,
    teacher: Checkpoint | None = None,
    skeletons: Sequence[Skeleton] = (),
) -> DetModule:
    """Build the detector. A resume needs no download: without `load`, `fit` sets the weights."""
    mx.random.seed(config.seed)  # some of GluonCV's networks draw their weights as they are built
    detector = config.model.build(len(classes))
    if "keypoints" in config.model.branches:
        detector.add_keypoints(skeletons)
    initialise(detector, config.seed)
    backbone = getattr(detector, "backbone", None)
    frozen = [name for name in config.freeze if backbone or not name.startswith("backbone.")]
    if load and init:
        _start_from(config, init, detector, classes)
    elif load and backbone and config.model.backbone.weights:
        config.model.backbone.load(backbone)
    elif load and frozen:
        logger.warning("no weights are loaded, so the layers that `freeze` names stay random")
    elif load and config.model.backbone.weights:
        logger.warning("this detector has no `backbone`, so it starts from random weights")
    if config.norm == "frozen":
        freeze_statistics(detector, lambda norm: True)
    teaching = _build_teacher(config, teacher, classes) if teacher else None
    module = DetModule(detector, parse_devices(config.devices), frozen, teacher=teaching)
    viewing = getattr(teaching or detector, "backbone", None)  # a batch has only one's features
    if config.augment.views and isinstance(viewing, Backbone) and viewing.has_frozen_part():
        # Warping blurs cached features, so a network must not take its edges from them.
        viewing.cached = viewing.takes_picture or not config.augment.warp
        if not viewing.cached:
            logger.info(
                "The %s takes its edges from its frozen features, so with augment.warp those are "
                "not cached, but computed in each update",
                "teacher" if teaching else "detector",
            )
    return module


def _build_teacher(config: Config, trained: Checkpoint, classes: list[str]) -> Detector:
    """Build the checkpoint's detector again, with its outputs in the order of `classes`."""
    if unknown := [name for name in classes if name not in trained.classes]:
        raise InputError(
            f"the teacher {config.teacher} has not learnt {some_of(map(repr, unknown), 20)}"
        )
    if settings := RexDetSettings.of_stored(trained.settings):
        detector = settings.build(len(classes))
        initialise(detector)
        if not transfer(detector, classes, trained.inference_weights(), trained.classes):
            return detector
    raise InputError(
        f"{config.teacher} cannot teach: a teacher is a RexDet on one of rexdet's own backbones, "
        "such as a run of rexdet_dino"
    )


def settings_to_start_from(config: Config, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return those settings of `init`, by dotted key, without which its weights would be lost."""
    if stored["model"].get("detector") != "RexDet" or not isinstance(config.model, RexDetSettings):
        return {}
    had = implied_settings(stored) | dict(flatten(stored))
    detail = getattr(config.model.backbone, "detail", None)
    bound = ("model.bins", "model.head_depth", *["model.mask_detail"] * bool(had["model.masks"]))
    if detail and had.get("model.backbone.detail", detail) != detail:
        # Which network finds the edges decides what is frozen, and how views may be augmented.
        bound += ("model.backbone.", "model.channels", "freeze", "augment.")
    return {key: value for key, value in had.items() if key.startswith(bound)}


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


def check_sizes(module: DetModule, data: Collection, image_size: int) -> None:
    graph, parameters = module.symbol, named_parameters(module.detector)
    shapes = {name: parameters[name].shape for name in graph.list_arguments() if name in parameters}
    sizes = {(r.width, r.height) for split in ("train", "val") for r in data.splits[split]}
    for width, height in {Framing.of(image_size).canvas(*size) for size in sizes}:
        try:
            graph.infer_shape(**shapes, **{GRAPH_INPUT: (1, height, width, 3)})
        except mx.MXNetError as error:
            raise InputError(
                f"at image_size={image_size} the detector cannot take pictures of "
                f"{width} x {height}: {gist(error)}"
            ) from None


def _start_from(
    config: Config, trained: Checkpoint, detector: Detector, classes: list[str]
) -> None:
    weights = trained.inference_weights()
    fresh = transfer(detector, classes, weights, trained.classes)
    names = named_parameters(detector)
    # A neck and a head can outnumber a short backbone, which would then start from random weights.
    backbone = {name for name in names if name.startswith("backbone.")}
    if len(fresh) > len(names) / 2 or (backbone and backbone <= set(fresh)):
        zoo = trained.settings["model"].get("zoo")
        raise InputError(
            f"--init {config.init} is another detector: {len(fresh)} of this one's {len(names)} "
            f"parameters are not in it, or have another shape ({some_of(fresh, 3)})"
            + (f". It is GluonCV's {zoo}; a wrapped family's own config takes it" if zoo else "")
            + (". Convert it with --model" if "converted" in trained.origin and not zoo else "")
        )
    logger.info("Starting from the weights of %s", config.init)
    if new := [name for name in classes if name not in trained.classes]:
        logger.info("Made anew: the outputs for the classes %s", some_of(map(repr, new), 20))
    if dropped := [name for name in trained.classes if name not in classes]:
        both = [
            *data_paths(trained.settings.get("data") or "OLD_DATA"),
            *data_paths(config.data or []),
        ]
        logger.warning(
            "the new detector will no longer find %s, which this data lacks. To add classes and "
            "keep the old ones, train on the old data too: %s",
            some_of(map(repr, dropped), 20),
            " ".join(f"--data {shlex.quote(str(path))}" for path in dict.fromkeys(both)),
        )
    if fresh:
        logger.info("Made anew: %s", some_of(fresh, 20))
    if unused := sorted(name for name in weights if name not in names):
        logger.info("Left out, as this detector has no place for them: %s", some_of(unused, 5))
