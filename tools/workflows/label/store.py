"""The labels on disk: one LabelMe file for each picture that somebody has begun.

A save returns only once the file is whole and on the disk. It names the revision that it changes,
which is the checksum of the file, so it never replaces what another tab or program has written.
"""

import hashlib
import json
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, Literal

import msgspec

from ....core import limits
from ....core.data.reading.formats.common.files import relative_name
from ....core.data.reading.parsing import read_json
from ....core.data.reading.tree import Tree
from ....core.data.records import Record
from ....core.data.splits import split_of_folders
from ....core.errors import InputError, RexdetError
from ....core.files import atomic_write, lock_if_free, write_output, writing
from ....core.media.images import Header, read_header
from ....core.names import as_utf8, from_utf8
from ....core.problems import DataError
from ....core.structures.keypoints import MOST_POINTS, Skeleton, united
from . import annotations
from .annotations import Annotation, Document

NOTES, _LOCK = ".rexdet-label.json", ".rexdet-label.lock"  # hidden, so that no reader takes them
MOST_BYTES = 64 * limits.MB  # of one picture's labels
Status = Literal["todo", "begun", "done", "damaged"]


class ConflictError(RexdetError):
    """The labels on disk are not those that the change was made to."""


class Notes(msgspec.Struct):
    """What the folder remembers beside the labels."""

    photos: str  # the folder of pictures, from this one
    classes: dict[str, str] = {}  # in order, each with the words that a model looks for, or ""
    skeletons: dict[str, Skeleton] = {}  # of the classes that have keypoints
    renaming: tuple[str, str] | None = None  # a class's old and new name, until all files have it
    renamed: dict[str, str] = {}  # today's name for each earlier one, which checkpoints may have
    port: int = 0
    run: str | None = None  # the last one that the page has started
    chosen: list[str] = []  # the pictures that were last chosen to come next
    findings: list[dict[str, Any]] | None = None  # of `audit`, less those that are settled


@dataclass(eq=False)
class Entry:
    """A listed picture, with a summary of its labels."""

    id: str
    image: Path
    name: str  # its path from the folder of pictures
    file: Path | None = None  # of its labels, once it has one
    status: Status = "todo"
    counts: Counter[str] = field(default_factory=Counter)  # of a person's boxes, by class
    order: int = 0  # n if it was the nth to be finished in the page
    accepted: int = 0
    corrected: int = 0
    stamp: int = 0  # the store's `clock` at its last change


