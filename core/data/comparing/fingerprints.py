"""What a checkpoint keeps of the pictures that it trained on, in order to know them again.

A fingerprint holds no name and no picture: only a digest, 32 random projections of the picture's
descriptor, and the number and means of its boxes.
"""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..records import Record
from .appearance import Appearances
from .descriptors import LENGTH, MIRROR, describe, directions, nearest

_SKETCH = 32
_PROJECTION = directions("fingerprints", _SKETCH, LENGTH).T / np.float32(np.sqrt(_SKETCH))
_ROW = np.dtype([("sketch", "<f2", _SKETCH), ("reach", "<f2"), ("boxes", "<f2", 5)])
_DIGEST = np.dtype("<u8")
# A copy lies nearer to its picture than this share of the distance to the picture's eighth
# neighbour. So where all pictures look alike, as from a fixed camera, it must lie very near.
_NEIGHBOURS, _SHARE, _FARTHEST = 8, 0.4, 0.4
_SHARE_WITH_OTHER_BOXES = 0.35  # of that reach, where the labels do not agree
_SAME_BOXES = 0.02  # of the picture's side, for their mean centre and size; their number is equal
_MOST_BOXES = 2048  # up to which float16 counts exactly
_MOST_ROWS = 500_000  # which fill half of the room that a safetensors file has for metadata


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
        trained, held_out, spare = (_legible(x, appearances) for x in (trained, held_out, spare))
        digests = [appearances[record].digest for record in (*trained, *spare)]
        distinct = list({appearances[record].digest: record for record in trained}.values())
        rows = np.zeros(len(distinct), _ROW)
        if distinct:
            sketches = _descriptors(distinct, appearances) @ _PROJECTION
            distances = nearest(sketches, sketches, _NEIGHBOURS + 1).distances
            spacing = distances[:, min(_NEIGHBOURS, len(distinct) - 1)]
            reach = np.minimum(_SHARE * spacing, _FARTHEST) if len(distinct) > 1 else _FARTHEST
            if held_out:
                others = _descriptors(held_out, appearances)
                others = np.vstack([others, others * MIRROR]) @ _PROJECTION
                reach = np.minimum(reach, 0.8 * nearest(sketches, others, 1).distances[:, 0])
            rows["sketch"], rows["reach"], rows["boxes"] = sketches, reach, _mean_boxes(distinct)
        return cls(np.unique(np.array(digests, _DIGEST)), rows[:_MOST_ROWS])

    def __or__(self, other: "Fingerprints") -> "Fingerprints":
        rows = np.concatenate([self.rows, other.rows])
        _, firsts = np.unique(rows.view(f"V{_ROW.itemsize}"), return_index=True)
        return Fingerprints(np.union1d(self.digests, other.digests), rows[firsts][:_MOST_ROWS])

    def find(self, records: Sequence[Record], appearances: Appearances) -> set[Record]:
        """Return those records whose picture is one of these, or a copy of one."""
        records = _legible(records, appearances)
        digests = np.array([appearances[record].digest for record in records], _DIGEST)
        is_known = np.isin(digests, self.digests)
        if records and len(self.rows):
            descriptors, boxes = _descriptors(records, appearances), _mean_boxes(records)
            sketches = self.rows["sketch"].astype(np.float32)
            mirrored = descriptors * MIRROR, boxes * (1, -1, 1, 1, 1) + (0, 1, 0, 0, 0)
            for view, its_boxes in ((descriptors, boxes), mirrored):
                found = nearest(view @ _PROJECTION, sketches, 4)
                near = self.rows[found.indices]
                agree = np.abs(near["boxes"] - its_boxes[:, None]).max(2) <= _SAME_BOXES
                reach = near["reach"] * np.where(agree, 1, _SHARE_WITH_OTHER_BOXES)
                is_known |= (found.distances < reach).any(1)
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


def _legible(records: Sequence[Record], appearances: Appearances) -> list[Record]:
    return [r for r in records if (one := appearances.get(r)) and not one.is_blank]


def _descriptors(records: Sequence[Record], appearances: Appearances) -> np.ndarray:
    return describe([appearances[record].thumbnail for record in records])


def _mean_boxes(records: Sequence[Record]) -> np.ndarray:
    """Return (N, 5): each one's number of boxes, and their mean centre and size, in shares."""
    means = np.tile([0, 0.5, 0.5, 0, 0], (len(records), 1))
    for row, record in enumerate(records):
        if len(boxes := record.as_labelled().boxes):
            low, high = boxes.mean(0).reshape(2, 2) / (record.width, record.height)
            means[row] = min(len(boxes), _MOST_BOXES), *(low + high) / 2, *(high - low)
    return means
