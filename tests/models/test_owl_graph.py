"""OWL-ViT's graph is written without MXNet, so MXNet is asked here whether it is sound."""

import numpy as np
import pytest

import rexdet
from owls import tiny_owl
from rexdet.core.backend import symbols
from rexdet.core.data import load_dataset
from rexdet.core.errors import InputError
from rexdet.core.inference.engines import GraphNetwork
from rexdet.core.owl import Owl
from rexdet.core.predictor import Predictor


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, shapes):
    owl, data = Owl.open(tiny_owl(tmp_path_factory.mktemp("owl"))), load_dataset(shapes)
    return owl, owl.fit(data.records, data.classes), data.records


def test_the_stated_shapes_and_types_are_those_that_mxnet_infers(fitted, monkeypatch):
    owl, head, _ = fitted
    checkpoint = owl.checkpoint(head)
    monkeypatch.setattr(symbols, "_PROBE_SIDE", owl.preprocessing.image_size)
    shapes = {name: array.shape for name, array in checkpoint.inference_weights().items()}
    inferred = symbols.make_graph(checkpoint.graph.symbol, shapes)
    assert [own[:1] for own in inferred.types] == checkpoint.graph.types
    assert inferred.marks == checkpoint.graph.marks


def test_mxnet_onnxruntime_and_numpy_find_the_same(fitted):
    owl, head, records = fitted
    in_mxnet = Predictor(GraphNetwork.of(owl.checkpoint(head), "cpu", translate=False))
    for predictor in (in_mxnet, owl.predictor(head)):
        for record in records[:3]:
            expected = head.detect(owl.features(record.image))[:30]
            found = predictor(record.image, 0)[:30]
            assert len(found) == 30
            assert found.labels.tolist() == expected.labels.tolist()
            np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.01)
            np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)


@pytest.mark.slow
def test_the_published_weights_give_what_the_transformers_library_does():
    """The expected values are from transformers 5.27, for "a photo of a" and each of the words."""
    y, x = np.indices((768, 768))
    picture = np.full((768, 768, 3), 220, np.uint8)
    picture[np.hypot(x - 250, y - 300) < 120] = (200, 30, 30)
    picture[450:650, 420:700] = (30, 60, 200)
    try:
        detector = rexdet.load("owlvit", classes="a=red circle,b=blue café's 2 windows")
    except InputError as error:
        if "cannot get" not in str(error):
            raise
        pytest.skip("the Hugging Face Hub cannot be reached")
    found = detector(picture, 0)
    for name, score, box in [
        ("a", 0.51729, [127.787, 180.894, 370.773, 420.415]),
        ("b", 0.00607, [420.873, 447.317, 700.016, 652.286]),
    ]:
        best = found[found.names == name][0]
        assert best.scores[0] == pytest.approx(score, rel=0.002)
        np.testing.assert_allclose(best.boxes[0], box, atol=0.1)
