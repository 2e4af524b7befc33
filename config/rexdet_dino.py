"""The default recipe: RexDet on cached DINOv2 features, with a small network for the edges."""

from rexdet.config import Config, DinoSettings, RexDetSettings

weights = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
backbone = DinoSettings(channels=192, detail="mobilenet", detail_weights=weights)
config = Config(
    model=RexDetSettings(backbone=backbone, head_depth=4),
    freeze=["backbone.dino", "detail.conv_stem", "detail.bn1", "detail.blocks.0"],
    image_size=512,
    object_size=72,
    canvas_size=320,
    batch_size=8,
    epochs=30,
    min_updates=800,
    cache_mb=1536,
    optimizer={"lr": 0.007},
    schedule={"name": "rexWarmup", "rex_alpha": 0.5, "rex_beta": 0.5},
    augment={"views": 2, "warp": True, "mosaic": 0.5, "mosaic_until": 0.85},
)
config.canvas_holds, config.canvas_room = 0.9, 1.4
config.augment.dropout, config.augment.focus = 0.15, 0.5
