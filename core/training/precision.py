"""Mixed precision on a CPU: the frozen stages in 8-bit integers, and convolutions in bfloat16.

Each is used only where the CPU has instructions for it. The weights, their updates, BatchNorm
and the inference graph stay in float32.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon
from mxnet.gluon import nn
from mxnet.ndarray import NDArray

from ..backend.arrays import from_host
from ..backend.devices import instructions
from ..errors import InputError
from ..graph.translation.networks import build_frozen_part
from ..inference.export.int8 import quantise
from ..media.preprocessing import GRAPH_INPUT
from ..models.backbones.base import Backbone
from ..models.detector import Detector, Tensor, as_graph, named_parameters
from ..models.parts.layers import normalise
from ..runtime.environment import instruction_cap
from ..runtime.sessions import open_session

_CALIBRATION_PICTURES = 16
_NARROWEST = 32  # channels; for a narrower convolution the casts cost more than they save

Pictures = Callable[[], Iterable[np.ndarray]]  # batches (B, H, W, 3), the same ones each time


@contextmanager
def mixed(detector: Detector, pictures: Pictures) -> Iterator[None]:
    """Train in mixed precision within this context. The first `pictures` give int8's ranges."""
    backbone = getattr(detector, "backbone", None)
    if isinstance(backbone, Backbone) and backbone.has_frozen_part() and not backbone.cached:
        backbone.encode = _FrozenPart(detector, pictures)
    layers = _wide_convolutions(detector) if _has_bfloat16() else []
    for layer in layers:
        layer.hybrid_forward = partial(_in_bfloat16, layer)
    detector.hybridize()  # which drops the graphs that are compiled already
    try:
        yield
    finally:
        for layer in layers:
            del layer.hybrid_forward
        detector.hybridize()
        if isinstance(backbone, Backbone):
            backbone.encode = None


class _FrozenPart:
    """Runs the frozen stages in onnxruntime, which fuses each convolution with what follows it."""

    def __init__(self, detector: Detector, pictures: Pictures) -> None:
        parameters = named_parameters(detector)
        features = detector.backbone.frozen_part(mx.sym, normalise(mx.sym, mx.sym.var(GRAPH_INPUT)))
        named = [mx.sym.identity(x, name=f"features{n}") for n, x in enumerate(features)]
        graph = as_graph(mx.sym.Group(named), parameters)
        weights = {name: p.list_data()[0].asnumpy() for name, p in parameters.items()}
        try:
            model = build_frozen_part(graph, weights)
        except InputError as error:
            raise InputError(
                f"mixed_precision runs the backbone's frozen part in onnxruntime, but {error}. "
                "Set mixed_precision=false"
            ) from None
        if not instructions().isdisjoint({"avx512_vnni", "avx_vnni"}):
            model = quantise(model, _feeds(pictures()), frozen_part=True)
        self._session = open_session(model.SerializeToString())

    def __call__(self, images: NDArray) -> list[NDArray]:
        features = self._session.run(None, {GRAPH_INPUT: images.asnumpy().astype(np.float32)})
        return [from_host(x, images.context) for x in features]


def _feeds(batches: Iterable[np.ndarray]) -> Iterator[dict[str, np.ndarray]]:
    count = 0
    for images in batches:
        for image in images[: _CALIBRATION_PICTURES - count]:
            yield {GRAPH_INPUT: image[None].astype(np.float32)}
        if (count := count + len(images)) >= _CALIBRATION_PICTURES:
            return


def _has_bfloat16() -> bool:
    """Return whether the CPU has bfloat16, and oneDNN has not been capped below it."""
    return "avx512_bf16" in instructions() and instruction_cap().endswith(("ALL", "BF16", "AMX"))


def _wide_convolutions(detector: Detector) -> list[nn.Conv2D]:
    """Return the wide trained convolutions that a norm follows, so that no output is rounded."""
    blocks: dict[int, gluon.Block] = {}
    detector.apply(lambda block: blocks.setdefault(id(block), block))
    return [
        layer
        for layer in blocks.values()
        if type(layer) is nn.Conv2D
        and layer.bias is None
        and layer.weight.grad_req != "null"
        and min(layer.weight.shape[:2]) >= _NARROWEST
    ]


def _in_bfloat16(layer: nn.Conv2D, F: Any, x: Tensor, weight: Tensor) -> Tensor:
    if not autograd.is_training():  # as when the inference graph is traced
        return nn.Conv2D.hybrid_forward(layer, F, x, weight)
    x, weight = (F.amp_cast(one, dtype="bfloat16") for one in (x, weight))
    return F.amp_cast(nn.Conv2D.hybrid_forward(layer, F, x, weight), dtype="float32")
