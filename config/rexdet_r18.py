"""RexDet on the first three stages of a pretrained ResNet-18, which is quick to predict."""

from rexdet.config import BackboneSettings, Config, RexDetSettings

backbone = BackboneSettings(name="resnet18", weights="timm/resnet18.a1_in1k", blocks=[2, 2, 2])
config = Config(
    model=RexDetSettings(backbone=backbone, channels=96),
    freeze=["backbone.conv1", "backbone.bn1", "backbone.layer1"],
    image_size=416,
    batch_size=4,
    epochs=16,
    min_updates=600,
)
config.optimizer.backbone_lr_factor = 0.5
