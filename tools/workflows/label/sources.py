"""What the page works on: a folder of photos, a data set of any format, or both."""

import logging
import os
from dataclasses import dataclass, field
from pathlib import Path

from ....core.data.inputs import data_inputs, file_inputs
from ....core.data.reading.datasets import Collection, read_collection
from ....core.data.reading.formats.common.fields import FIELD_READERS, Fields
from ....core.data.reading.locating import ReadOptions
from ....core.data.reading.parsing import read_json
from ....core.data.reading.tree import Tree
from ....core.data.records import Record
from ....core.data.splits import split_named
from ....core.errors import InputError
from ....core.files import absence
from ....core.outputs.rule import FolderKind, Output, check_outputs
from .annotations import Document, annotation_of, document_of, with_annotation
from .store import Store, picture_id

logger = logging.getLogger(__name__)


@dataclass
class Sources:
    """The pictures to list, and the labels to start from."""

    photos: Path
    pictures: list[Path]
    data: Collection | None
    _fields: dict[str, dict[int, Fields]] = field(default_factory=dict)  # by label file
    _lacks_fields: bool = False  # of some object that was copied

    @classmethod
    def read(cls, photos: Path | None, data: Path | None) -> "Sources":
        """List the photos, and the pictures of `data`, which may be among them or elsewhere."""
        if photos and not photos.is_dir():
            fault = "is no folder" if os.path.exists(photos) else absence(photos)
            raise InputError(f"{photos} {fault}: give a folder of pictures")
        collection = _read_data(data, photos) if data else None
        records = collection.records if collection else []
        labelled = [str(record.image) for record in records if record.image.is_file()]
        if not photos and labelled:
            photos = Path(os.path.commonpath([os.path.dirname(path) for path in labelled]))
            loose = []  # the folder above a data set's splits may hold anything
        elif photos:
            loose = Tree(photos).pictures
        else:
            raise InputError("label needs a folder of pictures, or a data set as --data")
        if not (pictures := sorted({*loose, *labelled})):
            raise InputError(f"{photos} holds no pictures")
        return cls(photos, list(map(Path, pictures)), collection)

    def check_output(self, out: Path) -> None:
        """Refuse a folder for the labels that holds an input, or lies in the data set."""
        inputs = [file_inputs(self.pictures), *([data_inputs(self.data)] if self.data else [])]
        check_outputs([Output("--out", out, FolderKind(lambda _: []))], inputs, overwrite=False)
        for path in self.data.paths if self.data else []:
            if out.is_relative_to(path):
                raise InputError(f"{out} is inside the data set {path}: give another --out")

    def import_into(self, store: Store) -> None:
        """Copy the data set's labels, but not over any that the store has."""
        if not self.data:
            return
        store.add_classes(dict.fromkeys(self.data.classes, ""))
        store.adopt_skeletons(self.data.classes, self.data.skeletons)
        splits = {name: records for name, records in self.data.whole_splits.items() if records}
        copied = 0
        for split, records in splits.items():
            for record in records:
                entry = store.entries.get(picture_id(str(record.image)))
                if entry and not entry.file and record.labelled_by != "nobody":
                    store.adopt(entry, self._document(record), split if len(splits) > 1 else None)
                    copied += 1
        logger.info("Pictures whose labels are copied from %s: %d", self.data.name, copied)
        self._fields.clear()
        if self._lacks_fields and any(p.kind == "unused-attribute" for p in self.data.problems):
            logger.warning("not all of the objects' attributes are copied: keep %s", self.data.name)

    def _document(self, record: Record) -> Document:
        """Return a record as a document. One that was LabelMe's keeps all that its file has."""
        assert self.data
        if self.data.format != "LabelMe" or not os.path.isfile(record.source or ""):
            return self._with_fields(document_of(record), record)
        size = {"imageWidth": record.width, "imageHeight": record.height, "imageData": None}
        document: Document = read_json(Path(record.source or ""), Document)
        return document | size

    def _with_fields(self, document: Document, record: Record) -> Document:
        """Give each of a record's objects its other fields, as `attributes`."""
        assert self.data
        read, source = FIELD_READERS.get(self.data.format), record.source or ""
        if source not in self._fields:
            self._fields[source] = read(Path(source)) if read and os.path.isfile(source) else {}
        places = [0] * len(record) if record.places is None else record.places.tolist()
        fields = [self._fields[source].get(place) for place in places]
        self._lacks_fields |= None in fields
        if not any(fields):
            return document
        annotation = annotation_of(document, outlines=False)
        for shape, own in zip(annotation.shapes, fields, strict=True):
            shape.entries = [one | {"attributes": own} if own else one for one in shape.entries]
        return with_annotation(document, annotation, order=0)


def default_folder(source: Path) -> Path:
    """Return `labels/NAME`, under a name that no reader takes for a split's."""
    name = source.stem if source.is_file() else source.name
    return Path("labels", f"{source.parent.name}-{name}-all" if split_named(name) else name)


def _read_data(data: Path, photos: Path | None) -> Collection:
    """Read a data set, whose pictures are taken from the photos only if it has none itself."""
    collection = read_collection(data, ReadOptions(divide=False))
    if photos and not any(record.image.is_file() for record in collection.records):
        collection = read_collection(data, ReadOptions(images=photos, divide=False))
    collection.problems.raise_errors()
    collection.log_problems()
    return collection
