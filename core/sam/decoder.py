"""SAM 2's prompt encoder and mask decoder (arXiv 2408.00714), for one object at a time.

It gives the published network's numbers with less work. The picture has thousands of tokens and a
prompt about ten, so the projections of the picture's tokens are applied to the prompt's instead.
And only the cells that are asked for are scaled up into masks.
"""

import math

import numpy as np

from ..graph.translation.builder import INT, Value
from .layers import FEATURES, Layers, Weights, tensor

TAKES, ADDS, FIRST_CORNER, SECOND_CORNER, PADDING = range(5)  # the roles of a prompt's points
MASKS = 4  # the usual answer, and three others for a prompt that is ambiguous
_DECODER = "mask_decoder"
_TRANSFORMER = f"{_DECODER}.transformer"
_WAVES = "prompt_encoder.shared_embedding.positional_embedding"
_EPSILON = 1e-5


def build_decoder(weights: Weights, grid: int, heads: int) -> bytes:
    """Return the ONNX model from `FEATURES` and a prompt to masks.

    It takes `points` (P, 2) in shares of the canvas, their `roles` (P,), and `cells` (N,) of the
    grid. It gives `logits` (N, 2, 2, 2, 2, MASKS), by a cell's quarter and that one's quarter,
    and each mask's expected IoU as a logit, `quality` (1, MASKS).
    """
    g = _Decoder(weights, heads)
    centres = (np.indices((grid, grid), np.float32)[::-1].reshape(2, -1).T + 0.5) / grid
    prompt, tokens = g.transformer(g.prompt(), FEATURES[0], g.positions(centres))
    outputs = {
        "logits": g.masks(g.part(prompt, 0, 2, 2 + MASKS), tokens),
        "quality": g.head(g.part(prompt, 0, 1, 2), f"{_DECODER}.iou_prediction_head"),
    }
    cells, width = grid * grid, g.width
    shapes = [(cells, width), (cells, 4, width // 4), (cells, 4, 4, width // 8)]
    inputs = [tensor(name, shape) for name, shape in zip(FEATURES, shapes, strict=True)]
    inputs += [tensor("points", ("P", 2)), tensor("roles", ("P",), INT)]
    return g.serialised([*inputs, tensor("cells", ("N",), INT)], outputs)


class _Decoder(Layers):
    def __init__(self, weights: Weights, heads: int) -> None:
        super().__init__(weights)
        self.heads, self.width = heads, 2 * weights[_WAVES].shape[1]

    def positions(self, points: Value) -> str:
        angles = self.MatMul(self.Sub(self.Mul(points, 2.0), 1.0), self.weights[_WAVES])
        angles = self.Mul(angles, 2 * math.pi)
        return self.join([self.Sin(angles), self.Cos(angles)], 1)

    def prompt(self) -> str:
        """Return the tokens that become the answers, followed by those of the points."""

        def stacked(*names: str) -> np.ndarray:
            return np.vstack([self.weights[f"{name}.weight"] for name in names])

        answers = stacked(*(f"{_DECODER}.{x}" for x in ("obj_score_token", "iou_token")))
        masks = stacked(f"{_DECODER}.mask_tokens")
        roles = stacked("prompt_encoder.point_embed", "prompt_encoder.not_a_point_embed")
        is_placed = self.Unsqueeze(self.Less("roles", PADDING), [1])
        places = self.Where(is_placed, self.positions("points"), 0.0)
        return self.join([answers, masks, self.Add(places, self.Gather(roles, "roles"))])

    def transformer(self, first: str, tokens: str, positions: str) -> tuple[str, str]:
        """Let the prompt and the picture's tokens attend to each other, and return both."""

        def norm(x: str, number: int) -> str:
            return self.layer_norm(x, f"{layer}.layer_norm{number}", _EPSILON)

        x = first
        for layer in (f"{_TRANSFORMER}.layers.{number}" for number in (0, 1)):
            if x == first:
                x = norm(self._self_attention(x, x, f"{layer}.self_attn"), 1)
            else:
                found = self._self_attention(self.Add(x, first), x, f"{layer}.self_attn")
                x = norm(self.Add(x, found), 1)
            placed, name = self.Add(tokens, positions), f"{layer}.cross_attn_token_to_image"
            x = norm(self.Add(x, self._read(self.Add(x, first), placed, tokens, name)), 2)
            hidden = self.Relu(self.linear(x, f"{layer}.mlp.proj_in"))
            x = norm(self.Add(x, self.linear(hidden, f"{layer}.mlp.proj_out")), 3)
            found = self._write(placed, self.Add(x, first), x, f"{layer}.cross_attn_image_to_token")
            tokens = norm(self.Add(tokens, found), 4)
        # From here on, only the answers are needed.
        x, first = (self.part(one, 0, 0, 2 + MASKS) for one in (x, first))
        placed, name = self.Add(tokens, positions), f"{_TRANSFORMER}.final_attn_token_to_image"
        x = self.Add(x, self._read(self.Add(x, first), placed, tokens, name))
        return self.layer_norm(x, f"{_TRANSFORMER}.layer_norm_final_attn", _EPSILON), tokens

    def masks(self, answers: str, tokens: str) -> str:
        """Return the masks' logits in the wanted cells."""

        def quartered(x: str, name: str, detail: str) -> str:
            """Apply a transposed convolution of 2 x 2, which makes four tokens of each."""
            kernel, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
            x = self.Gemm(
                x, kernel.transpose(0, 2, 3, 1).reshape(len(kernel), -1), np.tile(bias, 4)
            )
            shape = [-1, len(bias)]
            return self.Add(
                self.Reshape(x, shape), self.Reshape(self.Gather(detail, "cells"), shape)
            )

        x = quartered(self.Gather(tokens, "cells"), f"{_DECODER}.upscale_conv1", FEATURES[1])
        x = self.gelu(self.layer_norm(x, f"{_DECODER}.upscale_layer_norm", 1e-6))
        x = self.gelu(quartered(x, f"{_DECODER}.upscale_conv2", FEATURES[2]))
        filters = [
            self.head(self.part(answers, 0, n, n + 1), f"{_DECODER}.output_hypernetworks_mlps.{n}")
            for n in range(MASKS)
        ]
        return self.Reshape(self.Gemm(x, self.join(filters), transB=1), [-1, 2, 2, 2, 2, MASKS])

    def head(self, x: str, name: str) -> str:
        for layer in ("proj_in", "layers.0"):
            x = self.Relu(self.linear(x, f"{name}.{layer}"))
        return self.linear(x, f"{name}.proj_out")

    def _self_attention(self, placed: str, x: str, name: str) -> str:
        given = {"q": placed, "k": placed, "v": x}
        parts = [self.linear(one, f"{name}.{role}_proj") for role, one in given.items()]
        queries, keys, values = (self.Unsqueeze(part, [0]) for part in parts)
        mixed = self.attention(queries, keys, values, self.heads)
        return self.linear(self.Flatten(mixed, axis=2), f"{name}.o_proj")

    def _read(self, prompt: str, placed: str, tokens: str, name: str) -> str:
        """Return what the prompt's tokens find among the picture's."""
        logits = self._logits(self._by_head(prompt, f"{name}.q_proj"), placed, f"{name}.k_proj")
        mixed = self.Reshape(
            self.MatMul(self.Softmax(logits), tokens), [self.heads, -1, self.width]
        )
        matrix, bias = self.layer(f"{name}.v_proj")
        values = self.MatMul(mixed, matrix.reshape(self.heads, -1, self.width).swapaxes(1, 2))
        values = self.Add(self.Flatten(self.Transpose(values, perm=(1, 0, 2))), bias)
        return self.linear(values, f"{name}.o_proj")

    def _write(self, placed: str, keys: str, values: str, name: str) -> str:
        """Return what the picture's tokens find among the prompt's."""
        keys = self._by_head(keys, f"{name}.k_proj")
        logits = self._logits(keys, placed, f"{name}.q_proj")
        logits = self.Reshape(logits, self.join([[self.heads, -1], self.length(placed, 0)]))
        bias = self.layer(f"{name}.q_proj")[1].reshape(self.heads, -1, 1)
        logits = self.Add(logits, self.MatMul(keys, bias / math.sqrt(bias.shape[1])))
        # Softmax itself is slow along so short an axis.
        shares = self.Exp(self.Sub(logits, self.ReduceMax(logits, axes=[1])))
        shares = self.Flatten(self.Div(shares, self.ReduceSum(shares, [1])), axis=2)
        matrix, bias = self.layer(f"{name}.o_proj")
        matrix = matrix.T.reshape(self.heads, -1, self.width)
        values = self.MatMul(self._by_head(values, f"{name}.v_proj"), matrix)
        values = self.Add(values, bias / self.heads)  # each head's shares add up to one
        return self.Gemm(shares, self.Flatten(values, axis=2), transA=1)

    def _by_head(self, prompt: str, name: str) -> str:
        """Project the prompt's tokens, and return them as (heads, tokens, channels)."""
        x = self.Reshape(self.linear(prompt, name), [0, self.heads, -1])
        return self.Transpose(x, perm=(1, 0, 2))

    def _logits(self, by_head: str, placed: str, name: str) -> str:
        """Return the scaled products (heads x tokens, cells) with the picture's projected tokens.

        They lack that projection's bias.
        """
        matrix = self.layer(name)[0].reshape(self.heads, -1, self.width)
        folded = self.MatMul(by_head, matrix / math.sqrt(matrix.shape[1]))
        return self.Gemm(self.Flatten(folded, axis=2), placed, transB=1)
