"""`rexdet_r18` with the spectral penalty, which here favours smooth 3 x 3 kernels."""

from rexdet.config import based_on

config = based_on("rexdet_r18")
config.spectral.lambda_fsp = 1e-5
config.spectral.axes = "spatial"
config.spectral.tau = 0
