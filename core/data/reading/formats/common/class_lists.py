"""Files that name the classes which the labels only number."""

from pathlib import Path

from .....problems import DataError
from ...finder import common_start
from ...parsing import read_lines
from ...tree import Tree

_NAMES = ("classes.txt", "_classes.txt")
# These could also be the label file of a picture, or a table of boxes.
_LESS_SURE_NAMES = ("labels.txt", "label_list.txt", "class_names.txt", "labelmap.txt")


def is_class_list(file: Path) -> bool:
    return file.suffix.lower() in (".names", ".labels") or file.name.lower() in _NAMES


def find_class_lists(tree: Tree) -> list[Path]:
    files = tree.files(".txt", ".names", ".labels")
    return [file for file in files if is_class_list(file)] or [
        file
        for file in files
        if file.name.lower() in _LESS_SURE_NAMES
        and any(name[:1].isalpha() for _, name in read_lines(file)[:1])
    ]


def read_class_list(file: Path) -> list[str]:
    """Read the names in a classes.txt or obj.names. Line 1 is class 0."""
    lines = read_lines(file)
    if not lines:
        raise DataError(file, "the class list is empty")
    for expected, (line, _) in enumerate(lines, 1):
        if line != expected:
            message = "a blank line makes the numbers of the classes after it ambiguous"
            raise DataError(file, message, expected)
    return [name for _, name in lines]


class ClassLists:
    """A data set's class lists. Each label file goes by the nearest, as splits may differ."""

    def __init__(self, by_folder: dict[Path, dict[int, str]]) -> None:
        self._by_folder = by_folder
        self._nearest: dict[Path, dict[int, str]] = {}
        self.order = [name for names in by_folder.values() for name in names.values()]

    @classmethod
    def read(cls, files: list[Path], first: int = 0) -> "ClassLists":
        lists: dict[Path, dict[int, str]] = {}
        for file in files:
            names = dict(enumerate(read_class_list(file), first))
            if lists.setdefault(file.parent, names) != names:
                raise DataError(
                    file, "another class list in this folder says otherwise; remove one"
                )
        return cls(lists)

    def name(self, number: float, folder: Path) -> str:
        """Return a class's name for a label file in `folder`. With no list, it is the number."""
        names = self._nearest.get(folder)
        if names is None:
            shared = {at: common_start(at.parts, folder.parts) for at in self._by_folder}
            names = self._by_folder[max(shared, key=shared.__getitem__)] if shared else {}
            self._nearest[folder] = names
        if not number.is_integer() or number < 0 or (self._by_folder and number not in names):
            known = f": there are {len(names)}, numbered from {min(names)}" if names else ""
            raise ValueError(f"unknown class {number:g}{known}")
        return names[int(number)] if names else str(int(number))
