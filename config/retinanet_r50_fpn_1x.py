"""RetinaNet at its paper's size, with the usual 12 epochs for COCO. It needs GPUs."""

from rexdet.config import BackboneSettings, Config, RetinaNetSettings

backbone = BackboneSettings(name="resnet50", weights="timm/resnet50.a1_in1k")
config = Config(
    model=RetinaNetSettings(backbone=backbone),
    freeze=["backbone.conv1", "backbone.layer1", ".bn", ".downsample.1"],
    norm="frozen",
    image_size=1333,
    batch_size=16,
    fill_last_batch=False,
    accumulate=8,
    mixed_precision=False,
    epochs=12,
    ema_decay=0,
    class_balance=0,
    optimizer={"name": "sgd", "lr": 0.01, "weight_decay": 1e-4, "clip_norm": 35},
    schedule={"name": "stepWarmup", "warmup_steps": 500, "step_epochs": [8, 11]},
    augment=dict.fromkeys(["scale", "shift", "hue", "saturation", "brightness", "mosaic"], 0),
)
