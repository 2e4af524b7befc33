"""The Fourier spectral penalty, and the transform under it."""

from .fourier import fftn
from .penalty import SpectralPenalty, fourier_spectral_penalty

__all__ = ["SpectralPenalty", "fftn", "fourier_spectral_penalty"]
