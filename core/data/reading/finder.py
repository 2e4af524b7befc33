"""Finds the picture that a label file speaks of."""

import operator
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from ...errors import some_of
from ..images import SUFFIXES
from ..splits import split_named
from .labels import Picture
from .tree import Tree

# Label Studio puts eight hex digits in front of an upload's name; other tools a UUID or an MD5.
_UPLOAD_HASH = re.compile(
    r"^(?:[0-9a-f]{8}(?:(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})?|[0-9a-f]{32})[-_]+"
)


class AmbiguousPictureError(Exception):
    pass


class Finder:
    """Looks where the labels say, then by file name in each of `trees` in turn."""

    def __init__(self, trees: list[Tree], only_in_trees: bool) -> None:
        self._indices = [_Index(tree) for tree in trees]
        self._only_in_trees = only_in_trees

    def find(self, picture: Picture) -> str | None:
        """The first of the picture's names that leads to a file decides."""
        for written in picture.names:
            name = written.strip().replace("\\", "/")
            if not self._only_in_trees:
                for folder in picture.folders:
                    path = os.path.join(folder, name)
                    if _suffix(name) and os.path.isfile(path):
                        return os.path.normpath(path)
            for index in self._indices:
                if candidates := index.named(name):
                    return _nearest(candidates, name, picture)
        return None


class _Index:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in self._tree.pictures:
            paths[_stem(path)].append(path)
        return paths

    def named(self, name: str) -> list[str]:
        """The pictures of that name, or else those that differ from it in the least way."""
        plain = unquote(name.split("?d=")[-1].split("?")[0]).rpartition("/")[2]
        for base in (name.rpartition("/")[2], plain, _UPLOAD_HASH.sub("", plain)):
            if alike := self._by_stem.get(_stem(base)):
                exact = [path for path in alike if path.endswith("/" + base)]
                same_case = [path for path in alike if _bare(path) == _bare(base)]
                return exact or same_case or alike
        return []


def _nearest(candidates: list[str], name: str, picture: Picture) -> str:
    """Among namesakes: by the folders written before the name, the split, then the label file."""
    if len(candidates) == 1:
        return candidates[0]
    written = name.split("/")[-2::-1]
    source = Path(picture.source).parent.parts

    def closeness(path: str) -> tuple[int, bool, int, int]:
        folders = Path(path).parent.parts
        return (
            _common_start(written, folders[::-1]),
            picture.split is not None and picture.split in map(split_named, folders[-3:]),
            _common_start(source, folders),
            _common_start(source[::-1], folders[::-1]),
        )

    best = max(map(closeness, candidates))
    nearest = [path for path in candidates if closeness(path) == best]
    if len({os.path.realpath(path) for path in nearest}) > 1:
        raise AmbiguousPictureError(
            f"the picture {name!r} is ambiguous: it could be {some_of(nearest)}; "
            "name the right folder with --images"
        )
    return nearest[0]


def _common_start(a: Sequence[str], b: Sequence[str]) -> int:
    return sum(takewhile(bool, map(operator.eq, a, b)))


def _suffix(name: str) -> str:
    suffix = name[name.rfind(".") :]
    return suffix if suffix.lower() in SUFFIXES else ""


def _bare(path: str) -> str:
    name = path.rpartition("/")[2]
    return name.removesuffix(_suffix(name))


def _stem(path: str) -> str:
    """Windows and macOS ignore case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", _bare(path)).casefold()
