"""Prints the seconds that nato-opt takes for ResNet-50's penalty and its gradient at tau 2."""

import statistics
import timeit

import torchvision
from nato_opt import fourier_spectral_penalty

network = torchvision.models.resnet50()


def both() -> None:
    network.zero_grad()
    fourier_spectral_penalty(network, tau=2).backward()


print(statistics.median(timeit.repeat(both, number=1, repeat=9)[2:]))
