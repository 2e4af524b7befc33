"""Data, models, the training loop, evaluation and checkpoints."""

from .runtime import startup

startup.install_import_hook()
