"""Ultralytics YOLO11n-seg from scratch, through its public interface, for masks.py."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import torch
from ultralytics import YOLO

CORES = len(os.sched_getaffinity(0))
command, data, size, path = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4])


def run_lengths(mask: np.ndarray) -> list[int]:
    """COCO's uncompressed RLE."""
    changes = np.flatnonzero(np.diff(mask.ravel("F"), prepend=0))
    return np.diff([0, *changes, mask.size]).tolist()


if command == "train":
    model = YOLO("yolo11n-seg.yaml")
    # Left alone, it keeps one core free.
    model.add_callback("on_train_start", lambda trainer: torch.set_num_threads(CORES))
    recipe = {"epochs": int(sys.argv[5]), "batch": 8, "nbs": 8, "imgsz": size, "pretrained": False}
    # It is spared the scoring after each epoch, which is slow with masks.
    output = {"project": path.parent, "name": path.name, "plots": False, "val": False}
    model.train(data=data / "data.yaml", device="cpu", **recipe, **output)
    print("\n" + json.dumps(str(path / "weights/last.pt")))
else:
    model, found = YOLO(path), []
    options = {"imgsz": size, "conf": 0.001, "max_det": 100, "device": "cpu", "verbose": False}
    for picture in sorted((data / "images/val").iterdir()):
        [result] = model(picture, retina_masks=True, **options)
        masks = result.masks.data.numpy().astype(np.int8) if result.masks else []
        rows = zip(result.boxes.data.tolist(), masks, strict=True)
        found.append([[*row, run_lengths(mask)] for row, mask in rows])
    print("\n" + json.dumps(found))
