"""What a checkpoint keeps of the pictures that it trained on, in order to know them again.

A fingerprint holds no name and no picture: only a digest, 32 random projections of the picture's
descriptor, and a few sums over its boxes.
"""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from ...structures.boxes import box_centres, box_sizes
from ..records import Record
from .appearance import THUMBNAIL_SIDE, Appearances, recognisable
from .descriptors import LENGTH, MIRROR, describe, directions, nearest

_SKETCH, _LAYOUT = 32, 8
_PROJECTION = directions("fingerprints", _SKETCH, LENGTH).T / np.float32(np.sqrt(_SKETCH))
# Waves over a box's centre and size. Their sums over a picture change as soon as one box does.
_WAVES = directions("layouts", _LAYOUT, 4).T * np.linspace(6, 20, _LAYOUT) * [[1], [0.8], [1], [1]]
_ROW = np.dtype(
    [
        ("sketch", "<f2", _SKETCH),
        ("reach", "<f2"),  # how far from the sketch a copy with the same boxes may lie
        ("spacing", "<f2"),  # how far the other training pictures lie
        ("layout", "<f2", _LAYOUT),
        ("means", "<f2", 5),
    ]
)
_DIGEST = np.dtype("<u8")
_REACH, _NEIGHBOURS, _COMPARED = 0.45, 4, 32
_ZOOMS = (1, 0.94, 0.88, 1.06)  # which undo a slight crop, of the copy or of the trained picture
_SAME_LAYOUT = 0.15  # in each sum of waves
_SAME_MEANS = 0.04  # of the picture's side; the number of boxes must be equal too
# A copy with other boxes must lie within such a share of the spacing. So where all pictures look
# alike, as from a fixed camera, it must lie very near.
_SHARE_WITH_SIMILAR_BOXES, _SHARE_WITH_OTHER_BOXES = 0.4, 0.13
_TELLING_BOXES = 3  # Fewer are often similar by chance.
_MOST_BOXES = 2048  # up to which float16 counts exactly
_MOST_ROWS = 400_000  # which fill half of the room that a safetensors file has for metadata


