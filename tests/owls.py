"""A tiny OWL-ViT with random weights, in the published files' form. It sees 64 x 64 pixels."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from rexdet.core.owl import model, tokens

WIDTH, PATCH, GRID, EMBEDDING = 64, 8, 8, 16


def tiny_owl(folder, seed=0):
    """Write the three files into the folder, and return it."""
    folder.mkdir(parents=True, exist_ok=True)
    letters = list(tokens.LETTERS.values())
    words = [*letters, *(x + tokens.WORD_END for x in letters), "of</w>", tokens.START, tokens.END]
    (folder / "vocab.json").write_text(json.dumps({word: n for n, word in enumerate(words)}))
    (folder / "merges.txt").write_text("#version: 0.2\no f</w>\n")
    random, weights = np.random.default_rng(seed), {}

    def array(name, *shape, spread=0.1, mean=0.0):
        weights[name] = random.normal(mean, spread, shape).astype(np.float32)

    def linear(name, outputs, inputs=WIDTH, spread=0.1, bias=0.0):
        array(f"{name}.weight", outputs, inputs, spread=spread)
        array(f"{name}.bias", outputs, mean=bias)

    def norm(name):
        array(f"{name}.weight", WIDTH, mean=1.0)
        array(f"{name}.bias", WIDTH)

    vision, text = "owlvit.vision_model", "owlvit.text_model"
    for layer in (f"{tower}.encoder.layers.0" for tower in (vision, text)):
        for role in ("q", "k", "v", "out"):
            linear(f"{layer}.self_attn.{role}_proj", WIDTH)
        linear(f"{layer}.mlp.fc1", 2 * WIDTH)
        linear(f"{layer}.mlp.fc2", WIDTH, 2 * WIDTH)
        norm(f"{layer}.layer_norm1")
        norm(f"{layer}.layer_norm2")
    for name in (f"{vision}.pre_layernorm", f"{vision}.post_layernorm", f"{text}.final_layer_norm"):
        norm(name)
    norm("layer_norm")
    array(f"{vision}.embeddings.class_embedding", WIDTH)
    array(f"{vision}.embeddings.patch_embedding.weight", WIDTH, 3, PATCH, PATCH)
    array(f"{vision}.embeddings.position_embedding.weight", 1 + GRID**2, WIDTH)
    array(f"{text}.embeddings.token_embedding.weight", len(words), WIDTH, spread=1)
    array(f"{text}.embeddings.position_embedding.weight", 24, WIDTH)
    array("owlvit.text_projection.weight", EMBEDDING, WIDTH)
    linear("class_head.dense0", EMBEDDING)
    linear("class_head.logit_shift", 1, spread=0.01, bias=-0.7)
    linear("class_head.logit_scale", 1, spread=0.01, bias=3.0)
    linear("box_head.dense0", WIDTH)
    linear("box_head.dense1", WIDTH)
    linear("box_head.dense2", 4, spread=0.02)
    weights["box_head.dense2.bias"][:] = (-0.3, -0.3, 0.9, 0.9)  # near a patch's centre, and larger
    save_file(weights, folder / "model.safetensors")
    return folder


@pytest.fixture
def owl_weights(tmp_path_factory, monkeypatch):
    """Make tiny weights those of `Owl.open()`, `owlvit` and `rexdet_owl`, in subprocesses too."""
    folder = tiny_owl(tmp_path_factory.mktemp("owl"))
    monkeypatch.setenv(model.FOLDER_VARIABLE, str(folder))
    return folder
