"""Failures that end a command with one message and no traceback."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from itertools import islice
from signal import Signals

_NEAR = 0.75  # the share of their letters that two names have in common
# As MXNet, CUDA, cuDNN, C++, ONNX Runtime and OpenCV say it.
_NO_MEMORY = re.compile(
    r"(?i)failed to allocate|out of memory|ALLOC_FAILED|bad_alloc|insufficient memory"
)
# Ultralytics YOLO's names for what rexdet has too. Of several, the first that applies is meant.
YOLO_NAMES = {
    "amp": ("mixed_precision",),
    "batch": ("batch_size",),
    "cfg": ("config",),
    "close_mosaic": ("augment.mosaic_until",),
    "conf": ("min_score",),
    "conf_thres": ("min_score",),
    "cos_lr": ("schedule.name",),
    "device": ("devices",),
    "fliplr": ("augment.flip",),
    "format": ("onnx", "to"),
    "hsv_h": ("augment.hue",),
    "hsv_s": ("augment.saturation",),
    "hsv_v": ("augment.brightness",),
    "img": ("image_size",),
    "img_size": ("image_size",),
    "imgsz": ("image_size",),
    "iou": ("nms_iou",),
    "iou_thres": ("nms_iou",),
    "lr0": ("optimizer.lr",),
    "lrf": ("schedule.min_lr",),
    "max_det": ("max_detections",),
    "model": ("checkpoint", "config"),
    "name": ("out", "draw"),
    "patience": ("early_stopping",),
    "pretrained": ("init",),
    "project": ("out", "draw"),
    "save": ("draw",),
    "save_json": ("json",),
    "save_period": ("checkpoint_every",),
    "save_txt": ("yolo",),
    "source": ("pictures", "video", "pool"),
    "time": ("minutes",),
    "translate": ("augment.shift",),
    "val": ("evaluate",),
    "vid_stride": ("every",),
    "weights": ("checkpoint", "init"),
    "workers": ("loader_workers",),
}


class RexdetError(Exception):
    """Something went wrong whose message tells the user all they need. Exit status 1."""

    exit_status = 1


class InputError(RexdetError, ValueError):
    """A mistake in what the user gave. The message names the file or key. Exit status 2."""

    exit_status = 2


class Interrupted(RexdetError):
    """A signal ended the run early. The exit status is the shell's for that signal."""

    def __init__(self, signal: Signals) -> None:
        super().__init__(f"stopped by {signal.name}")
        self.signal, self.exit_status = signal, 128 + signal


def some_of(items: Iterable[object], limit: int = 5, count: int | None = None) -> str:
    """Return `a, b, c and 7 more`, for a message. A known `count` saves counting the items."""
    rest = iter(items)
    shown = ", ".join(str(item) for item in islice(rest, limit))
    more = sum(1 for _ in rest) if count is None else max(count - limit, 0)
    return f"{shown} and {more} more" if more else shown


def nearest(name: str, known: Iterable[str]) -> str:
    """Return `; did you mean 'x'?` to end a message with, or "" if none of `known` is near.

    A YOLO user's name for one of `known` counts as the nearest.
    """
    name, known = name[:200].lower(), sorted(known)
    for ours in YOLO_NAMES.get(name, ()):
        if ours in known:
            return f"; did you mean {ours!r}?"

    def likeness(other: str) -> float:
        """Compare with a dotted key's ends too: `lr` and `optimiser` are near `optimizer.lr`."""
        other = other.lower()
        ends = (other.rpartition(".")[2], other.partition(".")[0])
        return max(
            SequenceMatcher(None, name, other).ratio(),
            *(0.99 * SequenceMatcher(None, name, end).ratio() for end in ends),
            _NEAR * (name in re.split(r"[._]", other)),  # `batch` is a word of `batch_size`
        )

    best = max(known, key=likeness, default="")
    return f"; did you mean {best!r}?" if best and likeness(best) >= _NEAR else ""


def callable_name(callback: object) -> str:
    """Return the `module:Name` of a function, a class or an object's class."""
    named = callback if hasattr(callback, "__qualname__") else type(callback)
    return f"{named.__module__}:{named.__qualname__}"


def explain_lack_of_memory(error: Exception) -> str | None:
    """Return advice on what to lower if `error` is a failed allocation, and otherwise None."""
    if not isinstance(error, MemoryError) and not _NO_MEMORY.search(str(error)):
        return None
    return (
        f"out of memory ({gist(error) or type(error).__name__}). In training, lower cache_mb or "
        "loader_workers, which a resume allows. Or start a new run, perhaps with --init, with a "
        "higher accumulate, or a lower batch_size or image_size. In predict and evaluate, lower "
        "--image-size"
    )


def gist(error: Exception) -> str:
    """Return the line of MXNet's C++ trace that tells the cause."""
    lines = str(error).strip().splitlines() or [""]
    told = [line for line in lines if "Check failed" in line or "Error" in line]
    return (told or lines)[-1].removeprefix("MXNetError: ")[:300]
