"""The transformers library's OWL-ViT in PyTorch: its detections, and its seconds for a picture."""

import json
import statistics
import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import OwlViTForObjectDetection, OwlViTProcessor, logging
from transformers.image_transforms import center_to_corners_format

published, pictures, repeats = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
names = sys.argv[4].split(",")
logging.set_verbosity_error()
logging.disable_progress_bar()
model = OwlViTForObjectDetection.from_pretrained(published).eval()
processor = OwlViTProcessor.from_pretrained(published)


def detect(pixels, prompts):
    """Return every pair of a box and a class that scores 0.01."""
    inputs = processor.image_processor(Image.fromarray(pixels), return_tensors="pt")
    grid, _ = model.image_embedder(inputs["pixel_values"])
    tokens = grid.flatten(1, 2)
    scores = model.class_predictor(tokens, prompts)[0][0].sigmoid()
    boxes = center_to_corners_format(model.box_predictor(tokens, grid)[0])
    rows, labels = torch.nonzero(scores >= 0.01, as_tuple=True)
    return {
        "boxes": (boxes[rows] * torch.tensor(pixels.shape[1::-1] * 2)).tolist(),
        "scores": scores[rows, labels].tolist(),
        "names": [names[label] for label in labels],
    }


results = []
with torch.inference_mode():
    # The prompts are embedded once and not timed, as in rexdet.
    texts = processor(text=[f"a photo of a {name}" for name in names], return_tensors="pt")
    prompts = model.owlvit.text_projection(model.owlvit.text_model(**texts)[1])[None]
    for file in sorted(pictures.glob("*.npz")):
        picture, resized = (np.load(file)[name] for name in ("picture", "resized"))
        result = {"same input": detect(resized, prompts), "whole path": detect(picture, prompts)}
        times = timeit.repeat(partial(detect, picture, prompts), number=1, repeat=repeats)
        results.append(result | {"seconds": statistics.median(times) if times else None})
print(json.dumps(results))
