"""OWL-ViT's text tower. A prompt is a few tokens, embedded once, so plain NumPy runs it."""

import numpy as np

from .tokens import Tokeniser
from .vision import HEAD_WIDTH, QUICK_GELU, Weights, layer_names

_TEXT = "owlvit.text_model"


class TextEncoder:
    """Turns a prompt into the unit vector that a token's embedding is compared with."""

    def __init__(self, weights: Weights, tokeniser: Tokeniser) -> None:
        self._weights, self._tokeniser = weights, tokeniser
        self._positions = weights[f"{_TEXT}.embeddings.position_embedding.weight"]

    def __call__(self, prompt: str) -> np.ndarray:
        ids = self._tokeniser(prompt, len(self._positions))
        x = self._weights[f"{_TEXT}.embeddings.token_embedding.weight"][ids]
        x = x + self._positions[: len(ids)]
        for layer in layer_names(self._weights, _TEXT):
            x = x + self._attention(self._norm(x, f"{layer}.layer_norm1"), f"{layer}.self_attn")
            hidden = self._linear(self._norm(x, f"{layer}.layer_norm2"), f"{layer}.mlp.fc1")
            hidden = hidden * (1 + np.tanh(QUICK_GELU / 2 * hidden)) / 2
            x = x + self._linear(hidden, f"{layer}.mlp.fc2")
        last = self._norm(x[-1], f"{_TEXT}.final_layer_norm")
        embedding = self._weights["owlvit.text_projection.weight"] @ last
        return embedding / np.linalg.norm(embedding)

    def _attention(self, x: np.ndarray, name: str) -> np.ndarray:
        """Let each token attend to itself and to those before it."""
        queries, keys, values = (
            self._linear(x, f"{name}.{role}_proj").reshape(len(x), -1, HEAD_WIDTH).swapaxes(0, 1)
            for role in "qkv"
        )
        logits = queries @ keys.swapaxes(1, 2) * HEAD_WIDTH**-0.5
        logits[:, ~np.tri(len(x), dtype=bool)] = -np.inf
        shares = np.exp(logits - logits.max(2, keepdims=True))
        mixed = shares / shares.sum(2, keepdims=True) @ values
        return self._linear(mixed.swapaxes(0, 1).reshape(x.shape), f"{name}.out_proj")

    def _linear(self, x: np.ndarray, name: str) -> np.ndarray:
        return x @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _norm(self, x: np.ndarray, name: str) -> np.ndarray:
        normed = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return normed * self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"]
