"""What a `Predictor` needs of a stored detector, whether that is a graph or an ONNX file."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import InputError, RexdetError, explain_lack_of_memory, gist
from ..media.preprocessing import GEOMETRY, Preprocessing
from ..storage.provenance import Provenance
from ..structures.instances import Instances
from ..structures.keypoints import Skeleton
from ..structures.transform import Transform
from .options import Options
from .reach import Reach

Arrays = dict[str, np.ndarray]


def moved(outputs: Arrays, transform: Transform) -> Arrays:
    """Return a network's outputs, with its boxes and any `GEOMETRY` in another picture's pixels."""
    names = [name for name in ("boxes", *GEOMETRY) if name in outputs]
    given: Any = {name: outputs[name] for name in names}
    objects = transform(Instances(labels=outputs["labels"], **given))
    return outputs | {name: getattr(objects, name) for name in names}


class Engine:
    """Runs a network on one picture at a time. Several threads may call it at once."""

    gives_masks = False
    geometry: Sequence[str] = ()  # those of `GEOMETRY` that it gives
    most_detections: int | None = None  # in a picture, where that number is fixed

    def __call__(self, image: np.ndarray, reach: Reach) -> Arrays:
        """Return `boxes` in pixels of `image`, `labels`, `scores` and perhaps `masks`, unsorted."""
        raise NotImplementedError

    def shortfall(self, outputs: Arrays, reach: Reach) -> str | None:
        """Say why these outputs may lack detections that score `reach.least_score`, if they may."""
        return None


@dataclass(kw_only=True)
class Network:
    """A trained detector as it is stored: what is known of it, and how to make its engine."""

    preprocessing: Preprocessing
    classes: Sequence[str] = ()  # unknown, and not needed, for the evaluations during training
    min_score: float = 0  # the suggested threshold
    class_min_scores: Sequence[float] = ()  # the same for each class
    settings: Mapping[str, Any] = field(default_factory=dict)  # of the run that trained it
    provenance: Provenance | None = None  # of its training data
    skeletons: Sequence[Skeleton] = ()  # of each class, if it gives keypoints

    def open_engine(self, options: Options, least_score: float, masks: bool) -> Engine:
        """Return an engine, which may drop what scores under `least_score`, and unwanted masks."""
        raise NotImplementedError


@contextmanager
def explaining_failure(size: str) -> Iterator[None]:
    """Turn a runtime's error on a picture of this size into one of ours."""
    try:
        yield
    except RexdetError:
        raise
    except Exception as error:  # the runtimes' errors have no type in common
        if advice := explain_lack_of_memory(error):
            raise RexdetError(advice) from error
        raise InputError(f"the detector cannot take a picture of {size}: {gist(error)}") from error
