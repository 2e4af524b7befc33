"""Mask R-CNN: Faster R-CNN with a mask head, sized for a CPU."""

from rexdet.config import based_on

config = based_on("faster_rcnn_r18_fpn")
config.model.masks = True
config.model.mask_samples = 8
