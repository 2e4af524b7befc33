"""GluonCV's CenterNet on three stages of a ResNet-18."""

from rexdet.config import CenterNetSettings, based_on

config = based_on("rexdet_r18")
config.model = CenterNetSettings(backbone=config.model.backbone, channels=32)
config.model.backbone.finest_stride = 4
config.freeze = [*config.freeze, "backbone.layer2"]
config.image_size = 320
config.epochs = 10
config.eval_every = 5
