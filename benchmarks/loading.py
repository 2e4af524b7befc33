"""Loading an annotation file of COCO's size, against pycocotools. Each load is a new process."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import peak_memory

LOADERS = {
    "rexdet": "from rexdet.core.data import load_dataset as load",
    "pycocotools": "from pycocotools.coco import COCO as load",
}
TIMED = """
import sys, time
began = time.perf_counter()
loaded = load(sys.argv[1])
open(sys.argv[2], "w").write(str(time.perf_counter() - began))
"""


def write_coco(root: Path, images: int, boxes: int) -> Path:
    """With polygons of 24 points, about COCO's mean, and an empty file for each picture."""
    rng = np.random.default_rng(0)
    (root / "train2017").mkdir(parents=True)
    listed = [
        {"id": n, "file_name": f"{n:012}.jpg", "width": 640, "height": 480} for n in range(images)
    ]
    for image in listed:
        (root / "train2017" / str(image["file_name"])).touch()
    categories = [{"id": n, "name": f"class {n}"} for n in range(80)]
    polygon = json.dumps(rng.uniform(0, 480, (1, 48)).round(2).tolist())
    path = root / "instances_train2017.json"
    with path.open("w") as file:
        file.write(json.dumps({"images": listed, "categories": categories})[:-1])
        file.write(', "annotations": [')
        for number, owner in enumerate(rng.integers(images, size=boxes).tolist()):
            box = rng.uniform(1, 240, 4).round(2).tolist()
            file.write(
                f'{"," if number else ""}{{"segmentation": {polygon}, '
                f'"area": {box[2] * box[3]:.2f}, "iscrowd": 0, "image_id": {owner}, '
                f'"bbox": {box}, "category_id": {number % 80}, "id": {number + 1}}}'
            )
        file.write("]}")
    return path


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, open(Path(scratch, "log"), "w") as log:
        for share in (10, 1):
            images, boxes = 118_000 // share, 860_000 // share
            path, result = write_coco(Path(scratch, str(share)), images, boxes), Path(scratch, "s")
            print(f"{images} images, {boxes} boxes, {path.stat().st_size / 2**20:.0f} MB")
            for name, setup in LOADERS.items():
                line = [sys.executable, "-c", setup + TIMED, str(path), str(result)]
                memory = peak_memory(line, stdout=log)
                print(f"  {name}: {float(result.read_text()):.2f} s, {memory:.2f} GB")


if __name__ == "__main__":
    main()
