"""FCOS on three stages of a ResNet-18, sized for a CPU."""

from rexdet.config import FCOSSettings, based_on

config = based_on("rexdet_r18")
config.model = FCOSSettings(
    backbone=config.model.backbone,
    channels=64,
    levels=4,
    head_depth=1,
    reach=4,
)
config.freeze = [*config.freeze, "backbone.layer2"]
config.image_size = 320
config.epochs = 10
config.eval_every = 5
