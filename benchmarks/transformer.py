"""DINOv2 on one picture, in float32: as rexdet runs it frozen, in MXNet, and in PyTorch."""

import json
from functools import partial

import numpy as np
from common import median_seconds, parser_with_peers, run_peer

from rexdet.core.inference.features.encoder import Encoder
from rexdet.core.media.preprocessing import GRAPH_INPUT
from rexdet.core.models.backbones.dinov2 import DINOv2
from rexdet.core.models.detector import as_graph, named_parameters

SIZES = [(224, 280), (336, 448), (518, 518)]


def main() -> None:
    import mxnet as mx

    theirs = run_peer(parser_with_peers(__doc__).parse_args().peers, "dinov2.py", json.dumps(SIZES))
    dino = DINOv2()
    dino.initialize()
    dino.hybridize()
    parameters = named_parameters(dino)
    [tokens] = dino(mx.sym.var(GRAPH_INPUT).transpose((0, 3, 1, 2)))
    graph = as_graph(tokens.astype("float16"), parameters)
    encoder = Encoder(graph, {name: parameter.data() for name, parameter in parameters.items()})
    for size, pytorch in zip(SIZES, theirs, strict=True):
        x = np.random.default_rng(0).standard_normal((1, 3, *size), np.float32)
        frozen = median_seconds(partial(encoder, x[0].transpose(1, 2, 0)), 7)
        plain = median_seconds(lambda x=x: dino(mx.nd.array(x))[0].wait_to_read(), 3)
        print(
            f"{size}: {frozen:.3f} s, which is {pytorch / frozen:.2f} times PyTorch's speed; "
            f"MXNet alone has {pytorch / plain:.2f} times"
        )


if __name__ == "__main__":
    main()
