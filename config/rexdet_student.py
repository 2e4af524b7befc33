"""A small convolutional detector, which `rexdet_dino` teaches. With no teacher, it trains one."""

from rexdet.config import BackboneSettings, RexDetSettings, based_on

weights = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
backbone = BackboneSettings(name="mobilenet", weights=weights)

config = based_on("rexdet_dino")  # whose size and views it shares, and with them the cache
config.teacher_recipe = "rexdet_dino"
config.model = RexDetSettings(backbone=backbone, channels=96)
config.freeze = ["backbone.conv_stem", "backbone.bn1", "backbone.blocks.0"]
config.epochs = 45
config.min_updates = 1200
config.optimizer.backbone_lr_factor = 0.5
config.augment.dropout = 0
