"""GluonCV's YOLOv3 on three stages of a ResNet-18."""

from rexdet.config import YOLOv3Settings, based_on

config = based_on("rexdet_r18")
config.model = YOLOv3Settings(backbone=config.model.backbone, channels=64)
config.model.anchor_scale = 0.77  # 320 / 416, as the paper's anchors are for 416 px
config.freeze = [*config.freeze, "backbone.layer2"]
config.image_size = 320
config.epochs = 10
config.eval_every = 5
