"""A small detector, trained from nothing on generated shapes. It needs no data and no download."""

from rexdet.config import BackboneSettings, Config, RexDetSettings
from rexdet.core.data.shapes import demo_pictures

config = Config(
    data=demo_pictures(),
    model=RexDetSettings(backbone=BackboneSettings(name="tiny"), channels=32, candidates=300),
    image_size=128,
    batch_size=8,
    epochs=16,
    log_every=50,
)
