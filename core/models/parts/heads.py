"""Parts of the heads that run on every cell of every level."""

import math
from typing import Any

import mxnet as mx
from mxnet import gluon
from mxnet.gluon import nn

from ..detector import Tensor
from .layers import bare_conv, conv, stack

PRIOR_LOGIT = math.log(0.01 / 0.99)  # so that the background does not swamp the first updates


class Tower(gluon.HybridBlock):
    """Convolutions that the levels share. With `norm`, each level has its own BatchNorm."""

    def __init__(self, channels: int, depth: int, levels: int, norm: bool) -> None:
        super().__init__()
        self.convs = stack(
            *((bare_conv if norm else conv)(channels, channels) for _ in range(depth))
        )
        self.norms = stack(
            *(
                stack(*(nn.BatchNorm(in_channels=channels) for _ in range(depth * norm)))
                for _ in range(levels)
            )
        )

    def hybrid_forward(self, F: Any, levels: list[Tensor]) -> list[Tensor]:
        results = []
        for x, norms in zip(levels, self.norms, strict=True):
            for number, layer in enumerate(self.convs):
                x = F.Activation(norms[number](layer(x)) if len(norms) else layer(x), "relu")
            results.append(x)
        return results


def output_conv(in_channels: int, channels: int, kernel: int = 3, bias: float = 0.0) -> nn.Conv2D:
    """Return a head's last layer, which starts near `bias` everywhere."""
    return nn.Conv2D(
        channels,
        kernel,
        padding=kernel // 2,
        in_channels=in_channels,
        weight_initializer=mx.init.Normal(0.01),
        bias_initializer=mx.init.Constant(bias),
    )


def per_anchor(F: Any, layer: gluon.HybridBlock, levels: list[Tensor], width: int) -> Tensor:
    """Run `layer` on each level, and return (B, A, width): by level, row and place in the cell."""
    rows = (layer(x).transpose((0, 2, 3, 1)).reshape((0, -1, width)) for x in levels)
    return F.concat(*rows, dim=1)
