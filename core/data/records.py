"""What every data set becomes, whatever its format."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .problems import Problem


@dataclass(eq=False, slots=True)
class Record:
    """One picture and its boxes."""

    image: Path
    width: int  # of the upright picture
    height: int
    boxes: np.ndarray  # (N, 4) float32, x1 y1 x2 y2, pixels of the upright picture
    labels: np.ndarray  # (N,) indices into the data set's classes
    ignore: np.ndarray  # (N,) true for crowd regions and `difficult` boxes
    crowd: np.ndarray  # (N,) true for the crowd regions among the ignored
    areas: np.ndarray  # (N,) square pixels: the object's where the labels state it, else the box's
    left_out: int = 0  # how many more boxes its labels have, which were empty, inverted or outside


@dataclass(eq=False)
class Dataset:
    """One split. `classes` is the same list for every split of a data set."""

    classes: list[str]
    records: list[Record]
    problems: list[Problem] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.records)

    def class_counts(self) -> np.ndarray:
        """Boxes per class, ignored ones included."""
        labels = np.concatenate([np.zeros(0, int), *(record.labels for record in self.records)])
        return np.bincount(labels, minlength=len(self.classes))

    def fingerprint(self) -> str:
        """Changes with any label, class, picture name or size, but not when the folder moves."""
        digest = hashlib.sha256(repr(self.classes).encode())
        for record in self.records:
            digest.update(ascii((record.image.name, record.width, record.height)).encode())
            for column in (record.boxes, record.labels.astype("<i4"), record.ignore):
                digest.update(column.tobytes())
        return digest.hexdigest()
