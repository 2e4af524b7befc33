"""Checkpoint files, and which of a run folder's is meant. docs/checkpoints.md has the format."""

import json
import logging
import os
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, TypedDict

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..errors import InputError
from ..files import absence, atomic_write, writing
from ..graph import Graph
from ..graph.checking import check_network
from ..media.preprocessing import Preprocessing
from ..structures.keypoints import Skeleton
from .migrations import FORMAT_VERSION, check_can_migrate, migrate
from .provenance import Provenance
from .state import Snapshot, TrainState

logger = logging.getLogger(__name__)

BEST, LAST, PREVIOUS = "best.safetensors", "last.safetensors", "previous.safetensors"
_PREFIXES = {"model": "model.", "optimizer": "optimizer.", "average": "ema."}
_JSON_FIELDS = ("classes", "settings", "preprocessing", "origin")
_UNMEASURED_MIN_SCORE = 0.3
_Score = Annotated[float, msgspec.Meta(ge=0, le=1)]


class _ReadSettings(TypedDict, total=False):
    """The settings that are used as they stand. A resume's config checks the others."""

    data: str | list[str] | None
    images: str | None
    model: dict[str, Any]
    epochs: int
    updates: int | None


class DamagedError(InputError):
    """The file is no checkpoint, or not the one that was written."""


@dataclass
class Checkpoint:
    classes: list[str]
    settings: dict[str, Any]
    preprocessing: dict[str, Any]
    origin: dict[str, Any]  # the data's fingerprints, the CPU and the number of threads
    graph: Graph
    snapshot: Snapshot
    min_score: float | None = None  # the threshold with the best F1 at the latest evaluation
    class_min_scores: list[float | None] | None = None  # each class's own, where it has one
    provenance: Provenance | None = None  # None if nothing is known of its training data
    skeletons: Sequence[Skeleton] = ()  # of each class, if it gives keypoints

    @property
    def suggested_min_score(self) -> float:
        return _UNMEASURED_MIN_SCORE if self.min_score is None else self.min_score

    @property
    def suggested_class_min_scores(self) -> list[float]:
        """Each class's threshold. A class with none of its own has the common one."""
        own = self.class_min_scores or [None] * len(self.classes)
        return [self.suggested_min_score if score is None else score for score in own]

    def inference_weights(self) -> dict[str, np.ndarray]:
        """Return the weights to predict with: the averaged ones, where an average was kept."""
        return {**self.snapshot.model, **self.snapshot.average}


def save_checkpoint(path: Path, checkpoint: Checkpoint, keep_old_as: Path | None = None) -> None:
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path, keep_old_as) as file:
        file.write(encode_checkpoint(checkpoint))


def encode_checkpoint(checkpoint: Checkpoint) -> bytes:
    tensors = {
        prefix + name: np.ascontiguousarray(array)
        for field, prefix in _PREFIXES.items()
        for name, array in getattr(checkpoint.snapshot, field).items()
    }
    metadata = {
        "format_version": str(FORMAT_VERSION),
        **checkpoint.graph.as_metadata(),
        "state": json.dumps(asdict(checkpoint.snapshot.state)),
        "min_score": json.dumps(checkpoint.min_score),
        "class_min_scores": json.dumps(checkpoint.class_min_scores),
        "callbacks": json.dumps(checkpoint.snapshot.callbacks),
        **{field: json.dumps(getattr(checkpoint, field)) for field in _JSON_FIELDS},
    }
    if checkpoint.provenance:
        metadata["provenance"] = json.dumps(checkpoint.provenance.as_json())
    if checkpoint.skeletons:
        metadata["skeletons"] = json.dumps(list(map(asdict, checkpoint.skeletons)))
    metadata["checksum"] = _checksum(tensors, metadata)
    return save(tensors, metadata)


def read_checkpoint(path: Path) -> Checkpoint:
    """Read and check a file of any format. `DamagedError` says what is wrong with it."""
    try:
        path.open("rb").close()  # safetensors calls any file that it cannot open missing
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            _check_version(path, metadata)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except PermissionError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (SafetensorError, OSError, TypeError) as error:
        raise DamagedError(f"{path} is damaged, or is no checkpoint: {error}") from None
    if metadata.pop("checksum", None) != _checksum(tensors, metadata):
        raise DamagedError(f"{path} is damaged: its content does not match its checksum")
    try:
        checkpoint = _parse(migrate(metadata, tensors), tensors)
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DamagedError(f"{path} has metadata that rexdet did not write: {cause}") from None
    try:
        check_network(checkpoint.graph, checkpoint.inference_weights())
    except ValueError as error:
        raise DamagedError(f"{path} cannot be used: {error}") from None
    return checkpoint


