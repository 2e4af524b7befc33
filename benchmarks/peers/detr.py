"""The transformers library's DETR in PyTorch: its detections, and its seconds for each picture."""

import json
import statistics
import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import DetrForObjectDetection, DetrImageProcessor, logging

published, pictures, repeats = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
logging.set_verbosity_error()
logging.disable_progress_bar()
model = DetrForObjectDetection.from_pretrained(published).eval()
processor = DetrImageProcessor.from_pretrained(published)


def detect(pixels, resize=True):
    outputs = model(**processor(Image.fromarray(pixels), do_resize=resize, return_tensors="pt"))
    [found] = processor.post_process_object_detection(outputs, 0, [pixels.shape[:2]])
    names = [model.config.id2label[label] for label in found["labels"].tolist()]
    return {"boxes": found["boxes"].tolist(), "scores": found["scores"].tolist(), "names": names}


results = []
with torch.inference_mode():
    for file in sorted(pictures.glob("*.npz")):
        picture, resized = (np.load(file)[name] for name in ("picture", "resized"))
        result = {"same input": detect(resized, resize=False), "whole path": detect(picture)}
        times = timeit.repeat(partial(detect, picture), number=1, repeat=repeats)
        results.append(result | {"seconds": statistics.median(times) if times else None})
print(json.dumps(results))
