"""The keys of YOLO's data.yaml that describe keypoints, and the end of a row that holds them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from .....structures.keypoints import PERSON_SIGMAS, Skeleton, can_mirror, mirrored_order, numbered
from ....records import Record
from ...labels import Labels
from ...parsing import numbers
from .yolo_rows import Pose

_PERSON = Skeleton.of(list(PERSON_SIGMAS))


def pose_in_yaml(file: Path, settings: dict[str, Any], labels: Labels) -> Pose | None:
    """Declare each class's keypoints, and return how the rows have them, if the file says so."""
    if "kpt_shape" not in settings:
        return None
    pose = Pose(3)
    with labels.reading_points(file, "`kpt_shape`"):
        count, step = map(int, numbers(settings["kpt_shape"]))
        if step not in (2, 3) or not numbered(count):
            raise ValueError("it is the number of points, and then 2 or 3")
        pose = Pose(step, count)
        for key, name in _classes(settings).items():
            labels.declare(name, _skeleton(file, settings, key, count, labels))
    return pose


def _classes(settings: dict[str, Any]) -> dict[str, str]:
    names = settings["names"]
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    return {} if isinstance(names, str) else {str(key): name.strip() for key, name in pairs}


def _skeleton(
    file: Path, settings: dict[str, Any], key: str, count: int, labels: Labels
) -> Skeleton:
    """Return a class's skeleton. It may name fewer points than the rows have room for."""
    skeleton = Skeleton.of(numbered(count))
    with labels.reading_points(file, "`kpt_names`"):
        if (names := (settings.get("kpt_names") or {}).get(key)) is not None:
            if not isinstance(names, list) or len(names) > count:
                raise ValueError(f"a class has a list of up to {count} names")
            skeleton = Skeleton.of([name.strip() for name in names])
    with labels.reading_points(file, "`flip_idx`"):
        if flips := numbers(settings.get("flip_idx") or [])[: len(skeleton)]:
            skeleton = Skeleton.of(skeleton.names, list(map(int, flips)))
    if skeleton.flips == _PERSON.flips:  # COCO's people, whatever the points are called
        skeleton = replace(skeleton, sigmas=_PERSON.sigmas)
    with labels.reading_points(file, "`kpt_oks_sigmas`"):
        if sigmas := numbers(settings.get("kpt_oks_sigmas") or [])[: len(skeleton)]:
            skeleton = Skeleton.of(skeleton.names, skeleton.flips, sigmas=sigmas)
    return skeleton


def pose_settings(skeletons: Sequence[Skeleton]) -> dict[str, Any]:
    """Return the keys for data.yaml. It has one `flip_idx` and one list of sigmas for all."""
    if not skeletons:
        return {}
    longest = max(skeletons, key=len)
    settings: dict[str, Any] = {"kpt_shape": [len(longest), 3]}
    order = mirrored_order([longest], len(longest))[0].tolist()
    if can_mirror(skeletons) and all(
        list(one.flips or ()) == order[: len(one)] for one in skeletons
    ):
        settings["flip_idx"] = order
    if longest.sigmas != Skeleton.of(longest.names).sigmas:
        settings["kpt_oks_sigmas"] = list(longest.sigmas)
    return settings | {"kpt_names": {n: list(one.names) for n, one in enumerate(skeletons)}}


def pose_rows(record: Record) -> list[str]:
    """Return what follows each object's box in its row: nothing, if there are no keypoints."""
    if record.keypoints is None:
        return [""] * len(record)
    return [
        "".join(f" {x / record.width:.8f} {y / record.height:.8f} {v:g}" for x, y, v in points)
        for points in record.keypoints.tolist()
    ]