class Store:
    """A folder of labels for a list of pictures. Any thread may call it."""

    def __init__(self, folder: Path, photos: Path, pictures: list[Path]) -> None:
        self.folder, self.photos = folder, photos
        self.clock = 1  # rises with every change
        self.entries = {one.id: one for one in map(self._new_entry, pictures)}
        self._lock = threading.RLock()
        self.notes = self._read_notes()
        self._attach_files()
        self._finish_renaming()

    @property
    def classes(self) -> list[str]:
        return list(self.notes.classes)

    def todays_name(self, name: str) -> str:
        """Return what a class is called now, which may have been renamed since."""
        return name if name in self.notes.classes else self.notes.renamed.get(name, name)

    def finished(self) -> list[Entry]:
        """Return the finished pictures: the imported ones, and then the others in their order."""
        done = (entry for entry in self.entries.values() if entry.status == "done")
        return sorted(done, key=lambda entry: (entry.order, entry.id))

    def read(self, entry: Entry, header: Header) -> tuple[Annotation, str]:
        """Return a picture's labels and their revision, unless they are for another size."""
        with self._lock, _understood(entry.file):
            document, revision = self.document(entry)
            width, height = document["imageWidth"], document["imageHeight"]
            if (width, height) != (header.width, header.height):
                sizes = f"{width} x {height}, and it is now {header.width} x {header.height}"
                raise DataError(entry.file, f"these labels are for a picture of {sizes}")
            return annotations.annotation_of(document), revision

    def record(self, entry: Entry, classes: list[str]) -> Record:
        """Return a picture's labels for a model to learn from."""
        with self._lock, _understood(entry.file):
            return annotations.record_of(self.document(entry)[0], entry.image, classes)

    def document(self, entry: Entry) -> tuple[Document, str]:
        """Return a picture's LabelMe document and its revision, which is "" before any save."""
        if not entry.file or not entry.file.exists():
            header = read_header(entry.image)
            return annotations.blank_document(header.width, header.height), ""
        with _understood(entry.file):
            limits.check_size(entry.file, MOST_BYTES)
            revision = _checksum(entry.file.read_bytes())
            return read_json(entry.file, Document), revision

    def save(self, entry: Entry, annotation: Annotation, revision: str) -> str:
        """Write a picture's labels in place of those of `revision`, and return the new revision.

        A save that is repeated, as after a lost answer, succeeds and changes nothing.
        """
        with self._lock:
            self._finish_renaming()
            document, current = self.document(entry)
            order = entry.order
            if annotation.finished and not order and entry.status != "done":
                order = 1 + max(one.order for one in self.entries.values())
            with _understood(entry.file or entry.name):
                changed = annotations.with_annotation(document, annotation, order)
                changed = annotations.with_skeletons(changed, self.notes.skeletons)
            file = entry.file or self._free_file(entry)
            content = encoded(changed, entry.image, file)
            if _checksum(content) != current:
                if revision != current:
                    raise ConflictError(f"{entry.name} was changed in another tab or program")
                _write_durably(file, content)
            entry.file = file
            self._summarise(entry, changed)
            return _checksum(content)

    def adopt(self, entry: Entry, document: Document, split: str | None) -> None:
        """Give a picture that has no labels here a copy of those in another data set."""
        with self._lock:
            if not entry.file:
                file = self._free_file(entry, split)
                with _understood(entry.name):
                    self._summarise(entry, document)
                write_output(file, encoded(document, entry.image, file))
                entry.file = file

    def add_classes(self, prompts: Mapping[str, str]) -> None:
        """Add the classes that are new, and take the prompts that are not empty."""
        _check_names(*prompts)
        with self._lock:
            known = self.notes.classes
            self.remember(classes=known | {k: v or known.get(k, "") for k, v in prompts.items()})

    def rename_class(self, old: str, new: str) -> None:
        """Rename a class in every file. If that is cut short, it is finished before any save."""
        _check_names(new)
        with self._lock:
            self._finish_renaming()
            if old not in self.notes.classes:
                raise InputError(f"there is no class {old!r}")
            if new in self.notes.classes:
                raise InputError(f"there is a class {new!r} already")
            classes = {new if name == old else name: v for name, v in self.notes.classes.items()}
            renamed = {k: new if v == old else v for k, v in self.notes.renamed.items()}
            skeletons = {new if k == old else k: v for k, v in self.notes.skeletons.items()}
            self.remember(
                classes=classes,
                skeletons=skeletons,
                renaming=(old, new),
                renamed=renamed | {old: new},
            )
            self._finish_renaming()

    def remove_class(self, name: str) -> None:
        """Forget a class that has no box."""
        with self._lock:
            if boxes := sum(entry.counts[name] for entry in self.entries.values()):
                raise InputError(f"{name!r} cannot be removed while it has boxes: {boxes}")
            self.remember(
                classes={k: v for k, v in self.notes.classes.items() if k != name},
                skeletons={k: v for k, v in self.notes.skeletons.items() if k != name},
            )

    def adopt_skeletons(self, classes: Sequence[str], skeletons: Sequence[Skeleton]) -> None:
        """Give our classes the keypoints that a data set or a checkpoint has for them."""
        with self._lock:
            theirs = dict(zip(map(self.todays_name, classes), skeletons, strict=False))
            self.remember(skeletons=self._united(theirs))

    def add_keypoints(self, name: str, points: Sequence[str]) -> None:
        """Give a class further keypoints, after those that it has."""
        with self._lock:
            known = self._skeleton(name)
            if not (new := [one for one in dict.fromkeys(points) if one not in known.names]):
                return
            if len(known) + len(new) > MOST_POINTS:
                raise InputError(f"a class has up to {MOST_POINTS} keypoints")
            longer = Skeleton.of([*known.names, *new], links=known.links)
            self.remember(skeletons=self.notes.skeletons | {name: longer})

    def remove_keypoint(self, name: str, point: str) -> None:
        """Take a keypoint that no object has from a class, and from the files that declare it."""
        with self._lock:
            known, uses = self._skeleton(name), 0
            for entry in (one for one in self.entries.values() if one.counts[name]):
                shapes = annotations.annotation_of(self.document(entry)[0], False).own_shapes
                uses += sum(p.name == point for s in shapes if s.label == name for p in s.keypoints)
            if uses:
                raise InputError(f"{point!r} cannot be removed while objects have it: {uses}")
            kept = [place for place, one in enumerate(known.names) if one != point]
            links = [list(map(kept.index, link)) for link in known.links if {*link} <= {*kept}]
            shorter = Skeleton.of([known.names[place] for place in kept], links=links)
            self.remember(skeletons=(skeletons := self.notes.skeletons | {name: shorter}))
            self._rewrite(lambda document: annotations.with_skeletons(document, skeletons))

    def remember(self, **changes: Any) -> None:
        """Change the notes, on disk first."""
        with self._lock:
            notes = msgspec.structs.replace(self.notes, **changes)
            if notes != self.notes or not (self.folder / NOTES).exists():
                _write_durably(self.folder / NOTES, msgspec.json.encode(notes))
                self.notes = notes

    def _new_entry(self, image: Path) -> Entry:
        path, root = str(image), os.path.join(self.photos, "")  # `Path.relative_to` is slow
        name = path[len(root) :] if path.startswith(root) else image.name
        return Entry(picture_id(path), image, as_utf8(name.replace(os.sep, "/")))

    def _read_notes(self) -> Notes:
        """Return the notes, unless they are of other pictures, whose names may be the same."""
        photos, file = relative_name(self.photos, self.folder), self.folder / NOTES
        if not file.exists():
            return Notes(photos)
        notes: Notes = read_json(file, Notes)
        theirs = photos_of(self.folder)
        if theirs.exists() and not theirs.samefile(self.photos):
            raise InputError(f"{self.folder} holds the labels of {theirs}: give another --out")
        return notes

    def _attach_files(self) -> None:
        """Give each file to its picture, and mend its path if either folder has been moved."""
        by_place = {os.path.splitext(one.name)[0]: one for one in self.entries.values()}
        by_place |= {one.name: one for one in self.entries.values()}
        for file in Tree(self.folder).files(".json"):
            place = as_utf8(file.relative_to(self.folder).with_suffix("").as_posix())
            entry = by_place.get(place) or by_place.get(place.partition("/")[2])
            try:
                with _understood(file):
                    document = read_json(file, Document)
                    self._attach(file, document, entry)
            except DataError:
                if entry and not entry.file:
                    entry.file, entry.status = file, "damaged"
        if (photos := relative_name(self.photos, self.folder)) != self.notes.photos:
            self.remember(photos=photos)

    def _attach(self, file: Path, document: Document, in_its_place: Entry | None) -> None:
        written = from_utf8(document["imagePath"].replace("\\", "/"))
        path = os.path.normpath(file.parent / written)
        entry = self.entries.get(picture_id(path))
        if not entry and in_its_place and not os.path.exists(path):
            namesake = in_its_place.image.with_name(os.path.basename(path))
            if entry := self.entries.get(picture_id(str(namesake))):
                _write_durably(file, encoded(document, entry.image, file))
        if entry:
            self._summarise(entry, document)
            entry.file = file

    def _free_file(self, entry: Entry, split: str | None = None) -> Path:
        """Return a path for a picture's labels, in the folder of its split if it has one."""
        name = Path(from_utf8(entry.name))
        if split and split_of_folders(name.parts[:-1]) != split:
            name = split / name
        stems = (f"{name.stem}-{number}" if number > 1 else name.stem for number in count(1))
        files = (self.folder / name.parent / f"{stem}.json" for stem in stems)
        if not os.path.lexists(first := next(files)):
            return first
        whole_name = first.with_name(f"{name.name}.json")  # a.png beside a.jpg
        return next(f for group in ([whole_name], files) for f in group if not os.path.lexists(f))

    def _summarise(self, entry: Entry, document: Document) -> None:
        annotation = annotations.annotation_of(document, outlines=False)
        entry.status = "done" if annotation.finished else "begun"
        entry.counts = Counter(shape.label for shape in annotation.own_shapes)
        entry.order = annotations.place_in_order(document)
        entry.accepted, entry.corrected = annotation.accepted, annotation.corrected
        leaving = self.notes.renaming[0] if self.notes.renaming else None
        names = (shape.label for shape in annotation.shapes if shape.label != leaving)
        if new := {name: "" for name in names if name not in self.notes.classes}:
            self.notes.classes = self.notes.classes | new  # the files themselves remember these
        self.notes.skeletons = self._united(annotations.skeletons_of(document, annotation))
        self.clock += 1
        entry.stamp = self.clock

    def _skeleton(self, name: str) -> Skeleton:
        if name not in self.notes.classes:
            raise InputError(f"there is no class {name!r}")
        return self.notes.skeletons.get(name, Skeleton())

    def _united(self, skeletons: Mapping[str, Skeleton]) -> dict[str, Skeleton]:
        """Return our classes' skeletons, with the points of these added."""
        ours = {name: one for name, one in skeletons.items() if name in self.notes.classes}
        longer = {name: united([self._skeleton(name), one]) for name, one in ours.items() if one}
        return self.notes.skeletons | longer

    def _finish_renaming(self) -> None:
        if renaming := self.notes.renaming:
            self._rewrite(lambda document: annotations.with_class_renamed(document, *renaming))
            self.remember(renaming=None)

    def _rewrite(self, change: Callable[[Document], Document]) -> None:
        """Make a change to every file."""
        for entry in self.entries.values():
            if not entry.file:
                continue
            with suppress(DataError), _understood(entry.file):  # a damaged one must stop no save
                document, _ = self.document(entry)
                content = encoded(changed := change(document), entry.image, entry.file)
                if content != encoded(document, entry.image, entry.file):
                    _write_durably(entry.file, content)
                    self._summarise(entry, changed)


