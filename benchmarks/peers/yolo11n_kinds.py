"""Ultralytics YOLO11n-obb or YOLO11n-pose from scratch, through its public interface.

It serves rotated_and_keypoints.py.
"""

import json
import os
import sys
from pathlib import Path

import torch
from ultralytics import YOLO

CORES = len(os.sched_getaffinity(0))
command, task, size, run = sys.argv[1], sys.argv[2], int(sys.argv[3]), Path(sys.argv[4])

if command == "train":
    model = YOLO(f"yolo11n-{task}.yaml")
    # Left alone, it keeps one core free.
    model.add_callback("on_train_start", lambda trainer: torch.set_num_threads(CORES))
    hours = float(sys.argv[6]) / 3600
    recipe = {"time": hours, "batch": 8, "nbs": 8, "imgsz": size, "pretrained": False}
    output = {"project": run.parent, "name": run.name, "exist_ok": True, "plots": False}
    model.train(data=sys.argv[5], device="cpu", val=False, **recipe, **output)
    print("\nnull")
else:
    model, found = YOLO(run / "weights/last.pt"), []
    options = {"imgsz": size, "conf": 0.001, "max_det": 100, "device": "cpu", "verbose": False}
    for picture in sys.argv[5:]:
        [result] = model(picture, **options)
        boxes = result.obb if task == "obb" else result.boxes
        further = boxes.xyxyxyxy if task == "obb" else result.keypoints.data
        found.append([one.tolist() for one in (boxes.xyxy, boxes.cls, boxes.conf, further)])
    print("\n" + json.dumps(found))
