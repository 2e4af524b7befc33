"""torchvision's FCOS on rexdet's pretrained ResNet-18, for race.py.

Three epochs of AdamW at batch 4, with warm-up, cosine decay and flips. As in torchvision's own
FCOS, the stem and the first stage are frozen.
"""

import json
import math
import random
import sys
import time
from pathlib import Path

import torch
from safetensors.torch import load_file
from torchvision import io, ops
from torchvision.models import resnet18
from torchvision.models.detection import FCOS
from torchvision.models.detection.backbone_utils import _resnet_fpn_extractor
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

EPOCHS, BATCH, RATE = 3, 4, 5e-4
command, data, size, path = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4])
torch.manual_seed(0)
random.seed(0)
body = resnet18(norm_layer=ops.FrozenBatchNorm2d)
if command == "train":
    body.load_state_dict(load_file(sys.argv[5]))
backbone = _resnet_fpn_extractor(body, 3, [2, 3, 4], LastLevelP6P7(256, 256))
classes = len(json.loads((data / "data.yaml").read_text())["names"])
model = FCOS(backbone, classes, min_size=size, max_size=size, score_thresh=0.05)


def read(picture: Path) -> torch.Tensor:
    return io.decode_image(str(picture), "RGB", apply_exif_orientation=True) / 255


def sample(picture: Path) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    image, text = read(picture), (data / "labels/train" / f"{picture.stem}.txt").read_text()
    rows = torch.tensor([float(value) for value in text.split()]).reshape(-1, 5)
    if random.random() < 0.5:
        image, rows[:, 1] = image.flip(2), 1 - rows[:, 1]
    boxes = ops.box_convert(rows[:, 1:], "cxcywh", "xyxy") * torch.tensor(image.shape[:0:-1] * 2)
    return image, {"boxes": boxes, "labels": rows[:, 0].long()}


def train() -> list[str]:
    pictures = sorted((data / "images/train").iterdir())
    total = EPOCHS * math.ceil(len(pictures) / BATCH)
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], RATE)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda n: min(10 * (n + 1) / total, (1 + math.cos(math.pi * n / total)) / 2)
    )
    path.mkdir()
    for epoch in range(EPOCHS):
        random.shuffle(pictures)
        for first in range(0, len(pictures), BATCH):
            images, targets = zip(*map(sample, pictures[first : first + BATCH]), strict=True)
            optimizer.zero_grad()
            sum(model(list(images), list(targets)).values()).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
            optimizer.step()
            schedule.step()
        torch.save(model.state_dict(), path / f"{epoch}.pt")
    return [str(path / f"{epoch}.pt") for epoch in range(EPOCHS)]


@torch.inference_mode()
def predict() -> list[object]:
    model.load_state_dict(torch.load(path))
    model.eval()
    pictures = sorted((data / "images/val").iterdir())
    model([read(pictures[0])])
    began = time.perf_counter()
    results = [model([read(picture)])[0] for picture in pictures]
    speed = len(pictures) / (time.perf_counter() - began)
    rows = [torch.column_stack([r["boxes"], r["scores"], r["labels"]]).tolist() for r in results]
    return [rows, speed]


print(json.dumps(train() if command == "train" else predict()))
