"""The transformers library's SAM 2 in PyTorch: the masks of boxes and clicks, and its seconds."""

import json
import statistics
import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import torch
from transformers import Sam2ImageProcessor, Sam2Model, Sam2Processor, logging

published, pictures, repeats = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
logging.set_verbosity_error()
logging.disable_progress_bar()
model = Sam2Model.from_pretrained(published).eval()
side = model.config.prompt_encoder_config.image_size
processor = Sam2Processor(Sam2ImageProcessor(size={"height": side, "width": side}))


def encode(picture):
    return model.get_image_embeddings(processor(picture, return_tensors="pt")["pixel_values"])


def decode(embeddings, size, boxes, clicks=None):
    """Return the masks (N, H, W) of boxes (N, 4), each with its clicks (N, K, 3) if any."""
    prompts = {"input_boxes": [boxes.tolist()]}
    if clicks is not None:
        prompts["input_points"] = [clicks[..., :2].tolist()]
        prompts["input_labels"] = [clicks[..., 2].astype(int).tolist()]
    inputs = processor(original_sizes=[size], **prompts, return_tensors="pt")
    prompts = {name: inputs[name] for name in prompts}
    found = model(image_embeddings=embeddings, **prompts, multimask_output=False)
    return processor.post_process_masks(found.pred_masks, [size])[0][:, 0].numpy()


def seconds(action):
    return statistics.median(timeit.repeat(action, number=1, repeat=repeats)) if repeats else None


results = []
with torch.inference_mode():
    for file in sorted(pictures.glob("*.npz")):
        picture, boxes, clicks = (np.load(file)[name] for name in ("picture", "boxes", "clicks"))
        masks = partial(decode, encode(picture), list(picture.shape[:2]), boxes)
        np.save(file.with_suffix(".npy"), [masks(), masks(clicks)])
        results.append({"picture": seconds(partial(encode, picture)), "boxes": seconds(masks)})
print(json.dumps(results))
