"""The ready detector of COCO's classes: DETR's published weights, as a checkpoint of ours.

Tracing needs MXNet, so the graph of `models/detr.py` is shipped in `ready_detector.json`.
`python tests/models/test_ready.py` writes that file anew.
"""

import json
import re
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from ..graph import Graph
from ..media.preprocessing import Preprocessing
from .checkpoint import Checkpoint
from .hub import find_weights
from .state import Snapshot, TrainState

SOURCE = "facebook/detr-resnet-50"
TRACED = Path(__file__).with_suffix(".json")  # the classes, and the graph's metadata
# The classifier has a row for each of COCO's category numbers. These were never labelled, and the
# last is no object.
OTHER_ROWS = (0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83, 91)
# It was trained with no object counting a tenth, so that even odds score 10 / 11.
_MIN_SCORE = 0.9
_PRETRAINED_NAMES = {  # ours, and the transformers library's
    r"^backbone": "model.backbone.conv_encoder.model",
    r"^projection": "model.input_projection",
    r"^decoder\.slots": "model.query_position_embeddings.weight",
    r"^decoder\.layers": "model.decoder.layers",
    r"^decoder\.norm": "model.decoder.layernorm",
    r"^encoder": "model.encoder.layers",
    r"^classifier": "class_labels_classifier",
    r"^regressor\.(\d)": lambda found: f"bbox_predictor.layers.{int(found[1]) // 2}",
    r"\.attention": ".self_attn",
    r"\.cross": ".encoder_attn",
    r"\.mlp_norm": ".final_norm",
    r"_norm\.": "_layer_norm.",
    r"\.mlp\.": ".",
    r"\.(q|k|v|out)(?:uery|ey|alue|put)\.": r".\1_proj.",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
}


def build_coco_detector(advice: str) -> Checkpoint:
    """Join the published weights to the graph. `advice` is for when they cannot be downloaded."""
    traced = json.loads(TRACED.read_text("utf-8"))
    classes, graph = traced["classes"], Graph.from_metadata(traced)
    published = load_file(find_weights(SOURCE, advice))
    weights = {name: published[_published_name(name)] for name in graph.weight_names}
    order = np.argsort(np.isin(range(len(classes) + len(OTHER_ROWS)), OTHER_ROWS), kind="stable")
    for name in ("classifier.weight", "classifier.bias"):
        weights[name] = weights[name][order]
    return Checkpoint(
        classes,
        settings={"model": {"detector": "DETR"}},
        preprocessing=Preprocessing(800, longer_limit=1333, smooth=True).as_json(),
        origin={"weights": SOURCE, "licence": "Apache-2.0"},
        graph=graph,
        snapshot=Snapshot(TrainState(), weights),
        min_score=_MIN_SCORE,
    )


def _published_name(name: str) -> str:
    for ours, theirs in _PRETRAINED_NAMES.items():
        name = re.sub(ours, theirs, name)  # type: ignore[call-overload]
    return name
