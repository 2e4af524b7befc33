"""Small blocks that all detectors use."""

from typing import Any

import mxnet as mx
from mxnet import gluon
from mxnet.gluon import nn

from ..detector import Tensor

# ImageNet's statistics, on the scale of 0 to 255.
MEAN = (123.675, 116.28, 103.53)
STD = (58.395, 57.12, 57.375)

# He initialisation, for convolutions that a ReLU follows.
HE = mx.init.Xavier(rnd_type="gaussian", factor_type="in", magnitude=2)


def normalise(F: Any, images: Tensor) -> Tensor:
    """Turn (B, H, W, 3) RGB from 0 to 255 into (B, 3, H, W) with zero mean and unit variance."""
    # Plane by plane, as picking or broadcasting along the last axis is several times slower.
    planes = F.cast(images, "float32").transpose((0, 3, 1, 2))
    each = (F.slice_axis(planes.reshape((0, 0, -1)), axis=1, begin=i, end=i + 1) for i in range(3))
    scaled = ((plane - mean) * (1 / std) for plane, mean, std in zip(each, MEAN, STD, strict=True))
    return F.reshape_like(F.concat(*scaled, dim=1), planes)


class ConvNormRelu(gluon.HybridBlock):
    def __init__(self, in_channels: int, channels: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = bare_conv(in_channels, channels, kernel, stride)
        self.norm = nn.BatchNorm(in_channels=channels)

    def hybrid_forward(self, F: Any, x: Tensor) -> Tensor:
        # Unlike F.relu, Activation runs in oneDNN and keeps its memory layout.
        return F.Activation(self.norm(self.conv(x)), "relu")


def bare_conv(in_channels: int, channels: int, kernel: int = 3, stride: int = 1) -> nn.Conv2D:
    """Return a convolution with no bias, for a norm to follow."""
    return conv(in_channels, channels, kernel, stride, bias=False)


def conv(
    in_channels: int, channels: int, kernel: int = 3, stride: int = 1, bias: bool = True
) -> nn.Conv2D:
    """Return a convolution that keeps the size, but for its stride."""
    return nn.Conv2D(
        channels,
        kernel,
        stride,
        kernel // 2,
        use_bias=bias,
        in_channels=in_channels,
        weight_initializer=HE,
    )


def stack(*blocks: gluon.HybridBlock) -> nn.HybridSequential:
    """Return a sequence of blocks, which also serves as a list whose parameters Gluon finds."""
    sequence = nn.HybridSequential()
    sequence.add(*blocks)
    return sequence