@dataclass(frozen=True, eq=False)
class Fingerprints:
    digests: np.ndarray  # sorted; these find a picture under any name
    rows: np.ndarray  # these find its altered copies

    @classmethod
    def of(
        cls,
        trained: Sequence[Record],
        appearances: Appearances,
        held_out: Sequence[Record] = (),
        spare: Sequence[Record] = (),
    ) -> "Fingerprints":
        """Take the fingerprints of the `trained` pictures.

        None of them will match one of `held_out`, which are known to differ. The `spare` pictures,
        which are too like the trained ones to be scored, are known only by their exact pixels.
        """
        trained, held_out, spare = (
            recognisable(x, appearances) for x in (trained, held_out, spare)
        )
        digests = [appearances[record].digest for record in (*trained, *spare)]
        distinct = list({appearances[record].digest: record for record in trained}.values())
        rows = np.zeros(len(distinct), _ROW)
        if distinct:
            sketches = _descriptors(distinct, appearances) @ _PROJECTION
            distances = nearest(sketches, sketches, _NEIGHBOURS + 1).distances
            spacing = distances[:, min(_NEIGHBOURS, len(distinct) - 1)] if len(rows) > 1 else 1
            rows["sketch"], rows["reach"], rows["spacing"] = sketches, _REACH, spacing
            rows["layout"], rows["means"] = _describe_boxes(distinct)
        if distinct and held_out:
            others = _descriptors(held_out, appearances)
            others = np.vstack([others, others * MIRROR]) @ _PROJECTION
            nearest_other = nearest(sketches, others, 1).distances[:, 0]
            rows["reach"] = np.minimum(_REACH, 0.8 * nearest_other)
        return cls(np.unique(np.array(digests, _DIGEST)), rows[:_MOST_ROWS])

    def __or__(self, other: "Fingerprints") -> "Fingerprints":
        rows = np.concatenate([self.rows, other.rows])
        _, firsts = np.unique(rows.view(f"V{_ROW.itemsize}"), return_index=True)
        return Fingerprints(np.union1d(self.digests, other.digests), rows[firsts][:_MOST_ROWS])

    def find(self, records: Sequence[Record], appearances: Appearances) -> set[Record]:
        """Return those records whose picture is one of these, or a copy of one."""
        records = recognisable(records, appearances)
        digests = np.array([appearances[record].digest for record in records], _DIGEST)
        is_known = np.isin(digests, self.digests)
        if records and len(self.rows):
            sketches = self.rows["sketch"].astype(np.float32)
            for zoom, mirrored in product(_ZOOMS, (False, True)):
                view = _descriptors(records, appearances, zoom) * (MIRROR if mirrored else 1)
                found = nearest(view @ _PROJECTION, sketches, _COMPARED)
                near = self.rows[found.indices]
                layout, means = (x[:, None] for x in _describe_boxes(records, zoom, mirrored))
                are_same = np.abs(near["layout"] - layout).max(2) <= _SAME_LAYOUT
                are_similar = np.abs(near["means"] - means).max(2) <= _SAME_MEANS
                are_telling = are_similar & (means[..., 0] >= _TELLING_BOXES)
                share = np.where(are_telling, _SHARE_WITH_SIMILAR_BOXES, _SHARE_WITH_OTHER_BOXES)
                # Having no box proves nothing, and a single one fits some zoom by chance.
                are_same &= are_similar & (means[..., 0] >= (1 if zoom == 1 else 2))
                is_near = are_same | (found.distances < share * near["spacing"])
                is_known |= (is_near & (found.distances < near["reach"])).any(1)
        return {record for record, known in zip(records, is_known, strict=True) if known}

    def as_json(self) -> dict[str, str]:
        return {name: base64.b64encode(x.tobytes()).decode() for name, x in vars(self).items()}

    @classmethod
    def from_json(cls, stored: dict[str, str]) -> "Fingerprints":
        """Raise a ValueError if it is not what `as_json` gives."""
        if stored.keys() != {"digests", "rows"}:
            raise ValueError("fingerprints have digests and rows")
        digests, rows = (base64.b64decode(stored[k], validate=True) for k in ("digests", "rows"))
        if not np.isfinite(np.frombuffer(rows, "<f2")).all():
            raise ValueError("a fingerprint is not finite")
        return cls(np.frombuffer(digests, _DIGEST), np.frombuffer(rows, _ROW))


def _descriptors(
    records: Sequence[Record], appearances: Appearances, zoom: float = 1
) -> np.ndarray:
    shift, size = (1 - zoom) * (THUMBNAIL_SIDE - 1) / 2, (THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    warp = np.array([[zoom, 0, shift], [0, zoom, shift]])
    thumbnails = (appearances[record].thumbnail for record in records)
    return describe(
        [cv2.warpAffine(x, warp, size, borderMode=cv2.BORDER_REPLICATE) for x in thumbnails]
    )


def _describe_boxes(
    records: Sequence[Record], zoom: float = 1, mirrored: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return each record's layout, and its boxes' number with their mean centre and size."""
    layouts, means = np.zeros((len(records), _LAYOUT)), np.zeros((len(records), 5))
    for row, record in enumerate(records):
        if len(boxes := record.as_labelled().boxes / ((record.width, record.height) * 2)):
            boxes = 0.5 + zoom * (boxes - 0.5)
            shapes = np.hstack([box_centres(boxes), box_sizes(boxes)])
            if mirrored:
                shapes[:, 0] = 1 - shapes[:, 0]
            layouts[row] = np.cos(shapes @ _WAVES).sum(0)
            means[row] = min(len(boxes), _MOST_BOXES), *shapes.mean(0)
    return layouts, means
