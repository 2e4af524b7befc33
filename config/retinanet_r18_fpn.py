"""RetinaNet on three stages of a ResNet-18, sized for a CPU."""

from rexdet.config import AnchorSettings, RetinaNetSettings, based_on

config = based_on("rexdet_r18")
config.model = RetinaNetSettings(
    backbone=config.model.backbone,
    channels=64,
    levels=4,
    head_depth=1,
    head_norm=True,
    anchors=AnchorSettings(scale=2.5),
)
config.freeze = [*config.freeze, "backbone.layer2"]
config.image_size = 320
config.epochs = 10
config.eval_every = 5
