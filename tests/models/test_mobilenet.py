import mxnet as mx
import numpy as np
from mxnet import nd

from helpers import load_from_hub
from rexdet.core.models.backbones import MobileNet

# timm 1.0.32's network on the input below. For each stage: the shape of its map, and the map's
# mean, standard deviation, and first, middle and last value.
TIMM = {
    (32, 16, 24): [0.5931, 1.4677, 0.0, 3.6901, 0.0],
    (64, 8, 12): [0.8556, 1.2762, 0.0, 1.846, 0.9266],
    (96, 4, 6): [-0.2945, 5.5764, 0.6036, 4.2587, 3.7836],
    (128, 2, 3): [-0.3338, 15.9509, -2.4733, 13.1717, -6.0269],
}


def test_it_gives_timms_maps():
    network = MobileNet(finest=4)
    network.initialize(mx.init.Zero())
    load_from_hub(network, "timm/mobilenetv4_conv_small.e2400_r224_in1k")
    maps = network(nd.array(np.random.RandomState(0).standard_normal((1, 3, 64, 96))))
    assert [x.shape[1:] for x in maps] == list(TIMM)
    for found, expected in zip(maps, TIMM.values(), strict=True):
        values = found.asnumpy().ravel()
        some = values[np.linspace(0, values.size - 1, 3).astype(int)]
        np.testing.assert_allclose([values.mean(), values.std(), *some], expected, atol=2e-3)
