"""SAM 2's picture encoder: Hiera (arXiv 2306.00989) and a feature pyramid.

The tokens are always the rows of one array, in reading order. A window gathers its rows.
"""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from onnx import TensorProto

from .layers import FEATURES, Layers, Weights, tensor

CANVAS = "canvas"  # the graph's input: (side, side, 3) uint8, RGB
_BACKBONE, _NECK = "vision_encoder.backbone", "vision_encoder.neck.convs"
_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_EPSILON = 1e-6


def build_encoder(weights: Weights, hiera: Mapping[str, Any]) -> bytes:
    """Return the ONNX model from a canvas to `FEATURES`. `hiera` is the published config."""
    g, canvas_side = Layers(weights), hiera["image_size"][0]
    side, number, stages = canvas_side // 4, 0, []
    x = _patches(g, side)
    for stage, depth in enumerate(hiera["blocks_per_stage"]):
        for place in range(depth):
            halves = stage > 0 and place == 0  # such a block keeps the last stage's window
            window = hiera["window_size_per_stage"][stage - halves]
            if number in hiera["global_attention_blocks"]:
                window = side
            heads = hiera["num_attention_heads_per_stage"][stage]
            x = _block(g, x, f"{_BACKBONE}.blocks.{number}", side, window, heads, halves)
            side, number = side // 2 if halves else side, number + 1
        stages.append(x)
    features = dict(zip(FEATURES, _pyramid(g, stages, canvas_side // 16), strict=True))
    canvas = tensor(CANVAS, (canvas_side, canvas_side, 3), TensorProto.UINT8)
    return g.serialised([canvas], features)


def _patches(g: Layers, side: int) -> str:
    """Return the first tokens, `side` by `side` of them, with their positions."""
    x = g.Div(g.Cast(CANVAS, to=TensorProto.FLOAT), 255.0)
    x = g.Unsqueeze(g.Transpose(g.Div(g.Sub(x, _MEAN), _SPREAD), perm=(2, 0, 1)), [0])
    kernel, bias = (
        g.weights[f"{_BACKBONE}.patch_embed.projection.{x}"] for x in ("weight", "bias")
    )
    x = g.Conv(x, kernel, bias, strides=(4, 4), pads=(3, 3, 3, 3))
    coarse, tile = (g.weights[f"{_BACKBONE}.{x}"][0] for x in ("pos_embed", "pos_embed_window"))
    smooth = [cv2.resize(one, (side, side), interpolation=cv2.INTER_CUBIC) for one in coarse]
    positions = np.stack(smooth) + np.tile(tile, (1, side // tile.shape[1], side // tile.shape[2]))
    return g.Transpose(g.Reshape(g.Add(x, positions), [-1, side * side]))


def _block(g: Layers, x: str, name: str, side: int, window: int, heads: int, halves: bool) -> str:
    """Add a transformer block. One that `halves` the grid pools its queries and its shortcut."""
    normed = g.layer_norm(x, f"{name}.layer_norm1", _EPSILON)
    matrices, biases = (np.split(part, 3) for part in g.layer(f"{name}.attn.qkv"))
    queries, keys, values = (
        g.Gemm(normed, matrix, bias, transB=1)
        for matrix, bias in zip(matrices, biases, strict=True)
    )
    rows = query_rows = _window_rows(side, window)
    if halves:
        x, queries = _pooled(g, g.linear(normed, f"{name}.proj"), side), _pooled(g, queries, side)
        side //= 2
        query_rows = _window_rows(side, window // 2)
    attended = g.attention(
        _windows(g, queries, query_rows, biases[0]),
        _windows(g, keys, rows, biases[1]),
        _windows(g, values, rows, biases[2]),
        heads,
    )
    places = np.argsort(query_rows, None, "stable")[-side * side :]  # the padding sorts first
    x = g.Add(x, g.linear(g.Gather(g.Flatten(attended, axis=2), places), f"{name}.attn.proj"))
    hidden = g.linear(g.layer_norm(x, f"{name}.layer_norm2", _EPSILON), f"{name}.mlp.proj_in")
    return g.Add(x, g.linear(g.gelu(hidden), f"{name}.mlp.proj_out"))


def _window_rows(side: int, window: int) -> np.ndarray:
    """Return the rows (windows, window²) of each window's tokens, and -1 beyond the grid."""
    rows = np.arange(side * side, dtype=np.int64).reshape(side, side)
    rows = np.pad(rows, (0, -side % window), constant_values=-1)
    count = len(rows) // window
    return rows.reshape(count, window, count, window).swapaxes(1, 2).reshape(count * count, -1)


def _windows(g: Layers, x: str, rows: np.ndarray, bias: np.ndarray) -> str:
    """Gather projected tokens into windows. The padding is zeros, so its projection is the bias."""
    return g.Gather(g.join([x, bias[None]]) if rows.min() < 0 else x, rows)


def _pooled(g: Layers, x: str, side: int) -> str:
    return g.ReduceMax(g.Gather(x, _window_rows(side, 2)), axes=[1], keepdims=0)


def _pyramid(g: Layers, stages: list[str], grid: int) -> tuple[str, str, str]:
    """Return the cells' tokens (cells, C), and features of their quarters and of those's quarters.

    The last two are (cells, 4, C / 4) and (cells, 4, 4, C / 8).
    """

    def narrowed(x: str, lateral: str, narrowing: str) -> str:
        (first, shift), (second, bias) = g.layer(lateral), g.layer(narrowing)
        return g.Gemm(x, second @ first, second @ shift + bias, transB=1)

    row, column = np.divmod(np.arange(grid * grid, dtype=np.int64), grid)
    above = g.Gather(g.linear(stages[3], f"{_NECK}.0"), row // 2 * (grid // 2) + column // 2)
    # It has no memory of earlier frames, and no mask as a prompt.
    lacks = g.weights["no_memory_embedding"][0] + g.weights["prompt_encoder.no_mask_embed.weight"]
    tokens = g.Add(g.Add(g.linear(stages[2], f"{_NECK}.1"), above), lacks)
    quarters = _window_rows(2 * grid, 2)
    fine = g.Gather(narrowed(stages[1], f"{_NECK}.2", "mask_decoder.conv_s1"), quarters)
    finest = narrowed(stages[0], f"{_NECK}.3", "mask_decoder.conv_s0")
    return tokens, fine, g.Gather(finest, _window_rows(4 * grid, 2)[quarters])
