"""Labelled pictures, from files to batches. Nothing here imports MXNet."""

from .loading.augment import Augmentation
from .loading.batch import Batch
from .loading.loader import TrainLoader
from .reading.datasets import load_dataset
from .records import Dataset, Record

__all__ = ["Augmentation", "Batch", "Dataset", "Record", "TrainLoader", "load_dataset"]