@contextmanager
def open_store(folder: Path, photos: Path, pictures: list[Path]) -> Iterator[Store]:
    """Yield the store in a folder that is new or was one before, which no other process gets."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    if not is_store(folder) and any(not n.startswith(".") for n in os.listdir(folder)):
        raise InputError(
            f"{folder} holds files that `rexdet label` did not write: give another --out. If they "
            "are labels to go on with, give them as --data"
        )
    with lock_if_free(folder / _LOCK) as is_ours:
        if not is_ours:
            raise InputError(f"{folder} is open in another `rexdet label`: use that one's page")
        store = Store(folder, photos, pictures)
        store.remember()
        yield store


def is_store(folder: Path) -> bool:
    return (folder / NOTES).is_file()


def photos_of(folder: Path) -> Path:
    """Return the folder of the pictures whose labels a store holds."""
    return Path(os.path.normpath(folder / from_utf8(read_json(folder / NOTES, Notes).photos)))


def picture_id(path: str) -> str:
    """Return what the page calls a picture. It stays the same when the server starts again."""
    return _checksum(os.fsencode(path))


def encoded(document: Document, image: Path, file: Path) -> bytes:
    """Return the content of `file`, which leads to its picture by a relative path."""
    placed = document | {"imagePath": relative_name(image, file.parent)}
    return json.dumps(placed, indent=1).encode() + b"\n"


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _check_names(*names: str) -> None:
    for name in names:
        if len(name) > annotations.LONGEST_NAME:
            raise InputError(f"a class's name has over {annotations.LONGEST_NAME} characters")
        if name in annotations.NOT_CLASSES:
            raise InputError(f"{name!r} cannot be a class, as LabelMe gives it another meaning")


def _write_durably(path: Path, content: bytes) -> None:
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(content)
    with suppress(OSError):  # Windows cannot open a folder, and some file systems sync none
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)  # the file's new name is in the folder, and not in the file
        finally:
            os.close(folder)


@contextmanager
def _understood(file: object) -> Iterator[None]:
    """Turn a fault in a document into a message that names its file."""
    try:
        yield
    except RexdetError:
        raise
    except OSError as error:
        raise DataError(file, f"cannot read it: {error.strerror}") from error
    except (KeyError, ValueError, TypeError, AttributeError, IndexError, OverflowError) as error:
        fault = (
            f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        )
        raise DataError(file, f"these are no sound LabelMe labels: {fault}") from error
