"""GluonCV's SSD on three stages of a ResNet-18."""

from rexdet.config import SSDSettings, based_on

config = based_on("rexdet_r18")
config.model = SSDSettings(backbone=config.model.backbone, channels=64, levels=4, anchor_scale=2.5)
config.freeze = [*config.freeze, "backbone.layer2"]
config.image_size = 320
config.epochs = 10
config.eval_every = 5
