"""Labelled pictures, from files to batches. Nothing here imports MXNet."""

from .augment import Augmentation
from .batch import Batch
from .datasets import load_dataset
from .loader import TrainLoader
from .records import Dataset, Record

__all__ = ["Augmentation", "Batch", "Dataset", "Record", "TrainLoader", "load_dataset"]
