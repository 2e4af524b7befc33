"""The transformers library's DINOv2 in PyTorch. Prints its seconds for one picture of each size."""

import json
import statistics
import sys
import timeit
from functools import partial

import torch
from transformers import Dinov2Config, Dinov2Model

model = Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)).eval()
with torch.inference_mode():
    calls = [partial(model, torch.randn(1, 3, *size)) for size in json.loads(sys.argv[1])]
    print(json.dumps([statistics.median(timeit.repeat(c, number=1, repeat=9)[2:]) for c in calls]))
