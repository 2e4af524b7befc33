"""YOLO11n with three classes: its `predict` on a folder, or its ONNX file.

It is untrained, so it has no boxes to suppress, which favours it.
"""

import json
import os
import sys
import time

import torch
from ultralytics import YOLO
from ultralytics.nn.tasks import DetectionModel

CORES = len(os.sched_getaffinity(0))
model = YOLO("yolo11n.yaml")
model.model = DetectionModel("yolo11n.yaml", nc=3, verbose=False)
model.save(weights := f"{sys.argv[2]}/yolo11n.pt")
model = YOLO(weights)
if sys.argv[1] == "export":
    size = list(map(int, sys.argv[3:]))
    print("\n" + json.dumps(model.export(format="onnx", imgsz=size, simplify=False)))
else:
    options = {"imgsz": 320, "device": "cpu", "verbose": False, "stream": True}
    next(iter(YOLO(weights).predict(sys.argv[3], **options)))
    model.add_callback("on_predict_start", lambda _: torch.set_num_threads(CORES))
    began = time.perf_counter()
    count = sum(1 for _ in model.predict(sys.argv[3], **options))
    print("\n" + json.dumps(count / (time.perf_counter() - began)))
