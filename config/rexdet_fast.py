"""The quickest way to a good detector: a shorter, mostly frozen backbone, and a short run."""

from rexdet.config import based_on

config = based_on("rexdet_r18")
config.model.backbone.blocks = [2, 1, 1]
config.model.channels = 64
config.freeze = [*config.freeze, "backbone.layer2"]
config.image_size = 320
config.epochs = 6
config.min_updates = 300
config.eval_every = 6
config.optimizer.lr = 0.006
config.schedule.name = "rexWarmup"
config.schedule.rex_alpha = config.schedule.rex_beta = 0.5
