"""The default detector: RexDet on a pretrained ResNet-18."""

from rexdet.config import BackboneSettings, Config, RexDetSettings

config = Config(
    model=RexDetSettings(
        backbone=BackboneSettings(
            name="resnet18", weights="timm/resnet18.a1_in1k", blocks=[2, 2, 2, 1]
        ),
    ),
    freeze=["backbone.conv1", "backbone.bn1", "backbone.layer1", "backbone.layer2"],
)
config.optimizer.lr = 0.004
config.optimizer.backbone_lr_factor = 0.25
