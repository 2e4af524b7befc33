"""The quickest way to a good detector: a small head on three frozen stages of ResNet-18."""

from rexdet.config import based_on

config = based_on("rexdet_r18")
config.model.backbone.blocks = [2, 2, 2]
config.freeze = ["backbone"]
config.image_size = 320
config.epochs = 9
config.eval_every = 9
config.optimizer.lr = 0.006
