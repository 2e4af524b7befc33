"""Faster R-CNN on three stages of a ResNet-18, sized for a CPU."""

from rexdet.config import AnchorSettings, RCNNSettings, based_on

config = based_on("rexdet_r18")
config.model = RCNNSettings(
    backbone=config.model.backbone,
    channels=64,
    levels=4,
    anchors=AnchorSettings(scale=3, sizes=1),
    hidden=256,
    regions=128,
    proposals=200,
    proposal_candidates=1000,
    roi_samples=1,
)
config.freeze = [*config.freeze, "backbone.layer2"]
config.image_size = 320
config.epochs = 10
config.eval_every = 5
