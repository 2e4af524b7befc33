"""Faster R-CNN at the FPN paper's size, with the usual 12 epochs for COCO. It needs GPUs."""

from rexdet.config import RCNNSettings, based_on

config = based_on("retinanet_r50_fpn_1x")
config.model = RCNNSettings(backbone=config.model.backbone)
config.model.backbone.finest_stride = 4
config.optimizer.lr = 0.02
