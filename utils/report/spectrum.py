"""How the energy of a detector's 3 x 3 kernels is spread over spatial frequencies."""

from collections.abc import Mapping

import numpy as np

BANDS = ("the kernel's mean", "along one axis", "along both")  # noise has 1/9, 4/9 and 4/9
_BAND_OF = np.add.outer([0, 1, 1], [0, 1, 1]).ravel()
_TRANSFORM = np.kron(*[np.fft.fft(np.eye(3), norm="ortho")] * 2)


def kernel_spectrum(weights: Mapping[str, np.ndarray]) -> list[tuple[str, list[float]]]:
    """Return each layer's share of energy in each of BANDS."""
    layers = []
    for name, weight in sorted(weights.items()):
        if name.endswith("weight") and weight.shape[2:] == (3, 3) and weight.any():
            taps = weight.reshape(-1, 9)
            # The taps' Gram matrix is all that the energies need, and is far smaller than they.
            gram = (taps.T @ taps).astype(float)
            energy = np.einsum("fi,ij,fj->f", _TRANSFORM, gram, _TRANSFORM.conj()).real
            layers.append(
                (
                    name.removesuffix(".weight"),
                    (np.bincount(_BAND_OF, energy) / energy.sum()).tolist(),
                )
            )
    return layers
