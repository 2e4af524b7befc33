"""Translations of the operators that compute: layers, and arithmetic element by element."""

from functools import partial
from typing import Any

import numpy as np
from onnx import helper

from .builder import Builder
from .translating import TRANSLATIONS, Node, Unsupported, translates

_UNARY = {
    "exp": "Exp",
    "sin": "Sin",
    "cos": "Cos",
    "log": "Log",
    "sqrt": "Sqrt",
    "floor": "Floor",
    "ceil": "Ceil",
    "abs": "Abs",
    "sigmoid": "Sigmoid",
    "relu": "Relu",
    "tanh": "Tanh",
    "softrelu": "Softplus",
    "negative": "Neg",
}
_BINARY = {
    "add": "Add",
    "plus": "Add",
    "sub": "Sub",
    "minus": "Sub",
    "mul": "Mul",
    "div": "Div",
    "mod": "Mod",
    "power": "Pow",
    "maximum": "Max",
    "minimum": "Min",
}
_COMPARISONS = {
    "equal": "Equal",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "lesser": "Less",
    "lesser_equal": "LessOrEqual",
}
_FEW_COLUMNS = 8
_REDUCTIONS = {"min": "ReduceMin", "max": "ReduceMax", "prod": "ReduceProd", "mean": "ReduceMean"}


def onnx_type(kind: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(kind))


def _unary(operator: str, g: Builder, node: Node) -> Any:
    return g.node(operator, node.x)


def _binary(operator: str, reverse: bool, g: Builder, node: Node) -> Any:
    """Combine two inputs, or one and its scalar. MXNet's comparisons give numbers."""
    kind = node.types[0]
    pair = [*node.inputs, np.array(float(node.get("scalar", 0)), kind)][:2]
    more = {"fmod": 1} if operator == "Mod" and np.dtype(kind).kind == "f" else {}
    result = g.node(operator, *(pair[::-1] if reverse else pair), **more)
    return g.Cast(result, to=onnx_type(kind)) if operator in _COMPARISONS.values() else result


def _reduce(operator: str, g: Builder, node: Node) -> Any:
    node.only(exclude=False)
    axes = node.numbers("axis", tuple(range(node.rank)))
    return g.node(operator, node.x, axes=axes, keepdims=int(node.get("keepdims", False)))


TRANSLATIONS.update({name: partial(_unary, op) for name, op in _UNARY.items()})
TRANSLATIONS.update({name: partial(_reduce, op) for name, op in _REDUCTIONS.items()})
TRANSLATIONS.update(
    {
        form.format(name): partial(_binary, op, form.startswith("_r"))
        for name, op in (_BINARY | _COMPARISONS).items()
        for form in ("elemwise_{}", "broadcast_{}", "_{}", "_{}_scalar", "_r{}_scalar")
    }
)


@translates("BlockGrad", "_copy", "Dropout", "amp_multicast")
def _unchanged(g: Builder, node: Node) -> Any:
    return node.inputs


@translates("Cast")
def _cast(g: Builder, node: Node) -> Any:
    return g.Cast(node.x, to=onnx_type(node.get("dtype")))


@translates("square")
def _square(g: Builder, node: Node) -> Any:
    return g.Mul(node.x, node.x)


@translates("sum")
def _sum(g: Builder, node: Node) -> Any:
    """Unlike the other reductions, ONNX's takes its axes as an input."""
    node.only(exclude=False)
    axes = node.numbers("axis", tuple(range(node.rank)))
    return g.ReduceSum(node.x, axes, keepdims=int(node.get("keepdims", False)))


@translates("clip")
def _clip(g: Builder, node: Node) -> Any:
    return g.Clip(node.x, float(node.get("a_min")), float(node.get("a_max")))


@translates("where")
def _where(g: Builder, node: Node) -> Any:
    return g.Where(g.Cast(node.x, to=onnx_type(bool)), *node.inputs[1:])


@translates("softmax")
def _softmax(g: Builder, node: Node) -> Any:
    node.only(temperature=None, use_length=False)
    return g.Softmax(node.x, axis=node.get("axis", -1))


@translates("Activation")
def _activation(g: Builder, node: Node) -> Any:
    if node.get("act_type") not in _UNARY:
        raise Unsupported(node.get("act_type"))
    return g.node(_UNARY[node.get("act_type")], node.x)


@translates("LeakyReLU")
def _leaky_relu(g: Builder, node: Node) -> Any:
    if node.get("act_type") == "gelu":
        return g.Mul(g.Mul(node.x, g.Add(g.Erf(g.Div(node.x, 2**0.5)), 1.0)), 0.5)
    node.only(act_type="leaky")
    return g.LeakyRelu(node.x, alpha=float(node.get("slope", 0.25)))


@translates("BatchNorm", "_contrib_SyncBatchNorm")
def _batch_norm(g: Builder, node: Node) -> Any:
    node.only(axis=1)
    x, gamma, *others = node.inputs
    scale = np.ones(node.shapes[1], np.float32) if node.get("fix_gamma", True) else gamma
    return g.BatchNormalization(x, scale, *others, epsilon=float(node.get("eps", 1e-3)))


