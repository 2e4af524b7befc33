"""Several processes in one job: their environment, sums and synchronised BatchNorm."""
