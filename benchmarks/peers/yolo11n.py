"""Ultralytics YOLO11n from scratch, through its public interface, for race.py."""

import json
import os
import sys
import time
from pathlib import Path

import torch
from ultralytics import YOLO

CORES = len(os.sched_getaffinity(0))
command, data, size, path = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4])

if command == "train":
    model = YOLO("yolo11n.yaml")
    # Left alone, it keeps one core free.
    model.add_callback("on_train_start", lambda trainer: torch.set_num_threads(CORES))
    recipe = {"epochs": 20, "batch": 8, "nbs": 8, "imgsz": size, "pretrained": False}
    output = {"project": path.parent, "name": path.name, "plots": False, "save_period": 5}
    model.train(data=data / "data.yaml", device="cpu", **recipe, **output)
    names = ["epoch5.pt", "epoch10.pt", "epoch15.pt", "last.pt"]
    print("\n" + json.dumps([str(path / "weights" / name) for name in names]))
else:
    model, pictures = YOLO(path), sorted((data / "images/val").iterdir())
    options = {"imgsz": size, "conf": 0.001, "max_det": 100, "device": "cpu", "verbose": False}
    model(pictures[0], **options)
    torch.set_num_threads(CORES)
    began = time.perf_counter()
    found = [model(picture, **options)[0].boxes.data.tolist() for picture in pictures]
    print("\n" + json.dumps([found, len(pictures) / (time.perf_counter() - began)]))
