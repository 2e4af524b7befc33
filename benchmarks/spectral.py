"""The spectral penalty's value and gradient: against nato-opt, and as a share of an update."""

import math

import rexdet  # noqa: F401  (makes MXNet importable)

# isort: split
import mxnet as mx
from common import median_seconds, parser_with_peers, run_peer
from gluoncv.model_zoo import resnet50_v1b
from stepping import step_seconds

from rexdet.config import load_config
from rexdet.core.models.detector import named_parameters
from rexdet.core.runtime.startup import keep_freed_memory
from rexdet.core.spectral import SpectralPenalty, fourier_spectral_penalty


def through_autograd(parameters: dict) -> float:
    def both() -> None:
        with mx.autograd.record():
            value = fourier_spectral_penalty(parameters, tau=2)
        value.backward()
        mx.nd.waitall()

    return median_seconds(both, 9)


def as_in_training(parameters: dict, **arguments: object) -> float:
    penalty = SpectralPenalty(parameters, **arguments)
    gradients = {name: mx.nd.zeros(parameter.shape) for name, parameter in parameters.items()}
    return median_seconds(lambda: (penalty.add_gradient(gradients, 1.0), mx.nd.waitall()), 9)


def main() -> None:
    peers = parser_with_peers(__doc__).parse_args().peers
    theirs = run_peer(peers, "nato.py")
    keep_freed_memory()
    network = resnet50_v1b()
    network.initialize()
    with mx.autograd.train_mode():  # inference would leave the weights in oneDNN's layout
        network(mx.nd.zeros((1, 3, 64, 64)))
    whole = named_parameters(network)
    print(f"ResNet-50, tau 2: nato-opt {theirs:.3f} s")
    for name, ours in (
        ("fourier_spectral_penalty and backward", through_autograd(whole)),
        ("as in training", as_in_training(whole, tau=2)),
    ):
        print(f"  {name}: {ours:.3f} s, {theirs / ours:.1f} times as fast")
    for copies in (1, 2, 4):
        many = {f"{copy}.{name}": p for copy in range(copies) for name, p in whole.items()}
        count = sum(math.prod(p.shape) for p in many.values() if len(p.shape) > 1)
        seconds = as_in_training(many, tau=2)
        print(f"  {count / 1e6:.0f} million weights: {seconds / count * 1e9:.2f} ns each")

    network(mx.nd.zeros((1, 3, 64, 64))).wait_to_read()
    ours = as_in_training(whole, tau=2)
    print(f"  after an inference pass: {ours:.3f} s, {theirs / ours:.1f} times as fast", flush=True)

    unfrozen = ["freeze=", "model.backbone.blocks=none", "batch_size=8", "image_size=320"]
    for title, settings in (("unfrozen ResNet-18, batch 8, 320 px", unfrozen), ("rexdet_r18", [])):
        step, module = step_seconds(load_config("rexdet_r18", settings), 6)
        for arguments in ({"tau": 2}, {"tau": 0, "axes": "spatial"}):
            cost = as_in_training(named_parameters(module.detector), **arguments)
            print(f"{title}, {arguments}: {cost:.3f} s, {cost / step:.1%} of a {step:.2f} s update")


if __name__ == "__main__":
    main()
