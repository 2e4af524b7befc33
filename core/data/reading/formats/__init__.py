"""One reader per format. A reader only parses; `..assemble` does what is common to all.

Each has a `DESCRIPTION`, `find(tree, only)`, which gives the files that mark its format, and
`read(files, tree, problems)`, which gives `Labels`. Each of `WRITERS` has `PICTURES`, the folder
that its pictures belong in, and `write(folder, classes, splits)`.
"""

import shlex
from pathlib import Path

from ....errors import InputError, some_of
from ....media import images
from ....problems import Problems
from .. import first_edition
from ..labels import Labels
from ..locating import EDITION, FIRST_EDITION
from ..tree import Tree
from .common.class_lists import find_class_lists
from .common.files import candidates
from .common.split_lists import apply_split_lists
from .common.tables import SUFFIXES
from .csv_files import csv_headerless, csv_table, vertex
from .json_files import (
    coco,
    coco_writing,
    create_ml,
    hugging_face,
    label_studio,
    labelme,
    sagemaker,
    via,
)
from .text_files import dota, keras, kitti, mot, yolo
from .xml_files import cvat, voc

# Where a folder holds several formats, the first wins.
_READERS = [
    coco,
    cvat,
    label_studio,
    voc,
    yolo,
    csv_table,
    via,
    labelme,
    keras,
    sagemaker,
    create_ml,
    hugging_face,
    dota,
    kitti,
    mot,
    vertex,
    csv_headerless,
]
WRITERS = {"coco": coco_writing, "voc": voc, "yolo": yolo, "cvat": cvat, "dota": dota}
TO_CONVERT = (".rec", ".lst", ".roidb")
_DESCRIBING = (".json", ".xml", ".yaml", ".yml", ".csv", ".jsonl", ".manifest")
_HOW_TO_LABEL = """A data set needs a box around each object.
  To find everyday objects:  rexdet predict --checkpoint coco PHOTOS --draw found
  To label them:             rexdet label PHOTOS --classes A,B
  To choose what to label:   rexdet suggest --checkpoint coco PHOTOS --count 20 --copy round1
The guide docs/labelling.md goes from unlabelled photos to a detector."""


def read_labels(
    tree: Tree, only: Path | None, problems: Problems, edition: int = EDITION
) -> Labels:
    """Read the label file `only`, or else whatever labels the tree holds."""
    found = [(reader, files) for reader in _READERS if (files := reader.find(tree, only))]
    of_kitti = set(dict(found).get(kitti, ()))
    if len(found) > 1 and yolo in dict(found) and not yolo.has_rows(tree, of_kitti):
        found = [pair for pair in found if pair[0] is not yolo]
    empty = [f for f in ([only] if only else tree.files(*_DESCRIBING)) if not f.stat().st_size]
    old = [
        f for f in ([only] if only else tree.files(*TO_CONVERT)) if f.suffix.lower() in TO_CONVERT
    ]
    if old and (only or not found):
        raise InputError(
            f"{old[0]} must be converted first: rexdet convert {shlex.quote(str(old[0]))} --out "
            "FOLDER, and then give --data FOLDER"
        )
    if tree.unreadable and not (found or only):
        closed = some_of(f"{path} ({cause})" for path, cause in tree.unreadable.items())
        raise InputError(f"no labels were found in {tree.root}, but this cannot be read: {closed}")
    if empty and not found:
        raise InputError(f"{only or tree.root} is not a data set: {some_of(empty)} is empty")
    if not found:
        raise InputError(_explain_no_labels(tree, only))
    (reader, files), *others = found
    if reader is vertex and edition == FIRST_EDITION:
        files = first_edition.vertex_files(files)
    labels: Labels = reader.read(files, tree, problems)
    if reader not in (voc, yolo):  # which have their own ways with lists
        apply_split_lists(labels, tree)
    numbered = labels.classes and all(name.isdigit() for name in labels.classes)
    for file in find_class_lists(tree) if numbered and not labels.class_order else []:
        problems.warn("unused-list", file, f"not read: {labels.format} labels name their classes")
    for file in empty:
        if file not in files:
            problems.warn("unused-labels", file, "not read, as it is empty")
    for unread in (unread for _, unread in others if unread[0] not in files):
        message = f"not read, as there are {labels.format} labels too; give it as --data to use it"
        problems.note("unused-labels", unread[0], message)
    return labels


def _explain_no_labels(tree: Tree, only: Path | None) -> str:
    """Return the message for a path in which no reader found labels."""
    given = only or tree.root
    has_pictures = only.suffix.lower() in images.SUFFIXES if only else bool(tree.pictures)
    unknown = candidates(tree, only, *_DESCRIBING, ".txt", ".tsv", ".zip")
    if has_pictures and not unknown:
        return f"{given} has pictures, but no labels. {_HOW_TO_LABEL}"
    hint = ""
    if tables := candidates(tree, only, *SUFFIXES):
        hint = f": no header in {some_of(tables)} names both a picture and a box"
    elif has_pictures:
        hint = f": no labels were recognised in {some_of(unknown)}"
    if zips := some_of(() if only else tree.files(".zip")):
        hint += f"; if the labels are in {zips}, unpack that first"
    formats = "; ".join(reader.DESCRIPTION for reader in _READERS)
    message = f"{given} is not a data set{hint}. Looked for: {formats}"
    return f"{message}\nAre the pictures unlabelled? {_HOW_TO_LABEL}" if has_pictures else message
