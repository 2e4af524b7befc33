"""What every backbone is to a detector."""

from collections.abc import Callable
from typing import Any

from mxnet import gluon, nd, sym

from ...data import Batch
from ...graph.marking import FEATURES
from ..detector import Tensor, named_parameters
from ..parts.layers import normalise


class Backbone(gluon.HybridBlock):
    """Gives one map for each entry of `channels` and `strides`; each stride doubles the last.

    A subclass has a `hybrid_forward` of its own, or else the three methods below. With those, what
    its frozen part computes can be cached.
    """

    channels: tuple[int, ...]
    strides: tuple[int, ...]
    takes_picture = False  # whether `trained_part` gets the normalised picture before the features
    cached = False  # whether the graph marks the frozen part's outputs; set before it is traced
    encode: Callable[[Tensor], list[Tensor]] | None = None  # in training, a quicker frozen part

    def has_frozen_part(self) -> bool:
        return False

    def frozen_part(self, F: Any, x: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def trained_part(self, F: Any, features: list[Tensor]) -> list[Tensor]:
        raise NotImplementedError

    def hybrid_forward(self, F: Any, x: Tensor) -> list[Tensor]:
        features = self.frozen_part(F, x)
        features = _mark_features(F, features) if self.cached else features
        return self.trained_part(F, [x, *features] if self.takes_picture else features)

    def teaching_map(self, batch: Batch, maps: list[Tensor]) -> Tensor:
        """Return the map that a student is to imitate. `maps` are this backbone's for `batch`."""
        return maps[-1]


def _mark_features(F: Any, maps: list[Tensor]) -> list[Tensor]:
    """Mark the maps, and round them to float16 as the cache does, so that a hit equals a miss."""
    rounded = [F.cast(F.cast(x, "float16"), "float32") for x in maps]
    for number, x in enumerate(rounded if F is sym else ()):
        x._set_attr(**{FEATURES: str(number)})
    return rounded


def with_frozen_features(backbone: gluon.Block, batch: Batch) -> Batch:
    """Return the batch with `features`, if it lacks them and the backbone has a quick encoder."""
    if isinstance(backbone, Backbone) and backbone.encode and not batch.features:
        return batch._replace(features=backbone.encode(batch.images))
    return batch


def feature_maps(backbone: gluon.Block, batch: Batch) -> list[Tensor]:
    """Return a training batch's maps, from its cached features if it has any, else its images."""
    features = list(with_frozen_features(backbone, batch).features)
    if not (isinstance(backbone, Backbone) and features):
        return backbone(normalise(nd, batch.images))
    if backbone.takes_picture:
        features.insert(0, normalise(nd, batch.images))
    return backbone.trained_part(nd, features)


def is_frozen(*blocks: gluon.Block) -> bool:
    return all(p.grad_req == "null" for block in blocks for p in named_parameters(block).values())
