"""RexDet's network in stock PyTorch. Prints its size and its update's seconds in each layout.

It has AdamW, clipping and a weight average, as rexdet's update does, but a trivial loss in place
of assignment and the real ones, which favours it.
"""

import json
import statistics
import sys
import timeit

import torch
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn
from torchvision.models import resnet18
from torchvision.ops import Conv2dNormActivation as Unit

config = json.loads(sys.argv[1])
WIDTH, DEPTH = config["model"]["channels"], config["model"]["head_depth"]
BINS = config["model"]["bins"] or 1
BLOCKS = config["model"]["backbone"]["blocks"] or [2, 2, 2, 2]


class Twin(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        body = self.backbone = resnet18()
        stages = [body.layer1, body.layer2, body.layer3, body.layer4]
        for stage, count in zip(stages, [*BLOCKS, 0], strict=False):
            del stage[count:]
        del body.fc
        widths = [128, 256, 512][: len(BLOCKS) - 1]
        self.lateral = nn.ModuleList(Unit(width, WIDTH, 1) for width in widths)
        self.coarser = nn.ModuleList(Unit(WIDTH, WIDTH, stride=2) for _ in range(len(widths), 3))
        self.blend = nn.ModuleList(Unit(WIDTH, WIDTH) for _ in range(3))
        self.convs = nn.ModuleList(
            nn.Conv2d(WIDTH, WIDTH, 3, 1, 1, bias=False) for _ in range(DEPTH)
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(WIDTH) for _ in range(3 * DEPTH))
        self.scores, self.boxes = nn.Conv2d(WIDTH, 3, 1), nn.Conv2d(WIDTH, 4 * BINS, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        body = self.backbone
        maps = [body.layer2(body.layer1(body.maxpool(body.relu(body.bn1(body.conv1(x))))))]
        for stage in (body.layer3, body.layer4):
            maps.append(stage(maps[-1]))
        levels = [lateral(x) for lateral, x in zip(self.lateral, maps, strict=False)]
        levels += [halve(levels[-1]) for halve in self.coarser]
        loss, above = torch.zeros(()), 0
        for level in (2, 1, 0):
            x = self.blend[level](levels[level] + above)
            above = nn.functional.interpolate(x, scale_factor=2) if level else 0
            for layer, conv in enumerate(self.convs):
                x = self.norms[level * DEPTH + layer](conv(x)).relu_()
            loss = loss + self.scores(x).square().mean() + self.boxes(x).square().mean()
        return loss


def measure(layout: torch.memory_format) -> tuple[int, float]:
    model = Twin().to(memory_format=layout)
    for name in config["freeze"]:
        model.get_submodule(name).eval().requires_grad_(False)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, 1e-4)
    average, blend = [p.detach().clone() for p in trained], get_ema_multi_avg_fn()
    size = config["image_size"]
    images = torch.randn(config["batch_size"], 3, -(-size * 3 // 128) * 32, size)
    images = images.contiguous(memory_format=layout)

    def update() -> None:
        optimizer.zero_grad()
        model(images).backward()
        nn.utils.clip_grad_norm_(trained, 10)
        optimizer.step()
        blend(average, trained, 0)

    seconds = statistics.median(timeit.repeat(update, number=1, repeat=15)[3:])
    return sum(parameter.numel() for parameter in trained), seconds


print(json.dumps([measure(layout) for layout in (torch.contiguous_format, torch.channels_last)]))
