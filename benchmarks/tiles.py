"""Tiles on mosaics of a data set's pictures: prediction, training, and a very large picture."""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import supervision as sv
from common import ROOT, TRAIN
from joblib import cpu_count

from rexdet.core.data import Dataset, Record, load_dataset
from rexdet.core.data.reading.formats.json_files.coco_writing import write_coco
from rexdet.core.evaluation import score
from rexdet.core.media.images import PAD_VALUE, read_image
from rexdet.core.predictor import Predictor
from rexdet.core.structures.instances import Instances

SIDE = 6  # pictures
SHIFT = (230, 170)  # a grey margin at the left and the top, which keeps seams off pictures' edges
MOST = 100 * SIDE**2  # detections that are scored in a mosaic: COCO's 100 for each picture
SLICERS = {  # supervision's defaults, and its way to join the pieces of an object
    "InferenceSlicer": {},
    "InferenceSlicer, merging by IoS": {"overlap_filter": "non_max_merge", "overlap_metric": "IOS"},
}
Detect = Callable[[np.ndarray], Instances]


def save(path: Path, pixels: np.ndarray) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 95])
    return path


def mosaic(records: list[Record], path: Path) -> Record:
    cell = np.max([(record.width, record.height) for record in records], axis=0)
    width, height = (cell * (SIDE, math.ceil(len(records) / SIDE)) + SHIFT).tolist()
    pixels, parts = np.full((height, width, 3), PAD_VALUE, np.uint8), []
    for number, record in enumerate(records):
        x, y = cell * divmod(number, SIDE)[::-1] + SHIFT
        pixels[y : y + record.height, x : x + record.width] = read_image(record.image)
        boxes = record.boxes + np.array([x, y, x, y], np.float32)
        parts.append(Instances(boxes, record.labels, ignore=record.ignore))
    objects = Instances.concatenate(parts)
    return objects.as_type(Record, image=save(path, pixels), width=width, height=height)


def write_mosaics(dataset: Dataset, folder: Path) -> Dataset:
    starts = range(0, len(dataset), SIDE**2)
    records = [
        mosaic(dataset.records[n : n + SIDE**2], folder / f"{folder.name}_{n}.jpg") for n in starts
    ]
    write_coco(folder / "_annotations.coco.json", made := Dataset(dataset.classes, records), "")
    return made


def measure(entrants: dict[str, tuple[Detect, Dataset]], rounds: int = 1) -> None:
    """They take turns, on pictures that are already decoded. The time is each one's best."""
    times: dict[str, list[float]] = {name: [] for name in entrants}
    for number in range(1, rounds + 1):
        for name, (detect, dataset) in entrants.items():
            images = [read_image(record.image) for record in dataset.records]
            began = time.perf_counter()
            found = [detect(image) for image in images]
            times[name].append(time.perf_counter() - began)
            if number == rounds:
                figures = score(dataset, found, MOST).figures
                scores = f"AP {figures['AP']:.3f}  AP50 {figures['AP50']:.3f}"
                spread = f"{min(times[name]):.2f} s (at worst {max(times[name]):.2f})"
                print(f"  {name:36}{scores}  {sum(map(len, found)):6} found  {spread}", flush=True)


def sliced(detect: Detect, tile: int, **options: Any) -> Detect:
    slicer = sv.InferenceSlicer(
        lambda window: detect(window).to_supervision(), tile, thread_workers=cpu_count(), **options
    )

    def run(image: np.ndarray) -> Instances:
        found: Any = slicer(image)
        return Instances(found.xyxy, found.class_id, found.confidence)

    return run


def detector(run: Path, least: float, tile: int | None = None) -> Detect:
    return Predictor(run, tile=tile, min_score=least, least_score=least)


def compare_prediction(run: Path, pictures: Dataset, mosaics: Dataset, tile: int) -> None:
    for least in (0.0, Predictor(run).min_score):
        print(f"Detections that score {least:.2f} or more")
        plain = detector(run, least)
        entrants = {"the pictures, one by one": (plain, pictures)}
        entrants[f"tile={tile}"] = (detector(run, least, tile), mosaics)
        for name, options in SLICERS.items():
            entrants[name] = (sliced(plain, tile, **options), mosaics)
        measure(entrants, rounds=3)


def train(data: Path, out: Path, *settings: str) -> Path:
    line = [*TRAIN, "--config", "rexdet_fast", "--data", str(data), "--out", str(out)]
    began = time.perf_counter()
    subprocess.run(
        [*line, *(f"--set={x}" for x in settings)], check=True, stdout=subprocess.DEVNULL
    )
    print(f"Training on the {out.name} took {time.perf_counter() - began:.1f} s", flush=True)
    return out


def compare_sizes(run: Path, first: Record, tile: int, folder: Path, sizes: list[int]) -> None:
    """The whole command, on a mosaic that is repeated to so many megapixels."""
    for megapixels in sizes:
        side = round(math.sqrt(megapixels * 1e6))
        times = (math.ceil(side / first.height), math.ceil(side / first.width), 1)
        path = save(folder / "large.jpg", np.tile(read_image(first.image), times)[:side, :side])
        line = [sys.executable, ROOT / "tools/predict.py", "--checkpoint", run, path]
        line += ["--tile", tile, "--json", folder / "large.json"]
        # A child inherits its parent's peak, so a fresh parent measures it.
        code = "import sys, common; print(common.peak_memory(sys.argv[1:]))"
        began = time.perf_counter()
        peak = subprocess.check_output(
            [sys.executable, "-c", code, *map(str, line)], cwd=Path(__file__).parent
        )
        seconds, gigabytes = time.perf_counter() - began, float(peak.split()[-1])
        print(f"{megapixels} megapixels: {seconds:.1f} s, {gigabytes:.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--run", type=Path, help="a run on the pictures; without, one is trained")
    parser.add_argument("--tile", type=int, default=640)
    parser.add_argument("--set", action="append", default=[], help="for both trainings")
    parser.add_argument("--megapixels", type=int, nargs="*", default=[12, 50, 200])
    parser.add_argument("--out", type=Path, help="a new folder that keeps the mosaics and the runs")
    parts = ["training", "prediction", "sizes"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, pictures = (given.out or Path(scratch)).absolute(), load_dataset(given.data, "val")
        mosaics = write_mosaics(pictures, folder / "data/val")
        run = (
            given.run.absolute()
            if given.run
            else train(given.data, folder / "pictures", *given.set)
        )
        if "training" in given.parts:
            write_mosaics(load_dataset(given.data), folder / "data/train")
            tiled = train(folder / "data", folder / "mosaics", f"tile={given.tile}", *given.set)
            plain, by_tiles = detector(run, 0), detector(tiled, 0)
            measure({"from the pictures, on the pictures": (plain, pictures)})
            measure({"from the mosaics, on the pictures": (by_tiles, pictures)})
            measure({"from the mosaics, on the mosaics": (by_tiles, mosaics)})
        if "prediction" in given.parts:
            compare_prediction(run, pictures, mosaics, given.tile)
        if "sizes" in given.parts:
            compare_sizes(run, mosaics.records[0], given.tile, folder, given.megapixels)


if __name__ == "__main__":
    main()
