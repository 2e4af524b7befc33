import mxnet as mx
import numpy as np
import pytest
from mxnet import nd

from helpers import load_from_hub
from rexdet.core.inference.features.encoder import Encoder
from rexdet.core.media.preprocessing import GRAPH_INPUT
from rexdet.core.models.backbones.dinov2 import DinoPyramid, DINOv2
from rexdet.core.models.detector import as_graph, named_parameters

# transformers 5.27.1's Dinov2Model on the input below, by its height and width: seven evenly spaced
# values of the patches' last tokens. The position embeddings were learnt at 518 x 518.
TRANSFORMERS = {
    (14, 14): [2.2347, 0.2389, -0.3943, 1.1508, 2.3437, -0.3267, 1.2646],
    (56, 98): [0.6983, -0.3727, 0.6682, 1.6304, 0.8785, 2.1957, 0.0414],
    (75, 40): [-1.1423, -0.9125, -2.4945, 3.5985, -1.5026, -2.8069, 2.3468],
    (28, 560): [0.8452, 1.6906, -1.5282, 1.4861, 2.0188, -1.9721, 0.5009],
    (518, 518): [1.6216, 1.8409, 2.1853, -1.5045, -1.8784, -0.3859, -4.3685],
}


@pytest.fixture(scope="module")
def dino():
    network = DINOv2()
    network.initialize(mx.init.Zero())
    load_from_hub(network, "facebook/dinov2-small")
    network.hybridize()
    return network


@pytest.fixture(scope="module")
def encoder(dino):
    parameters = named_parameters(dino)
    [tokens] = dino(mx.sym.var(GRAPH_INPUT).transpose((0, 3, 1, 2)))
    graph = as_graph(tokens.astype("float16"), parameters)
    return Encoder(graph, {name: parameter.data() for name, parameter in parameters.items()})


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        pytest.param(size, tokens, marks=pytest.mark.slow if size == (518, 518) else [])
        for size, tokens in TRANSFORMERS.items()
    ],
)
def test_it_gives_the_transformers_librarys_tokens_at_any_size(size, expected, dino, encoder):
    x = np.random.RandomState(0).standard_normal((1, 3, *size))
    in_mxnet, in_onnxruntime = (
        dino(nd.array(x))[0][0].asnumpy(),
        encoder(x[0].transpose(1, 2, 0))[0],
    )
    assert in_mxnet.shape == (384, size[0] // 14, size[1] // 14)
    tokens = in_mxnet.transpose(1, 2, 0).ravel()
    some = tokens[np.linspace(0, tokens.size - 1, 7).astype(int)]
    np.testing.assert_allclose(some, expected, atol=1e-3)
    np.testing.assert_allclose(in_onnxruntime, in_mxnet, atol=2e-3, rtol=1e-3)  # float16


@pytest.mark.parametrize("resolution", [0.5, 0.75, 0.9])
def test_fewer_patches_still_give_a_token_for_each_cell_in_both_engines(resolution):
    backbone = DinoPyramid(64, [1], 8, "mobilenet", resolution)
    backbone.initialize()
    [tokens] = backbone.frozen_part(mx.sym, mx.sym.var(GRAPH_INPUT).transpose((0, 3, 1, 2)))
    parameters = named_parameters(backbone)
    weights = {name: parameter.data() for name, parameter in parameters.items()}
    encoder = Encoder(as_graph(tokens, parameters), weights)
    for height, width in [(32, 96), (160, 64)]:
        x = np.random.RandomState(0).standard_normal((1, 3, height, width))
        [expected] = backbone.frozen_part(nd, nd.array(x))[0].asnumpy()
        assert expected.shape == (64, height // 16, width // 16)
        np.testing.assert_allclose(encoder(x[0].transpose(1, 2, 0))[0], expected, atol=1e-3)