def _parse(metadata: Mapping[str, str], tensors: Mapping[str, np.ndarray]) -> Checkpoint:
    def entry(key: str, kind: Any) -> Any:
        try:
            return msgspec.convert(json.loads(metadata.get(key, "null")), kind)
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None

    arrays = {
        field: {n.removeprefix(prefix): a for n, a in tensors.items() if n.startswith(prefix)}
        for field, prefix in _PREFIXES.items()
    }
    checkpoint = Checkpoint(
        classes=entry("classes", Annotated[list[str], msgspec.Meta(min_length=1)]),
        settings=entry("settings", dict),
        preprocessing=entry("preprocessing", dict),
        origin=entry("origin", dict),
        graph=Graph.from_metadata(metadata),
        snapshot=Snapshot(entry("state", TrainState), callbacks=entry("callbacks", dict), **arrays),
        min_score=entry("min_score", _Score | None),
        class_min_scores=entry("class_min_scores", list[_Score | None] | None),
    )
    if "provenance" in metadata:
        checkpoint.provenance = Provenance.from_json(entry("provenance", dict))
    if "skeletons" in metadata:
        checkpoint.skeletons = checked_skeletons(
            entry("skeletons", list[Skeleton]), checkpoint.classes
        )
    entry("settings", _ReadSettings)  # only to check them: the result lacks the other keys
    Preprocessing.from_json(checkpoint.preprocessing)
    if len(checkpoint.suggested_class_min_scores) != len(checkpoint.classes):
        raise ValueError("class_min_scores does not match the classes")
    return checkpoint


def checked_skeletons(stored: Sequence[Skeleton], classes: Sequence[str]) -> list[Skeleton]:
    """Return skeletons that were read from a file, or raise a ValueError that names their fault."""
    if len(stored) != len(classes):
        raise ValueError("the skeletons do not match the classes")
    return [Skeleton.of(**asdict(one)) for one in stored]


def open_checkpoint(run_or_file: str | os.PathLike[str]) -> Checkpoint:
    """Read a checkpoint file, or a run folder's best, or its last if it has not been evaluated."""
    path = Path(run_or_file).expanduser()
    if not os.path.exists(path):
        raise InputError(f"the checkpoint {path} {absence(path)}")
    if not path.is_dir():
        return read_checkpoint(path)
    found = first_sound(path / name for name in (BEST, LAST, PREVIOUS))
    if not found:
        raise InputError(f"{path} holds no checkpoint: neither {BEST} nor {LAST}")
    if found[1].snapshot.state.best_score is not None and not (path / BEST).exists():
        logger.warning("%s is missing; using %s instead", path / BEST, found[0].name)
    return found[1]


def first_sound(paths: Iterable[Path]) -> tuple[Path, Checkpoint] | None:
    """Read the first that is not damaged. Return None if none exists, and raise if all are bad."""
    faults: list[str] = []
    for path in filter(Path.exists, paths):
        try:
            checkpoint = read_checkpoint(path)
        except DamagedError as error:
            faults.append(str(error))
            continue
        for fault in faults:
            logger.warning("%s; using %s instead", fault, path.name)
        return path, checkpoint
    if faults:
        raise DamagedError("\n".join(faults))
    return None


def _check_version(path: Path, metadata: Mapping[str, str]) -> None:
    version = metadata.get("format_version", "")
    if not re.fullmatch(r"[1-9][0-9]{0,8}", version):
        raise DamagedError(f"{path} is damaged, or is not rexdet's: it has no format version")
    if int(version) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, which is newer than this rexdet knows "
            f"({FORMAT_VERSION}): upgrade rexdet to open it"
        )
    check_can_migrate(path, int(version))


def _checksum(tensors: Mapping[str, np.ndarray], metadata: Mapping[str, str]) -> str:
    layout = [(name, tensors[name].dtype.name, tensors[name].shape) for name in sorted(tensors)]
    crc = zlib.crc32(json.dumps([sorted(metadata.items()), layout]).encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].data, crc)
    return f"{crc:08x}"
