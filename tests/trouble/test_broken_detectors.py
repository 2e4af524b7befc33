"""A checkpoint or an exported file that cannot work gets a message that names it."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from helpers import ROOT
from rexdet import InputError
from rexdet.core.graph.nodes import Cut, Marks
from rexdet.core.inference.export.model import build_model
from rexdet.core.inference.export.plain import build_plain_model
from rexdet.core.predictor import Predictor
from rexdet.core.storage import checkpoint as checkpoints
from rexdet.core.storage.checkpoint import read_checkpoint, save_checkpoint
from rexdet.core.storage.provenance import Provenance

RUN, DATA = ROOT / "tests/format_2/run", ROOT / "tests/format_1/data"
WEIGHT = "head.scores.weight"


def first(graph, operator):
    return next(node for node in graph["nodes"] if node["op"] == operator)


def in_graph(change):
    def spoil(checkpoint):
        change(graph := json.loads(checkpoint.graph.symbol))
        checkpoint.graph = replace(checkpoint.graph, symbol=json.dumps(graph))

    return spoil


def with_graph(**fields):
    return lambda checkpoint: setattr(checkpoint, "graph", replace(checkpoint.graph, **fields))


def in_weights(name, change):
    def spoil(checkpoint):
        for weights in (checkpoint.snapshot.model, checkpoint.snapshot.average):
            if name in weights and (changed := change(weights.pop(name))) is not None:
                weights[name] = changed

    return spoil


FAULTS = {
    "no JSON": (with_graph(symbol='{"nodes": ['), "graph is broken"),
    "empty": (with_graph(symbol="{}"), "graph is broken"),
    "operator": (in_graph(lambda g: first(g, "sigmoid").update(op="Sigmund")), "Sigmund"),
    "attribute": (
        in_graph(lambda g: first(g, "topk")["attrs"].update(k="many")),
        "graph is broken",
    ),
    "circle": (in_graph(lambda g: first(g, "sigmoid").update(inputs=g["heads"][:1])), "before"),
    "no input": (in_graph(lambda g: first(g, "sigmoid").update(inputs=[])), "graph is broken"),
    "output": (
        in_graph(lambda g: first(g, "sigmoid")["inputs"][0].insert(1, 7)),
        "graph is broken",
    ),
    "head": (in_graph(lambda g: g["heads"].append([10**6, 0, 0])), "a node that it lacks"),
    "second output": (in_graph(lambda g: g["heads"].append([0, 1, 0])), "has no output 1"),
    "no scores": (in_graph(lambda g: g["heads"].pop()), "gives no scores"),
    "NaN": (in_weights(WEIGHT, lambda x: x * np.nan), f"not finite in {WEIGHT}"),
    "infinite": (in_weights(WEIGHT, lambda x: x + np.inf), f"not finite in {WEIGHT}"),
    "variance": (in_weights("head.norms.0.0.running_var", lambda x: -x), "negative variance"),
    "lacking": (in_weights(WEIGHT, lambda x: None), f"no weights for {WEIGHT}"),
    "shape": (in_weights(WEIGHT, lambda x: x[:, :1]), "graph is broken"),
    "tile": (lambda one: one.preprocessing.update(tile=1), "$.tile"),
}


# Reading format 3 does not ask MXNet. Whatever runs the graph finds these.
OF_OPERATORS = ("operator", "attribute", "no input")
OF_FORMAT_3 = {
    "few types": (with_graph(types=[]), "those of another graph"),
    "far mark": (with_graph(marks={10**6: Marks(class_nms=True)}), "those of another graph"),
    "false cut": (with_graph(marks={0: Marks(cut=Cut("a", "anchors", 1, None))}), "is none"),
}


def broken(spoil, version=3):
    shutil.copytree(RUN, "run")
    spoil(checkpoint := read_checkpoint(RUN / "last.safetensors"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checkpoints, "FORMAT_VERSION", version)
        for name in ("last", "best"):
            save_checkpoint(Path(f"run/{name}.safetensors"), checkpoint)


@pytest.mark.parametrize(
    ("version", "fault"), [(2, one) for one in FAULTS] + [(3, one) for one in FAULTS | OF_FORMAT_3]
)
def test_each_fault_of_a_checkpoint_is_named(version, fault, rexdet):
    spoil, said = (FAULTS | OF_FORMAT_3)[fault]
    broken(spoil, version)
    words = [] if version == 3 and fault in OF_OPERATORS else ["best.safetensors", said]
    rexdet("predict", "--checkpoint", "run", DATA / "val").refused(*words)


def test_a_constant_channels_variance_may_be_rounded_below_zero(rexdet):
    broken(in_weights("head.norms.0.0.running_var", lambda x: np.r_[np.float32(-8e-13), x[1:]]))
    rexdet("predict", "--checkpoint", "run", DATA / "val").ok()


@pytest.mark.parametrize("fault", ["operator", "NaN", "tile"])
def test_every_command_refuses_it(fault, rexdet):
    spoil, said = FAULTS[fault]
    broken(spoil, version=2 if fault in OF_OPERATORS else 3)
    for command, *more in (
        ["evaluate", "--data", DATA],
        ["audit", "--data", DATA, "--folds", 0],
        ["export", "--onnx", "a.onnx"],
    ):
        rexdet(command, "--checkpoint", "run", *more).refused(said)
    rexdet("report", "run", "--data", DATA).refused(said)


def test_weights_that_overflow_are_not_taken_for_an_empty_picture(rexdet):
    def blow_up(checkpoint):
        for name in [name for name in checkpoint.snapshot.model if name.endswith("weight")]:
            in_weights(name, lambda x: x * 1e30)(checkpoint)

    broken(blow_up)
    rexdet("predict", "--checkpoint", "run", DATA / "val/val_0000.png").refused("no numbers")


@pytest.mark.parametrize("build", [build_model, lambda one: build_plain_model(one, 64, 64)])
def test_a_file_that_was_exported_with_such_weights_is_refused(build, rexdet):
    FAULTS["NaN"][0](checkpoint := read_checkpoint(RUN / "last.safetensors"))
    onnx.save(build(checkpoint), "a.onnx")
    rexdet("predict", "--checkpoint", "a.onnx", DATA / "val/val_0000.png").refused("weights")


@pytest.fixture(scope="module")
def models():
    checkpoint = read_checkpoint(RUN / "last.safetensors")
    checkpoint.provenance = Provenance(unlabelled="skip")
    return {"usual": build_model(checkpoint), "plain": build_plain_model(checkpoint, 64, 64)}


def with_entry(model, key, text, path):
    changed = onnx.ModelProto.FromString(model.SerializeToString())
    entries = {one.key: one.value for one in model.metadata_props} | {key: text}
    onnx.helper.set_model_props(changed, entries)
    onnx.save(changed, path)
    return path


@pytest.mark.parametrize("form", ["usual", "plain"])
def test_an_exported_file_keeps_the_runs_rules_of_reading(form, models, tmp_path):
    onnx.save(models[form], tmp_path / "a.onnx")
    assert Predictor(tmp_path / "a.onnx").provenance == Provenance(unlabelled="skip")


@pytest.mark.parametrize("form", ["usual", "plain"])
def test_no_entry_of_an_exported_file_takes_a_value_of_another_kind(form, models, tmp_path):
    for entry in models[form].metadata_props:
        for text in ("", "nan", "NaN", "-1", '"a"', "[]", "[null]", "{}"):
            path = with_entry(models[form], entry.key, text, tmp_path / "a.onnx")
            with pytest.raises(InputError, match=f"a.onnx has metadata .*: {entry.key}: "):
                Predictor(path)


@pytest.mark.parametrize(
    ("form", "key", "text"),
    [
        ("usual", "classes", "null"),
        ("usual", "min_score", "nan"),
        ("usual", "class_min_scores", "[0.5]"),
        ("usual", "preprocessing", '{"image_size": 64, "tile": 1}'),
        ("usual", "preprocessing", '{"image_size": 64, "max_detections": 0}'),
        ("plain", "nms", '{"iou": 2, "candidates": 10, "voting": false}'),
        ("plain", "nms", "null"),
    ],
)
def test_a_wrong_entry_ends_each_command_with_a_message(form, key, text, models, rexdet):
    given = ["--checkpoint", with_entry(models[form], key, text, "a.onnx")]
    rexdet("predict", *given, DATA / "val").refused("a.onnx", key)
    for command in ("evaluate", "audit"):
        rexdet(command, *given, "--data", DATA).refused("a.onnx", key)
