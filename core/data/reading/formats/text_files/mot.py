"""MOTChallenge's gt.txt: frame, track, x, y, width, height, counted, class and visibility."""

import re
from pathlib import Path

from .....problems import Problems
from ...labels import DIFFICULT, PLAIN, Labels, Picture
from ...parsing import numbers, read_lines, split_fields
from ...tree import Tree
from ..common.class_lists import ClassLists
from ..common.files import add_frames, candidates
from ..common.geometry import from_corner

DESCRIPTION = "MOT's gt/gt.txt"
# The challenge's classes, which hold where there is no labels.txt.
_CLASSES = (
    "pedestrian",
    "person on vehicle",
    "car",
    "bicycle",
    "motorbike",
    "non motorized vehicle",
    "static person",
    "distractor",
    "occluder",
    "occluder on the ground",
    "occluder full",
    "reflection",
    "crowd",
)
_OFFICIAL = {Path("/"): dict(enumerate(_CLASSES, 1))}
_LIKE_PEDESTRIANS = ("person on vehicle", "static person", "distractor", "reflection")


def find(tree: Tree, only: Path | None) -> list[Path]:
    files = [file for file in candidates(tree, only, ".txt") if file.stem.lower() == "gt"]
    return [
        file for file in files if not (lines := read_lines(file)) or any(map(_is_row, lines[:20]))
    ]


def _is_row(line: tuple[int, str]) -> bool:
    return bool(re.fullmatch(r'[-+\d\s.,;"eE]+', line[1])) and len(split_fields(line[1])) >= 6


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("MOT", problems)
    labels.class_order = []
    for file in files:
        lists = [f for f in tree.files(".txt") if (f.parent, f.stem) == (file.parent, "labels")]
        names = ClassLists.read(lists, first=1) if lists else None
        labels.class_order += names.order if names else []
        rows, width = [], 0
        for line, text in read_lines(file):
            with labels.noting_errors(file, line):
                if values := numbers(split_fields(text)):
                    if (width := width or len(values)) != len(values):  # as an empty cell makes it
                        raise ValueError(f"it has {len(values)} values, and the first row {width}")
                    rows.append((*_object(values, names, file.parent), line))
                    labels.kind_from({"visibility": len(values) == 9 and 0 <= values[8] < 1})
        frames = _frames(file, {row[0] for row in rows})
        pictures = add_frames(labels, frames, Picture([], str(file), tree.split_of(file), ["/"]))
        for frame, name, corners, kind, line in rows:
            labels.add_box(pictures[frame], name, corners, line, kind)
    return labels


def _object(
    values: list[float], names: ClassLists | None, folder: Path
) -> tuple[int, str, list[float], int]:
    if len(values) < 6 or not values[0].is_integer() or values[0] < 1:
        raise ValueError("a row is a frame, counted from 1, a track, x, y, width and height")
    counted = values[6:7] != [0]
    # With ten values, as in 2015's challenge, the last three are a place in the world.
    label = (
        values[7] if len(values) > 7 and (names or len(values) < 10) and values[7] != -1 else 1.0
    )
    name = (names or ClassLists(_OFFICIAL)).name(label, folder)
    if not names and not counted and name in _LIKE_PEDESTRIANS:
        name = "pedestrian"  # the challenge excuses a detection there
    return int(values[0]), name, from_corner(*values[2:6]), PLAIN if counted else DIFFICULT


def _frames(file: Path, labelled: set[int]) -> dict[int, str]:
    """Return each frame's picture. CVAT numbers a video's from 0, and keeps others' names."""
    sequence = file.parent.parent if file.parent.name.lower() == "gt" else file.parent
    folder = next((f for name in ("img1", "images") if (f := sequence / name).is_dir()), None)
    paths = Tree(folder).pictures if folder else []
    stems = [re.fullmatch(r"(frame_)?(\d{1,9})", Path(path).stem) for path in paths]
    numbered = {int(stem[2]): path for stem, path in zip(stems, paths, strict=True) if stem}
    from_zero = 0 in numbered or any(stem and stem[1] for stem in stems)
    frames = {number + from_zero: path for number, path in numbered.items()}
    if not frames.keys() & labelled:
        frames = dict(enumerate(paths, 1))
    return {frame: f"{sequence.name}/img1/{frame:06}" for frame in labelled} | frames
