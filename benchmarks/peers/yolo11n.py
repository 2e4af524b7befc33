"""Trains Ultralytics YOLO11n from scratch, through its public interface, for recipes.py."""

import os
import sys
from pathlib import Path

import torch
from ultralytics import YOLO

data, model = Path(sys.argv[1]), YOLO("yolo11n.yaml")
# Left alone, it keeps one core free.
model.add_callback("on_train_start", lambda _: torch.set_num_threads(len(os.sched_getaffinity(0))))
recipe = {"epochs": 20, "batch": 8, "nbs": 8, "imgsz": 320, "pretrained": False, "val": False}
model.train(data=data / "data.yaml", device="cpu", project=data, plots=False, **recipe)
print("\nnull")
