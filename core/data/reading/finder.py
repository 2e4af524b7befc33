"""Finds the picture that a label file speaks of."""

import operator
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import product, takewhile
from typing import NamedTuple
from urllib.parse import unquote

from ...errors import some_of
from ...media.images import SUFFIXES
from ...names import from_utf8
from ...problems import Problems
from ..splits import split_named, split_of_folders
from .labels import Picture, origins
from .tree import Tree, slashed

# Label Studio puts eight hex digits in front of an upload's name; other tools a UUID or an MD5.
_UPLOAD_HASH = re.compile(
    r"^(?:[0-9a-f]{8}(?:(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})?|[0-9a-f]{32})[-_]+"
)
_VOC_MASKS = re.compile(r"(?i)/Segmentation(Class|Object)\w*/")
_PICTURE_FOLDERS = ("images", "jpegimages")


class _AmbiguousPictureError(Exception):
    pass


class _Match(NamedTuple):
    path: str  # with `/` between its parts, as all paths in this module
    rank: int  # which of the picture's names led to it
    exact: bool  # it is where the labels say, and was not found by its file name alone


class Finder:
    """Finds picture files: where the labels say, and then by file name in each of `trees`."""

    def __init__(self, trees: list[Tree], only_in_trees: bool) -> None:
        self._indices = [_Index(tree) for tree in trees]
        self._only_in_trees = only_in_trees

    def find_all(self, pictures: list[Picture], problems: Problems) -> list[str | None]:
        """Return each picture's path, or None, with a problem, if it is missing or ambiguous."""
        matches: dict[int, _Match] = {}
        for index, picture in enumerate(pictures):
            try:
                if match := self._find(picture):
                    matches[index] = match
                else:
                    _warn_missing(picture, "", problems)
            except _AmbiguousPictureError as error:
                problems.error("ambiguous-picture", picture.source, str(error), picture.line)
        if not all(match.exact for match in matches.values()):
            wrong = _claimed_by_others(pictures, matches) | _in_wrong_folder(pictures, matches)
            for index in sorted(wrong):
                namesake = matches.pop(index).path
                _warn_missing(pictures[index], f"; {namesake} is another of that name", problems)
        paths = {index: match.path.replace("/", os.sep) for index, match in matches.items()}
        return [paths.get(index) for index in range(len(pictures))]

    def _find(self, picture: Picture) -> _Match | None:
        """Return the file that the first usable one of the picture's names leads to."""
        for rank, written in enumerate(picture.names):
            name = written.strip().replace("\\", "/")
            if not self._only_in_trees and _suffix(name):
                spellings = dict.fromkeys((name, from_utf8(name)))
                for spelling, folder in product(spellings, picture.folders):
                    if os.path.isfile(path := os.path.join(folder, spelling)):
                        return _Match(slashed(os.path.normpath(path)), rank, True)
            for index in self._indices:
                if candidates := index.named(name):
                    # In a folder that was named for the pictures, a.jpg is not deep/a.jpg.
                    as_named = slashed(os.path.join(index.root, name))
                    if self._only_in_trees and not picture.split and as_named in candidates:
                        candidates = [as_named]
                    return _Match(_nearest(candidates, name, picture), rank, False)
        return None


class _Index:
    def __init__(self, tree: Tree) -> None:
        self._tree, self.root = tree, tree.root

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in map(slashed, self._tree.pictures):
            if not _VOC_MASKS.search(path, len(str(self._tree.root))):
                paths[_stem(path)].append(path)
        return paths

    @cached_property
    def _by_uploaded_stem(self) -> dict[str, list[str]]:
        """The paths by the names Label Studio gives uploads: `_` for spaces, no punctuation."""
        paths: dict[str, list[str]] = defaultdict(list)
        for stem, alike in self._by_stem.items():
            paths[re.sub(r"[^-\w.]", "", stem.strip().replace(" ", "_"))] += alike
        return paths

    def named(self, name: str) -> list[str]:
        """Return the pictures of this name, or else those whose names differ from it least."""
        plain = _plain(name).rpartition("/")[2]
        unhashed = _UPLOAD_HASH.sub("", plain)
        for base in (name.rpartition("/")[2], plain, unhashed):
            if alike := self._by_stem.get(_stem(base)):
                if len(alike) == 1:
                    return alike
                exact = [path for path in alike if path.endswith("/" + base)]
                same_case = [path for path in alike if _bare(path) == _bare(base)]
                return exact or same_case or alike
        uploaded = unhashed != plain or "/upload/" in name
        return self._by_uploaded_stem.get(_stem(unhashed), []) if uploaded else []


