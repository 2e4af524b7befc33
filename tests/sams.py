"""A tiny SAM 2 with random weights, in the published files' form. It sees 128 x 128 pixels."""

import json
import os
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pytest
from safetensors.numpy import save_file

from rexdet.core.sam.model import VARIABLE

SIDE, WIDTH, STAGES = 128, 32, (8, 16, 32, 64)
# As in the published one, a window does not divide the third stage's grid, nor the fourth's.
HIERA = {
    "model_type": "sam2_hiera_det_model",
    "image_size": [SIDE, SIDE],
    "blocks_per_stage": [1, 1, 3, 2],
    "num_attention_heads_per_stage": [1, 2, 4, 8],
    "window_size_per_stage": [8, 4, 6, 3],
    "global_attention_blocks": [4],
    "hidden_size": STAGES[0],
    "embed_dim_per_stage": STAGES,
}
CONFIG = {
    "model_type": "sam2",
    "vision_config": {
        "model_type": "sam2_vision_model",
        "backbone_config": HIERA,
        "backbone_channel_list": STAGES[::-1],
        "backbone_feature_sizes": [[SIDE // step] * 2 for step in (4, 8, 16)],
        "fpn_hidden_size": WIDTH,
    },
    "prompt_encoder_config": {"hidden_size": WIDTH, "image_size": SIDE},
    "mask_decoder_config": {
        "hidden_size": WIDTH,
        "num_attention_heads": 2,
        "mlp_dim": WIDTH,
        "iou_head_hidden_dim": WIDTH,
    },
}


def tiny_sam(folder, leaning=0.25):
    """Write the two files into the folder, and return it. `leaning` is towards the object."""
    random, weights = np.random.RandomState(0), {}  # whose numbers never change

    def array(name, *shape, spread=0.3, mean=0.0):
        weights[name] = random.normal(mean, spread, shape).astype(np.float32)

    def linear(name, outputs=WIDTH, inputs=WIDTH, *kernel):
        spread = (inputs * np.prod(kernel)) ** -0.5
        array(f"{name}.weight", outputs, inputs, *kernel, spread=spread)
        array(f"{name}.bias", outputs)

    def norm(name, width=WIDTH):
        array(f"{name}.weight", width, mean=1.0)
        array(f"{name}.bias", width)

    def attention(name, inner=WIDTH // 2):
        for role in "qkv":
            linear(f"{name}.{role}_proj", inner)
        linear(f"{name}.o_proj", WIDTH, inner)

    def head(name, outputs):
        for layer, width in (("proj_in", WIDTH), ("layers.0", WIDTH), ("proj_out", outputs)):
            linear(f"{name}.{layer}", width)

    backbone, before = "vision_encoder.backbone", STAGES[0]
    linear(f"{backbone}.patch_embed.projection", before, 3, 7, 7)
    array(f"{backbone}.pos_embed", 1, before, 7, 7)
    array(f"{backbone}.pos_embed_window", 1, before, 8, 8)
    for number, width in enumerate(np.repeat(STAGES, HIERA["blocks_per_stage"])):
        block = f"{backbone}.blocks.{number}"
        norm(f"{block}.layer_norm1", before)
        linear(f"{block}.attn.qkv", 3 * width, before)
        linear(f"{block}.attn.proj", width, width)
        norm(f"{block}.layer_norm2", width)
        linear(f"{block}.mlp.proj_in", 4 * width, width)
        linear(f"{block}.mlp.proj_out", width, 4 * width)
        if width != before:
            linear(f"{block}.proj", width, before)
        before = width
    for number, width in enumerate(STAGES[::-1]):
        linear(f"vision_encoder.neck.convs.{number}", WIDTH, width, 1, 1)
    array("no_memory_embedding", 1, 1, WIDTH)
    waves = "prompt_encoder.shared_embedding.positional_embedding"
    array(waves, 2, WIDTH // 2, spread=1)
    weights["shared_image_embedding.positional_embedding"] = weights[waves]
    for name, count in (("point_embed", 4), ("not_a_point_embed", 1), ("no_mask_embed", 1)):
        array(f"prompt_encoder.{name}.weight", count, WIDTH, spread=1)
    for name, count in (("obj_score_token", 1), ("iou_token", 1), ("mask_tokens", 4)):
        array(f"mask_decoder.{name}.weight", count, WIDTH, spread=1)
    for layer in (f"mask_decoder.transformer.layers.{number}" for number in (0, 1)):
        attention(f"{layer}.self_attn", WIDTH)
        attention(f"{layer}.cross_attn_token_to_image")
        attention(f"{layer}.cross_attn_image_to_token")
        linear(f"{layer}.mlp.proj_in")
        linear(f"{layer}.mlp.proj_out")
        for number in range(1, 5):
            norm(f"{layer}.layer_norm{number}")
    attention("mask_decoder.transformer.final_attn_token_to_image")
    norm("mask_decoder.transformer.layer_norm_final_attn")
    for number, (wide, narrow) in enumerate([(WIDTH, WIDTH // 4), (WIDTH // 4, WIDTH // 8)], 1):
        array(f"mask_decoder.upscale_conv{number}.weight", wide, narrow, 2, 2)
        array(f"mask_decoder.upscale_conv{number}.bias", narrow)
        linear(f"mask_decoder.conv_s{2 - number}", narrow, WIDTH, 1, 1)
    norm("mask_decoder.upscale_layer_norm", WIDTH // 4)
    head("mask_decoder.iou_prediction_head", 4)
    for name in (f"mask_decoder.output_hypernetworks_mlps.{number}" for number in range(4)):
        head(name, WIDTH // 8)
        weights[f"{name}.proj_out.bias"] += leaning
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    return folder


@contextmanager
def stand_in(folder):
    """Make the tiny network stand for SAM, here and in the processes that are started."""
    with patch.dict(os.environ, {VARIABLE: str(tiny_sam(folder / "tiny_sam"))}):
        yield


@pytest.fixture
def sam_weights(tmp_path_factory):
    with stand_in(tmp_path_factory.mktemp("sam")):
        yield


def scene():
    """Return a picture, boxes, and two clicks for each, as benchmarks/peers/sam2.py takes them."""
    picture = np.random.RandomState(0).randint(0, 256, (9, 12, 3), np.uint8)
    boxes = np.array([[0, 0, 120, 90], [10.5, 20, 70, 80.25], [60, 5, 118, 50], [30, 40, 75, 90]])
    clicks = np.array([[[x1 + 9, y1 + 7, 1], [x2 - 5, y2 - 20, 0]] for x1, y1, x2, y2 in boxes])
    return {"picture": picture.repeat(10, 0).repeat(10, 1), "boxes": boxes, "clicks": clicks}
