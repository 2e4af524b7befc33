"""A graph's marks, and what is cut from it by them."""

import mxnet as mx
import numpy as np
import pytest

from helpers import ROOT
from rexdet import InputError
from rexdet.core.backend import symbols
from rexdet.core.backend.symbols import make_graph
from rexdet.core.graph import Graph
from rexdet.core.graph.translation.networks import build_network
from rexdet.core.inference.features.encoder import Encoder
from rexdet.core.models import Detector
from rexdet.core.models.detector import trace
from rexdet.core.storage.checkpoint import open_checkpoint


@pytest.fixture(scope="module")
def stored():
    """A mask detector whose first layer is frozen."""
    return open_checkpoint(ROOT / "tests/format_3/run")


def test_no_method_changes_the_graph_that_it_is_called_on(stored):
    graph, before = stored.graph, stored.graph.as_metadata()
    growing, cuts = graph.with_nms(0.1, 0.5).with_growing_cuts()
    assert growing.outputs == [*graph.outputs, *(cut.name for cut in cuts)]
    assert [(cut.kind, cut.size) for cut in cuts] == [("candidates", 30), ("detections", 30)]
    assert graph.before_nms()[1].iou == 0.55
    assert graph.split_features().names == ["features0"]
    assert graph == Graph.from_metadata(before)


def test_a_part_holds_only_the_weights_that_it_needs(stored):
    names, halves = set(stored.graph.weight_names), stored.graph.split_features()
    frozen = {"backbone.first.weight", "backbone.first.bias"}
    assert set(halves.frozen.weight_names) == frozen
    assert set(halves.trained.weight_names) == names - frozen | {"features0"}
    of_masks = {name for name in names if name.startswith("mask.")}
    assert set(stored.graph.without_masks().weight_names) == names - of_masks != names


def test_a_part_keeps_the_types_that_mxnet_infers_for_it(stored):
    part = stored.graph.without_masks()
    shapes = {name: array.shape for name, array in stored.snapshot.model.items()}
    assert make_graph(part.symbol, shapes) == part


def test_a_graph_for_one_size_of_picture_is_stored_but_not_translated():
    graph = make_graph((mx.sym.var("images") + mx.sym.var("w")).tojson(), {"w": (1, 64, 64, 3)})
    with pytest.raises(InputError, match="pictures of any size"):
        build_network(graph, {"w": np.zeros((1, 64, 64, 3), np.float32)})


def test_a_predict_that_gives_rows_is_told_how_to_name_them():
    class Rows(Detector):
        def predict(self, images):
            return images.reshape((0, -1, 6))

    with pytest.raises(InputError, match="named_outputs"):
        trace(Rows())


def test_frozen_features_keep_the_cache_key_that_the_release_gave_them(stored, monkeypatch):
    monkeypatch.setattr(symbols, "arithmetic", dict)
    monkeypatch.setattr(symbols.onnxruntime, "__version__", "1")
    encoder = Encoder(stored.graph.split_features().frozen, stored.inference_weights())
    assert symbols.encoder_digest(encoder).hex().startswith("7ae6ced8be9042e6")
