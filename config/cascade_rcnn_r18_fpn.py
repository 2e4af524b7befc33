"""Cascade R-CNN: Faster R-CNN whose boxes are refined twice more, to stricter overlaps."""

from rexdet.config import based_on

config = based_on("faster_rcnn_r18_fpn")
config.model.stages = 3
