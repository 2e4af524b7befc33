"""`rexdet outline`: its masks against true ones, and against SAM 2 in the transformers library.

boxes DATA --out BOXES.json      writes a data set without its outlines, for `rexdet outline`
score DATA OUTLINED.json         the mean IoU of that command's masks with the true ones
peer DATA                        agreement and speed beside transformers
"""

import statistics
import tempfile
import timeit
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from common import parser_with_peers, run_peer

from rexdet.core.data import load_dataset
from rexdet.core.data.reading.datasets import read_collection
from rexdet.core.data.reading.formats.json_files.coco_writing import write_splits
from rexdet.core.data.reading.locating import ReadOptions
from rexdet.core.media.images import read_image
from rexdet.core.sam import Click, Crop, Encoding, Sam
from rexdet.core.structures.boxes import box_areas
from rexdet.core.structures.outlines import Patch


def iou(one: np.ndarray, other: np.ndarray) -> float:
    return (one & other).sum() / either if (either := (one | other).sum()) else 1.0


def write_boxes(data: Path, out: Path, only: str | None) -> None:
    collection = read_collection(data, ReadOptions(verify=True))
    splits = {
        name: [replace(one, segmentations=None, areas=box_areas(one.boxes)) for one in records]
        for name, records in collection.whole_splits.items()
        if only in (None, name)
    }
    write_splits(out, collection.classes, splits, "Boxes only")


def score(data: Path, outlined: Path, split: str) -> None:
    """Print the mean IoU. An object that has got no mask counts as 0."""
    made = {one.image.resolve(): one for one in load_dataset(outlined, "all").records}
    ious, filled = [], []
    for truth in load_dataset(data, split).records:
        ours = made[truth.image.resolve()]
        assert np.allclose(ours.boxes, truth.boxes, atol=0.01), truth.image
        for row in np.flatnonzero(~truth.ignore):
            if truth[row].outlines()[0]:
                (mask,), found = truth[row].masks, ours[row].masks
                ious.append(0 if found is None else iou(mask, found[0]))
                x1, y1, x2, y2 = truth.boxes[row].round().astype(int)
                box = np.zeros_like(mask)
                box[y1:y2, x1:x2] = True
                filled.append(iou(mask, box))
    print(f"{len(ious)} objects: mean IoU {np.mean(ious):.3f}; filled boxes {np.mean(filled):.3f}")


def clicks_in(boxes: np.ndarray) -> np.ndarray:
    """Return (N, 2, 3): a click that adds in each box's middle, and one that takes by a corner."""
    shares = np.array([[0.5], [0.2]])
    points = boxes[:, None, :2] * (1 - shares) + boxes[:, None, 2:] * shares
    return np.dstack([points, np.tile([1, 0], (len(boxes), 1))])


def masks_of(
    sam: Sam, encoding: Encoding, boxes: np.ndarray, clicks: Sequence[np.ndarray]
) -> list[Patch]:
    return [
        sam.decoder.mask(encoding, box, [Click(x, y, bool(adds)) for x, y, adds in own])
        for box, own in zip(boxes, clicks, strict=True)
    ]


def compare(data: Path, peers: Path, count: int, most_boxes: int, repeats: int) -> None:
    """Print the agreement within the boxes, and the median seconds of each."""

    def seconds(action: Callable[[], object]) -> float:
        return statistics.median(timeit.repeat(action, number=1, repeat=repeats))

    sam, records = Sam(), [one for one in load_dataset(data, "all").records if len(one)]
    records = [one[:most_boxes] for one in records[:: max(1, len(records) // count)][:count]]
    ious: dict[str, list[float]] = {"boxes": [], "boxes and clicks": []}
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number:04}.npz") for number in range(len(records))]
        for file, one in zip(files, records, strict=True):
            picture = read_image(one.image)
            np.savez(file, picture=picture, boxes=one.boxes, clicks=clicks_in(one.boxes))
        theirs, ours = run_peer(peers, "sam2.py", sam.file.parent, folder, repeats), []
        for file, one in zip(files, records, strict=True):
            encode = partial(sam.encode, read_image(one.image), Crop(0, 0, one.width, one.height))
            masks, none = partial(masks_of, sam, encode(), one.boxes), [()] * len(one)
            both = zip(ious.values(), (none, clicks_in(one.boxes)), strict=True)
            for (found, clicks), wholes in zip(
                both, np.load(file.with_suffix(".npy")), strict=True
            ):
                for (x, y, pixels), whole in zip(masks(clicks), wholes, strict=True):
                    found.append(iou(pixels, whole[y:, x:][: len(pixels), : pixels.shape[1]]))
            if repeats:
                ours.append({"picture": seconds(encode), "boxes": seconds(partial(masks, none))})
    for name, found in ious.items():
        print(f"{len(found)} {name}: mean IoU {np.mean(found):.4f}, least {min(found):.4f}")
    for name, times in (("rexdet", ours), ("transformers", theirs)) if repeats else ():
        picture = statistics.median(one["picture"] for one in times)
        box = sum(one["boxes"] for one in times) / sum(map(len, records))
        print(f"{name}: {picture:.2f} s a picture, and {1000 * box:.0f} ms a box")


def main() -> None:
    parser = parser_with_peers(__doc__)
    parser.add_argument("task", choices=["boxes", "score", "peer"])
    parser.add_argument("data", type=Path, help="a data set with true outlines")
    parser.add_argument("outlined", type=Path, nargs="?", help="what `rexdet outline` has written")
    parser.add_argument("--out", type=Path, default=Path("boxes.json"))
    parser.add_argument("--split", help="the one to write, or to score; default: all, and val")
    parser.add_argument("--pictures", type=int, default=3)
    parser.add_argument("--boxes", type=int, default=16, help="the most of each picture")
    parser.add_argument("--repeats", type=int, default=2, help="timed calls on each picture")
    given = parser.parse_args()
    if given.task == "boxes":
        write_boxes(given.data, given.out, given.split)
    elif given.task == "peer":
        compare(given.data, given.peers, given.pictures, given.boxes, given.repeats)
    elif given.outlined:
        score(given.data, given.outlined, given.split or "val")
    else:
        parser.error("score needs the file that `rexdet outline` has written")


if __name__ == "__main__":
    main()