@translates("LayerNorm")
def _layer_norm(g: Builder, node: Node) -> Any:
    """Spell LayerNorm out, as opset 16 lacks it. onnxruntime knows these nodes, and fuses them."""
    node.only(axis=-1)
    x, gamma, beta = node.inputs
    centred = g.Sub(x, g.ReduceMean(x, axes=[-1]))
    variance = g.ReduceMean(g.Pow(centred, 2.0), axes=[-1])
    normed = g.Div(centred, g.Sqrt(g.Add(variance, float(node.get("eps", 1e-5)))))
    return g.Add(g.Mul(normed, gamma), beta)


@translates("batch_dot")
def _batch_dot(g: Builder, node: Node) -> Any:
    swapped = [*range(node.rank - 2), node.rank - 1, node.rank - 2]
    factors = [
        g.Transpose(x, perm=swapped) if node.get(f"transpose_{side}", False) else x
        for x, side in zip(node.inputs, "ab", strict=True)
    ]
    columns = node.shapes[1][-2 if node.get("transpose_b", False) else -1]
    if columns > _FEW_COLUMNS:
        return g.MatMul(*factors)
    # These make boxes. OpenVINO would round a matrix product, and all before it, to 16 bits.
    each = (g.Transpose(g.part(factors[1], -1, n, n + 1), perm=swapped) for n in range(columns))
    return g.join([g.ReduceSum(g.Mul(factors[0], column), [-1]) for column in each], -1)


@translates("_contrib_BilinearResize2D")
def _bilinear_resize(g: Builder, node: Node) -> Any:
    is_like = node.get("mode") == "like"
    if node.get("align_corners", True) or not (is_like or node.get("scale_height")):
        raise Unsupported("with aligned corners, or to a fixed size")
    modes = {"mode": "linear", "coordinate_transformation_mode": "half_pixel"}
    if is_like:
        sides = [g.part(g.Shape(node.x), 0, 0, 2), g.part(g.Shape(node.inputs[1]), 0, 2, 4)]
        return g.Resize(node.x, "", "", g.join(sides), **modes)
    scales = [1.0, 1.0, float(node.get("scale_height")), float(node.get("scale_width"))]
    return g.Resize(node.x, "", scales, **modes)


@translates("L2Normalization")
def _l2_normalisation(g: Builder, node: Node) -> Any:
    if node.get("mode") != "channel":
        raise Unsupported("over more than the channels")
    energy = g.ReduceSumSquare(node.x, axes=[1], keepdims=1)
    return g.Div(node.x, g.Sqrt(g.Add(energy, float(node.get("eps", 1e-10)))))


def _window(node: Node) -> dict[str, list[int]]:
    if node.rank != 4 or node.get("layout", "NCHW") != "NCHW":
        raise Unsupported("on other than NCHW pictures")
    return {
        "kernel_shape": node.numbers("kernel"),
        "strides": node.numbers("stride", (1, 1)),
        "pads": node.numbers("pad", (0, 0)) * 2,
    }


@translates("Convolution")
def _convolution(g: Builder, node: Node) -> Any:
    dilations, groups = node.numbers("dilate", (1, 1)), node.get("num_group", 1)
    return g.Conv(*node.inputs, **_window(node), dilations=dilations, group=groups)


@translates("Deconvolution")
def _deconvolution(g: Builder, node: Node) -> Any:
    node.only(dilate=(1, 1), target_shape=())
    extra, groups = node.numbers("adj", (0, 0)), node.get("num_group", 1)
    return g.ConvTranspose(*node.inputs, **_window(node), output_padding=extra, group=groups)


@translates("Pooling")
def _pooling(g: Builder, node: Node) -> Any:
    kind, rounding = node.get("pool_type", "max"), node.get("pooling_convention", "valid")
    if kind not in ("max", "avg") or rounding == "same":
        raise Unsupported(f"of the kind {kind}, {rounding}")
    if node.get("global_pool", False):
        return g.node("GlobalMaxPool" if kind == "max" else "GlobalAveragePool", node.x)
    window = {**_window(node), "ceil_mode": int(rounding == "full")}
    if kind == "max":
        return g.MaxPool(node.x, **window)
    return g.AveragePool(
        node.x, **window, count_include_pad=int(node.get("count_include_pad", True))
    )


@translates("FullyConnected")
def _dense(g: Builder, node: Node) -> Any:
    if not node.get("flatten", True):
        product = g.MatMul(node.x, g.Transpose(node.inputs[1], perm=[1, 0]))
        return g.Add(product, node.inputs[2]) if node.inputs[2:] else product
    return g.Gemm(g.Flatten(node.x), *node.inputs[1:], transB=1)


@translates("UpSampling")
def _upsampling(g: Builder, node: Node) -> Any:
    node.only(sample_type="nearest", num_args=1)
    scales = [1.0, 1.0, *[float(node.get("scale"))] * 2]
    modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return g.Resize(node.x, "", scales, mode="nearest", **modes)
