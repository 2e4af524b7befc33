"""Data, models, the training loop, evaluation and checkpoints."""

from . import startup

startup.prepare()
