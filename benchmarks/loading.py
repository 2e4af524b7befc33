"""Loading labels of COCO's size, and a CSV of a million rows. Each load is a new process."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import ROOT, peak_memory

PYCOCOTOOLS = "from pycocotools.coco import COCO as load"
TIMED = """
import json, sys, time
began, used = time.perf_counter(), time.process_time()
loaded = load(sys.argv[1])
times = time.perf_counter() - began, time.process_time() - used
open(sys.argv[2], "w").write(json.dumps(times))
"""


def loader_of(clone: Path, scratch: Path) -> str:
    """Code that imports that clone's `load_dataset`, whichever clone is installed."""
    package = Path(tempfile.mkdtemp(dir=scratch), "rexdet")
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "core").symlink_to(clone.resolve() / "core", target_is_directory=True)
    return f"""
import sys
sys.path.insert(0, {str(package.parent)!r})
from rexdet.core.data import load_dataset
assert load_dataset.__code__.co_filename.startswith(({str(package)!r}, {str(clone.resolve())!r}))
load = lambda path: load_dataset(path, "all")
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


def write_csv(root: Path, images: int, rows: int) -> Path:
    """TensorFlow's columns, for the pictures that `write_coco` made."""
    rng = np.random.default_rng(0)
    corners = rng.uniform(1, 240, (rows, 2, 2)).cumsum(1).reshape(-1, 4).tolist()
    owners = rng.integers(images, size=rows).tolist()
    path = root / "train.csv"
    with path.open("w") as file:
        file.write("filename,width,height,class,xmin,ymin,xmax,ymax\n")
        for number, (owner, box) in enumerate(zip(owners, corners, strict=True)):
            cells = ",".join(f"{value:.2f}" for value in box)
            file.write(f"train2017/{owner:012}.jpg,640,480,class {number % 80},{cells}\n")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--against", type=Path, metavar="CLONE", help="another version, to time too"
    )
    parser.add_argument("--repeats", type=int, default=1, help="of each load; the quickest counts")
    parser.add_argument("--no-peer", action="store_true", help="leave pycocotools out")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, open(Path(name, "log"), "w") as log:
        scratch = Path(name)
        loaders = {"rexdet": loader_of(ROOT, scratch)}
        if arguments.against:
            loaders[str(arguments.against)] = loader_of(arguments.against, scratch)
        if not arguments.no_peer:
            loaders["pycocotools"] = PYCOCOTOOLS

        def measure(title: str, path: Path, loaders: dict[str, str]) -> None:
            print(f"{title}, {path.stat().st_size / 2**20:.0f} MB", flush=True)
            results: dict[str, list[tuple[float, ...]]] = {name: [] for name in loaders}
            for name in [*loaders] * arguments.repeats:
                line = [sys.executable, "-c", loaders[name] + TIMED, str(path), f"{scratch}/times"]
                memory = peak_memory(line, stdout=log)
                results[name].append((*json.loads((scratch / "times").read_text()), memory))
            for name, runs in results.items():
                seconds, cpu, memory = np.min(runs, axis=0)
                print(f"  {name}: {seconds:.2f} s, {cpu:.2f} s of CPU, {memory:.2f} GB")

        for share in (10, 1):
            images, boxes, root = 118_000 // share, 860_000 // share, scratch / str(share)
            measure(
                f"COCO: {images} images, {boxes} boxes", write_coco(root, images, boxes), loaders
            )
        table = write_csv(root, images, 1_000_000)
        measure(f"CSV: {images} images, 1000000 rows", table, {"rexdet": loaders["rexdet"]})


if __name__ == "__main__":
    main()
