"""The run in this folder: a mask detector whose first layer is frozen, and is cached."""

from mxnet.gluon import nn

from rexdet.config import BackboneSettings, Config, RexDetSettings
from rexdet.core.models.backbones import Backbone


class PartlyFrozen(Backbone):
    channels, strides = (16,), (8,)

    def __init__(self):
        super().__init__()
        self.first, self.body = nn.Conv2D(8, 3, 2, 1, in_channels=3), nn.HybridSequential()
        for stride in (2, 2, 1):
            self.body.add(nn.Conv2D(16, 3, stride, 1), nn.BatchNorm(), nn.Activation("relu"))

    def has_frozen_part(self):
        return True

    def frozen_part(self, F, x):
        return [self.first(x)]

    def trained_part(self, F, features):
        return [self.body(features[0])]


class PartlyFrozenSettings(BackboneSettings):
    def build(self):
        return PartlyFrozen()


config = Config(
    model=RexDetSettings(
        backbone=PartlyFrozenSettings(), channels=16, head_depth=1, candidates=30, masks=True
    ),
    freeze=["backbone.first"],
    image_size=64,
    epochs=150,
    eval_every=50,
    batch_size=4,
    loader_workers=0,
    tensorboard=False,
    optimizer={"name": "muon", "lr": 0.01},
    augment={"views": 2, "mosaic": 0, "scale": 0},
)
