"""OWL-ViT's frozen part (arXiv 2205.06230): a picture becomes a token and a box for each patch.

Weights go by their names in the `transformers` library, and the sizes follow from their shapes.
"""

import math
from collections.abc import Mapping
from itertools import count, takewhile

import numpy as np

from ..graph.nodes import Output
from ..graph.writing import GraphWriter
from ..media.preprocessing import GRAPH_INPUT

Weights = Mapping[str, np.ndarray]

HEAD_WIDTH = 64  # of the attention, in all of CLIP's transformers
QUICK_GELU = 1.702  # x * sigmoid(1.702 x)
TOWER = "owlvit.vision_model"
_PATCHES = f"{TOWER}.embeddings.patch_embedding.weight"
_POSITIONS = f"{TOWER}.embeddings.position_embedding.weight"
_MEAN, _SPREAD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)


def layer_names(weights: Weights, tower: str) -> list[str]:
    """List the layers of the vision or the text transformer."""
    names = (f"{tower}.encoder.layers.{number}" for number in count())
    return list(takewhile(lambda name: f"{name}.mlp.fc1.weight" in weights, names))


def picture_side(weights: Weights) -> int:
    """Return the side of the square that it sees, in pixels."""
    return _grid_side(weights) * weights[_PATCHES].shape[-1]


def constants(published: Weights) -> dict[str, np.ndarray]:
    """Return the weights that the graph needs, and that the published file leaves to the code."""
    side = _grid_side(published)
    x, y = np.meshgrid(*[np.arange(1, side + 1) / side] * 2)
    # A token's box starts at its patch's far corner, and with its patch's size.
    priors = np.stack([x, y, *[np.full_like(x, 1 / side)] * 2], -1).reshape(1, -1, 4)
    arrays = {
        "pixel_mean": np.reshape(_MEAN, (1, 1, 1, 3)) * 255,
        "pixel_spread": np.reshape(_SPREAD, (1, 1, 1, 3)) * 255,
        "box_prior": np.log(priors + 1e-4) - np.log1p(1e-4 - priors),
    }
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def add_frozen_part(g: GraphWriter) -> list[Output]:
    """Add the graph from the picture to three arrays (B, 1, tokens, C), as `Features` has them.

    The third has the published heads' outputs. It stays in float32, as rounding would move boxes.
    """
    tokens = _tokens(g)
    hidden = tokens
    for layer in ("box_head.dense0", "box_head.dense1"):
        hidden = g.add("LeakyReLU", g.linear(hidden, layer), act_type="gelu")
    boxes = g.add("broadcast_add", g.linear(hidden, "box_head.dense2"), g.variable("box_prior"))
    heads = g.join(2, boxes, *_gain_and_offset(g, tokens))
    stored = [(tokens, "float16"), (hidden, "float16"), (heads, "float32")]
    return [
        g.as_features(g.reshape(x, 1, *x.type.shape[1:]), number, dtype)
        for number, (x, dtype) in enumerate(stored)
    ]


def _grid_side(weights: Weights) -> int:
    return math.isqrt(len(weights[_POSITIONS]) - 1)


def _tokens(g: GraphWriter) -> Output:
    tokens = g.layer_norm(_embeddings(g), f"{TOWER}.pre_layernorm")
    for layer in layer_names(g.weights, TOWER):
        attended = _attention(g, g.layer_norm(tokens, f"{layer}.layer_norm1"), f"{layer}.self_attn")
        tokens = g.add("elemwise_add", tokens, attended)
        x = g.linear(g.layer_norm(tokens, f"{layer}.layer_norm2"), f"{layer}.mlp.fc1")
        x = g.add("elemwise_mul", x, g.add("sigmoid", g.times(x, QUICK_GELU)))
        tokens = g.add("elemwise_add", tokens, g.linear(x, f"{layer}.mlp.fc2"))
    tokens = g.layer_norm(tokens, f"{TOWER}.post_layernorm")
    whole, patches = g.part(tokens, 1, 0, 1), g.part(tokens, 1, 1, tokens.type.shape[1])
    return g.layer_norm(g.add("broadcast_mul", patches, whole), "layer_norm")


def _embeddings(g: GraphWriter) -> Output:
    """Return (B, 1 + patches, width): the class token and the patches, with their positions."""
    side, grid = picture_side(g.weights), _grid_side(g.weights)
    x = g.add(
        "broadcast_sub", g.variable(GRAPH_INPUT, (1, side, side, 3)), g.variable("pixel_mean")
    )
    x = g.transpose(g.add("broadcast_div", x, g.variable("pixel_spread")), 0, 3, 1, 2)
    width, _, *patch = g.weights[_PATCHES].shape
    window = {"kernel": tuple(patch), "stride": tuple(patch), "num_filter": width, "no_bias": True}
    x = g.add("Convolution", x, g.variable(_PATCHES), gives=(1, width, grid, grid), **window)
    patches = g.transpose(g.reshape(x, width, -1), 0, 2, 1)
    first = g.variable(f"{TOWER}.embeddings.class_embedding")
    first = g.add("Reshape", first, shape=(1, 1, -1), gives=(1, 1, width))
    first = g.add("broadcast_like", first, patches, lhs_axes=(0,), rhs_axes=(0,))
    positions = g.add("expand_dims", g.variable(_POSITIONS), axis=0, gives=(1, 1 + grid**2, width))
    return g.add("broadcast_add", g.join(1, first, patches), positions)


def _attention(g: GraphWriter, x: Output, name: str) -> Output:
    def by_head(tokens: Output) -> Output:
        return g.transpose(g.reshape(tokens, length, -1, HEAD_WIDTH), 0, 2, 1, 3)

    _, length, width = x.type.shape
    queries, keys, values = (g.linear(x, f"{name}.{role}_proj") for role in "qkv")
    queries, pairs = g.times(queries, HEAD_WIDTH**-0.5), (1, width // HEAD_WIDTH, length, length)
    logits = g.add("batch_dot", by_head(queries), by_head(keys), transpose_b=True, gives=pairs)
    values = by_head(values)
    mixed = g.add("batch_dot", g.add("softmax", logits, axis=-1), values, gives=values.type.shape)
    return g.linear(g.reshape(g.transpose(mixed, 0, 2, 1, 3), length, width), f"{name}.out_proj")


def _gain_and_offset(g: GraphWriter, tokens: Output) -> tuple[Output, Output]:
    """Return the parts (B, tokens, 1) of the published class head that depend on no prompt.

    Its logit is (cosine of the token's embedding and the prompt's + shift) * scale. That is
    gain * (their dot product) + offset, and the dot product is linear in the token.
    """
    shift, raw = (g.linear(tokens, f"class_head.logit_{name}") for name in ("shift", "scale"))
    below = g.add("exp", g.add("_minimum_scalar", raw, scalar=0))
    scale = g.add("elemwise_add", g.add("relu", raw), below)  # ELU + 1
    length = g.lengths(g.linear(tokens, "class_head.dense0"))
    gain = g.add("elemwise_div", scale, g.add("_plus_scalar", length, scalar=1e-6))
    return gain, g.add("elemwise_mul", shift, scale)
