"""Create ML's JSON: a list of pictures, whose boxes go by their centres, in pixels."""

import re
from pathlib import Path
from typing import Any

from .....problems import Problems
from ...labels import Labels, Picture
from ...parsing import class_name, numbers, peek, read_json
from ...tree import Tree
from ..common.files import candidates, folders_near, picture_files, with_splits
from ..common.geometry import from_centre

DESCRIPTION = "Create ML's JSON"


def find(tree: Tree, only: Path | None) -> list[Path]:
    """Return Create ML's files. labelImg writes one for each picture."""
    mark = rb'"(image|imagefilename|imageFilename)"\s*:\s*"'
    files = picture_files(candidates(tree, only, ".json"), mark)
    return [file for file in files if re.match(rb'(?s)\[.*"annotations?"\s*:\s*\[', peek(file))]


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("Create ML", problems, place_name="entry")
    # The name of one picture's file, such as test_tube.json, says nothing of its split.
    stems = {Path(path).stem for path in tree.pictures}
    single = [(file, tree.split_of(file)) for file in files if file.stem in stems]
    whole = [file for file in files if file.stem not in stems]
    for file, split in [*single, *with_splits(whole, tree, labels)]:
        folders = folders_near(file)
        with labels.noting_errors(file):
            for place, entry in enumerate(read_json(file, list[dict[str, Any]]), 1):
                with labels.reading_entry(file, f"entry {place}"):
                    entry = {key.lower(): value for key, value in entry.items()}
                    name = str(entry.get("imagefilename") or entry["image"])
                    picture = labels.add_picture(Picture([name], str(file), split, folders))
                    for one in (
                        entry["annotation" if "annotation" in entry else "annotations"] or []
                    ):
                        _add(one, picture, place, labels)
    return labels


def _add(one: dict[str, Any], picture: int, place: int, labels: Labels) -> None:
    corners = from_centre(*numbers(one.pop("coordinates"), "x", "y", "width", "height"))
    name = one.pop("label")
    one.pop("type", None)  # always a rectangle
    labels.add_box(picture, class_name(name), corners, place, labels.kind_from(one))
