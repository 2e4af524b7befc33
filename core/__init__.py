"""Data, models, the training loop, prediction, evaluation and checkpoints."""

from .runtime import startup

startup.install_import_hook()
