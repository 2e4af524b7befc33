"""A run's AP, against that of its ONNX file in an environment without MXNet.

python -m venv bare && bare/bin/pip install onnxruntime pillow
python benchmarks/exported.py --python bare/bin/python RUN [RUN ...]
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import rexdet
from rexdet.core.data import load_dataset
from rexdet.core.evaluation import score
from rexdet.core.instances import Instances
from rexdet.core.storage.checkpoint import open_checkpoint
from rexdet.utils.scoring import score_checkpoint

_RUN = """\
import importlib.util, json, sys
import numpy as np, onnxruntime
from PIL import Image, ImageOps
assert not importlib.util.find_spec("mxnet")
session = onnxruntime.InferenceSession(sys.argv[1])
for path in sys.argv[2:]:
    image = np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))
    print(json.dumps([part.tolist() for part in session.run(None, {"image": image})]))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", required=True)
    parser.add_argument("runs", nargs="+")
    arguments = parser.parse_args()
    for run in arguments.runs:
        checkpoint = open_checkpoint(run)
        dataset = load_dataset(checkpoint.settings["data"], "val")
        with tempfile.TemporaryDirectory() as folder:
            file = rexdet.export(run, Path(folder, "detector.onnx"))
            line = [arguments.python, "-c", _RUN, file, *(one.image for one in dataset.records)]
            found = [
                Instances(np.reshape(boxes, (-1, 4)), np.array(labels, int), np.array(scores))
                for boxes, labels, scores in map(
                    json.loads, subprocess.check_output(line).splitlines()
                )
            ]
        ours = score_checkpoint(checkpoint, None, None, "val").figures["AP"]
        print(
            f"{run}: MXNet {ours:.4f}, ONNX {score(dataset, found).figures['AP']:.4f}", flush=True
        )


if __name__ == "__main__":
    main()
