"""The default recipe: RexDet on frozen DINOv2 features, which are computed only once."""

from rexdet.config import Config, DinoSettings, RexDetSettings

config = Config(
    model=RexDetSettings(backbone=DinoSettings(channels=192)),
    freeze=["backbone.dino", "backbone.detail"],
    image_size=512,
    object_size=72,
    canvas_size=320,
    canvas_holds=0.9,
    batch_size=8,
    epochs=30,
    min_updates=800,
    cache_mb=1536,
    optimizer={"lr": 0.007},
    schedule={"name": "rexWarmup", "rex_alpha": 0.5, "rex_beta": 0.5},
    augment={"views": 6, "mosaic": 0.5, "mosaic_until": 0.85, "dropout": 0.15, "focus": 0.5},
)