def _warn_missing(picture: Picture, remark: str, problems: Problems) -> None:
    message = f"the picture {' or '.join(map(repr, picture.names[:2]))} is missing{remark}"
    problems.warn("missing-picture", picture.source, message, picture.line)


def _closeness(path: str, name: str, picture: Picture) -> tuple[int, ...]:
    """Rank a file: by the folders in the written name, the split, then the label file's place."""
    folders, source = path.split("/")[:-1], slashed(picture.source).split("/")[:-1]
    return (
        common_end(_plain(name).split("/")[:-1], folders),
        picture.split is not None and picture.split in map(split_named, folders[-3:]),
        common_start(source, folders),
        common_end(source, folders),
    )


def _nearest(candidates: list[str], name: str, picture: Picture) -> str:
    if len(candidates) == 1:
        return candidates[0]
    file_names = {_plain(other).rpartition("/")[2] for other in picture.names}

    def merit(path: str) -> tuple[int, ...]:
        *_, folder, file_name = path.split("/")
        customary = folder.lower() in _PICTURE_FOLDERS
        return *_closeness(path, name, picture), file_name in file_names, customary

    best = max(map(merit, candidates))
    nearest = [path for path in candidates if merit(path) == best]
    if len({os.path.realpath(path) for path in nearest}) > 1:
        raise _AmbiguousPictureError(
            f"the picture {name!r} is ambiguous: it could be {some_of(nearest)}; "
            "name the right folder with --images"
        )
    return nearest[0]


def _claimed_by_others(pictures: list[Picture], matches: dict[int, _Match]) -> set[int]:
    """Return the pictures that were matched with a file which other labels name more exactly."""
    claims = defaultdict(list)
    for index, match in matches.items():
        claims[match.path].append(index)

    def merit(index: int) -> tuple[int, ...]:
        path, rank, exact = matches[index]
        picture = pictures[index]
        return -rank, exact, *_closeness(path, picture.names[rank], picture)

    winners: dict[int, int] = {}
    for rivals in claims.values():
        if len(rivals) > 1:
            best = max(rivals, key=merit)
            winners |= {i: best for i in rivals if not matches[i].exact and merit(i) < merit(best)}
    if not winners:
        return set()
    # An export that has no picture of its own is another version of the winner's labels.
    origin = origins(pictures)
    with_pictures = {origin[index] for index in matches if index not in winners}
    return {
        index
        for index, winner in winners.items()
        if origin[index] in with_pictures or pictures[index].split != pictures[winner].split
    }


def _in_wrong_folder(pictures: list[Picture], matches: dict[int, _Match]) -> set[int]:
    """Return the pictures that were matched with a file of another camera or split."""

    @cache
    def split_at(folder: str) -> str | None:
        return split_of_folders(folder.split("/")[:-4:-1])

    # For each picture, the folder's name and the split: as the labels have them, and as found.
    places = {}
    for index, (path, rank, _) in matches.items():
        picture, folder = pictures[index], path.rpartition("/")[0]
        written = _plain(picture.names[rank]).rpartition("/")[0].rpartition("/")[2]
        own_split = split_at(slashed(picture.source).rpartition("/")[0]) == picture.split
        places[index] = (
            (written, folder.rpartition("/")[2]),
            (picture.split if own_split else None, split_at(folder)),
        )
    strayed: set[int] = set()
    for aspect in (0, 1):
        pairs = {index: place[aspect] for index, place in places.items()}
        real = {said for said, found in pairs.values() if said and said == found}
        for index, (said, found) in pairs.items():
            elsewhere = found in real if aspect == 0 else found is not None
            if said in real and found != said and elsewhere and not matches[index].exact:
                strayed.add(index)
    return strayed


def _plain(name: str) -> str:
    """Return the path in a link, such as Label Studio's `/data/local-files/?d=photos%5Ca.jpg`."""
    return unquote(name.split("?d=")[-1].split("?")[0], errors="surrogateescape").replace("\\", "/")


def common_end(a: Sequence[str], b: Sequence[str]) -> int:
    return common_start(a[::-1], b[::-1])


def common_start(a: Sequence[str], b: Sequence[str]) -> int:
    return sum(takewhile(bool, map(operator.eq, a, b)))


def _suffix(name: str) -> str:
    suffix = name[name.rfind(".") :]
    return suffix if suffix.lower() in SUFFIXES else ""


def _bare(path: str) -> str:
    name = path.rpartition("/")[2]
    return name.removesuffix(_suffix(name))


def _stem(path: str) -> str:
    """Return a file's stem in one case and one form of accents, which Windows and macOS ignore."""
    return unicodedata.normalize("NFC", _bare(path)).casefold()
