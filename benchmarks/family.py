"""Trains each detector at 320 px, and gives its AP, training time and prediction speed.

    python benchmarks/family.py --data BCCD --out runs/family [--set epochs=6]

Finished detectors are not trained again.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

from common import TRAIN, median_seconds

from rexdet.core.data import load_dataset
from rexdet.core.media.images import read_image
from rexdet.core.predictor import TrainedDetector

FAMILY = [
    "retinanet_r18_fpn",
    "fcos_r18_fpn",
    "faster_rcnn_r18_fpn",
    "cascade_rcnn_r18_fpn",
    "ssd_r18",
    "yolov3_r18",
    "centernet_r18",
]


def measure(name: str, data: Path, run: Path, settings: list[str]) -> dict[str, float]:
    line = [*TRAIN, "--config", name, "--data", str(data), "--out", str(run)]
    began = time.perf_counter()
    subprocess.run([*line, "--set", "image_size=320", *settings], check=True, capture_output=True)
    seconds = time.perf_counter() - began
    last = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
    detector = TrainedDetector(run)
    images = [read_image(record.image) for record in load_dataset(data, "val").records[:8]]
    speed = len(images) / median_seconds(lambda: list(map(detector, images)), repeats=3)
    return {"AP": last["AP"], "AP50": last["AP50"], "seconds": seconds, "pictures a second": speed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--set", nargs="+", default=[])
    parser.add_argument("--detectors", nargs="+", default=FAMILY)
    arguments = parser.parse_args()
    for name in arguments.detectors:
        result = arguments.out / f"{name}.json"
        if not result.exists():
            measured = measure(name, arguments.data, arguments.out / name, arguments.set)
            result.write_text(json.dumps(measured))
        figures = json.loads(result.read_text())
        print(f"{name}:", ", ".join(f"{k} {v:.3f}" for k, v in figures.items()), flush=True)


if __name__ == "__main__":
    main()
