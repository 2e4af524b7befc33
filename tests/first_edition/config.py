"""The run in this folder. All that decides its result is spelt out, as defaults may change."""

from rexdet.config import BackboneSettings, Config, RexDetSettings

backbone = BackboneSettings(name="tiny", width=2)
config = Config(
    model=RexDetSettings(
        backbone=backbone, channels=4, head_depth=1, candidates=10, bins=4, voting=True
    ),
    image_size=64,
    epochs=1,
    fill_last_batch=True,
    batch_size=2,
    ema_decay=0.9,
    class_balance=0.5,
    loader_workers=0,
    tensorboard=False,
    early_stopping=9,
    optimizer={
        "name": "muon",
        "lr": 0.01,
        "weight_decay": 0.02,
        "momentum": 0.9,
        "beta2": 0.99,
        "clip_norm": 10,
    },
    schedule={"name": "cosineWarmup", "warmup_steps": 2},
    augment={
        "flip": 0.5,
        "scale": 0.3,
        "shift": 0.1,
        "hue": 0.015,
        "saturation": 0.4,
        "brightness": 0.3,
        "mosaic": 0.5,
        "mosaic_until": 0.8,
    },
)
