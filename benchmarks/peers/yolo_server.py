"""The few lines of FastAPI that a user would write around YOLO11n, on an inherited socket.

It has three classes and is untrained, so it has no boxes to suppress or send, which favours it.
"""

import io
import os
import socket
import sys
import threading

import torch
import uvicorn
from fastapi import FastAPI, UploadFile
from PIL import Image
from ultralytics import YOLO
from ultralytics.nn.tasks import DetectionModel

CORES = len(os.sched_getaffinity(0))
model = YOLO("yolo11n.yaml")
model.model = DetectionModel("yolo11n.yaml", nc=3, verbose=False)
model.save(weights := f"{sys.argv[1]}/yolo11n.pt")
model = YOLO(weights)
model.add_callback("on_predict_start", lambda _: torch.set_num_threads(CORES))
options = {"imgsz": int(sys.argv[3]), "device": "cpu", "verbose": False}
app, lock = FastAPI(), threading.Lock()


@app.post("/async")
async def in_the_loop(file: UploadFile) -> list:
    return model(Image.open(io.BytesIO(await file.read())), **options)[0].summary()


@app.post("/threads")
def in_threads(file: UploadFile) -> list:
    picture = Image.open(file.file).convert("RGB")
    with lock:  # one model is not for two threads
        return model(picture, **options)[0].summary()


listener = socket.socket(fileno=int(sys.argv[2]))
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
