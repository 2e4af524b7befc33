"""`Owl`: the published weights, with all that is done with them."""

import logging
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from ..data import Record
from ..errors import InputError
from ..inference.engines import GraphNetwork
from ..limits import MB
from ..media.images import PictureLike, as_pixels, size_of
from ..media.preprocessing import Preprocessing
from ..predictor import Predictor
from ..storage.checkpoint import Checkpoint
from ..storage.hub import CHECKSUMS, file_sha256, find_weights
from ..storage.state import Snapshot, TrainState
from . import vision
from .encoding import Features, open_cache
from .examples import Examples
from .fitting import fit_head
from .head import Head, Linear
from .prompts import MOST_CLASSES, prompt_for
from .text import TextEncoder
from .tokens import Tokeniser

logger = logging.getLogger(__name__)

SOURCE = "google/owlvit-base-patch32"
FOLDER_VARIABLE = "REXDET_OWLVIT"
_FILES = ("model.safetensors", "vocab.json", "merges.txt")
_ADVICE = (
    f"OWL-ViT needs the network once. Or copy model.safetensors, vocab.json and merges.txt of "
    f"{SOURCE} into a folder, and set {FOLDER_VARIABLE} to that folder"
)
_REMEMBERED = 256  # pictures, at 1.8 MB each


def local_files() -> list[Path]:
    """List the user's own copies of the published files, if `FOLDER_VARIABLE` names any."""
    folder = os.environ.get(FOLDER_VARIABLE)
    return [Path(folder, name).expanduser() for name in _FILES] if folder else []


class Owl:
    """Frozen OWL-ViT. It computes features, and fits heads on them. Threads may share one."""

    def __init__(
        self, weights: vision.Weights, tokeniser: Tokeniser, checksum: str, disk_cache_gb: float
    ) -> None:
        self._weights = {**weights, **vision.constants(weights)}
        self._embed = lru_cache(MOST_CLASSES)(TextEncoder(self._weights, tokeniser))
        self.preprocessing = Preprocessing(vision.picture_side(weights), stretched=True)
        self.cache = open_cache(self._weights, checksum, round(disk_cache_gb * 1024 * MB))
        self._lock = threading.Lock()
        self._features_of_file = lru_cache(_REMEMBERED)(lambda path, *_: self._compute(path))

    @classmethod
    def open(cls, source: str | os.PathLike[str] | None = None, disk_cache_gb: float = 20) -> "Owl":
        """Read the weights from a folder, or by default from the Hub, which downloads them once."""
        source = os.fspath(source or os.environ.get(FOLDER_VARIABLE) or SOURCE)
        path, *files = (find_weights(source, _ADVICE, name) for name in _FILES)
        try:
            is_pinned = source == SOURCE and not os.path.exists(source)
            checksum = CHECKSUMS[SOURCE] if is_pinned else file_sha256(path)
            return cls(load_file(path), Tokeniser(*files), checksum, disk_cache_gb)
        except (OSError, SafetensorError, KeyError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"cannot read {path} as OWL-ViT's weights: {cause}") from None

    def features(self, picture: PictureLike) -> Features:
        """Return the picture's features, computing them on a cache miss."""
        if isinstance(picture, str | os.PathLike) and os.path.isfile(picture):
            status = os.stat(picture)
            path = Path(picture).absolute()
            return self._features_of_file(path, status.st_mtime_ns, status.st_size)
        return self._compute(picture)

    def fit(
        self,
        records: Sequence[Record],
        classes: Sequence[str],
        prompts: Mapping[str, str] | None = None,
        *,
        tile: int | None = None,
        most: int = 500,
        strength: float | None = None,
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> Head:
        """Return a head that is fitted on the records, or with none goes by the names alone.

        `prompts` has the words for those classes that are not to be looked for by their names.
        With `tile` it is fitted on windows. It takes up to `most` pictures or windows, as their
        features are all held in memory, and tells `progress` of each one's. With another head's
        `strength`, its scores are on that head's scale.
        """
        if not 0 < len(classes) <= MOST_CLASSES:
            raise InputError(f"OWL-ViT takes 1 to {MOST_CLASSES:,} classes, not {len(classes):,}")
        texts = np.array([self._embed(prompt_for((prompts or {}).get(n, n))) for n in classes])
        weight, bias = (self._weights[f"class_head.dense0.{part}"] for part in ("weight", "bias"))
        by_names = Head.by_names(list(classes), Linear(texts @ weight, texts @ bias))
        if not records:
            return by_names
        examples, pairs = Examples(records, tile, most), []
        if examples.left_out:
            logger.info("Fitting on %d of %d pictures or tiles", most, most + examples.left_out)
        for record, picture in examples:
            pairs.append((record, self.features(picture)))
            progress(len(pairs), len(examples))
        return fit_head(by_names, pairs, strength)

    def checkpoint(self, head: Head) -> Checkpoint:
        """Return the frozen weights and the head as one ordinary checkpoint."""
        graph, weights = head.as_graph(self._weights)
        return Checkpoint(
            list(head.classes),
            settings={"model": {"detector": "Owl"}},
            preprocessing=self.preprocessing.as_json(),
            origin={"weights": SOURCE, "licence": "Apache-2.0"},
            graph=graph,
            snapshot=Snapshot(TrainState(), weights),
            min_score=head.min_score,
            class_min_scores=list(head.class_min_scores),
        )

    def give_up_checkpoints(self) -> None:
        """Let go of the picture tower's weights, which only `checkpoint` and `predictor` need."""
        for name in [name for name in self._weights if name.startswith(vision.TOWER)]:
            del self._weights[name]

    def predictor(self, head: Head, **options: Any) -> Predictor:
        """Return a `Predictor` with these options, which uses the cache of features."""
        return Predictor(GraphNetwork.of(self.checkpoint(head), "cpu", self.cache), **options)

    def _compute(self, picture: PictureLike) -> Features:
        pixels = as_pixels(picture)
        [canvas], _ = self.preprocessing(pixels)
        with self._lock:
            # Copies, as each of the cache's arrays would hold its file open.
            tokens, box_tokens, heads = (x[0].copy() for x in self.cache.features_of(canvas))
        return Features(tokens, box_tokens, heads, *size_of(pixels))
