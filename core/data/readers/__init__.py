"""One reader per format. A reader only parses; `..assemble` does what is common to all.

Each has a `DESCRIPTION`, `find(tree, only)`, which gives the files that mark its format, and
`read(files, tree, problems)`, which gives `Labels`.
"""

from pathlib import Path

from ...errors import InputError
from ..problems import Problems
from ..tree import Tree
from . import coco, cvat, label_studio, voc, yolo
from .labels import Labels

# Where a folder holds several formats, the first wins.
_READERS = (coco, cvat, label_studio, voc, yolo)


def read_labels(tree: Tree, only: Path | None, problems: Problems) -> Labels:
    """Reads the file `only`, or else whatever labels the tree holds."""
    found = [(reader, files) for reader in _READERS if (files := reader.find(tree, only))]
    if not found:
        formats = "; ".join(reader.DESCRIPTION for reader in _READERS)
        raise InputError(f"{only or tree.root} is not a data set. Looked for: {formats}")
    (reader, files), *others = found
    labels: Labels = reader.read(files, tree, problems)
    for _, unread in others:
        message = f"not read, as there are {labels.format} labels too; give it as --data to use it"
        problems.note("unused-labels", unread[0], message)
    return labels
