"""`--checkpoint coco` against the transformers library's DETR: their detections, and their time."""

import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import median_seconds, parser_with_peers, run_peer
from huggingface_hub import hf_hub_download

import rexdet
from rexdet.core.media.images import read_image
from rexdet.core.media.preprocessing import Preprocessing
from rexdet.core.storage.checkpoint import read_checkpoint
from rexdet.core.storage.ready_detector import SOURCE
from rexdet.tools.workflows.ready import checkpoint_path


def differences(ours: rexdet.Instances, theirs: dict[str, Any], least: float) -> list[Any]:
    """For each of theirs from that score up: pixels and score to our nearest box of its class."""
    rows = []
    for box, score, name in zip(theirs["boxes"], theirs["scores"], theirs["names"], strict=True):
        if score >= least:
            apart = abs(ours.boxes - np.clip(box, 0, (ours.width, ours.height) * 2)).max(1)
            apart[np.array(ours.names) != name] = np.inf
            rows.append((apart.min(), abs(ours.scores[apart.argmin()] - score)))
    return rows


def main() -> None:
    parser = parser_with_peers(__doc__)
    parser.add_argument("pictures", type=Path, nargs="+")
    parser.add_argument("--repeats", type=int, default=5, help="timed calls on each picture")
    given = parser.parse_args()
    path = checkpoint_path("coco")
    how = Preprocessing.from_json(read_checkpoint(path).preprocessing)
    pictures = [read_image(file) for file in given.pictures]
    resized = [how(picture)[0][0].astype(np.uint8) for picture in pictures]

    for name in ("model.safetensors", "config.json", "preprocessor_config.json"):
        published = Path(hf_hub_download(SOURCE, name)).parent
    with tempfile.TemporaryDirectory() as folder:
        for number, (picture, small) in enumerate(zip(pictures, resized, strict=True)):
            np.savez(f"{folder}/{number:06}.npz", picture=picture, resized=small)
        theirs = run_peer(given.peers, "detr.py", published, folder, given.repeats)

    detector = rexdet.load(path)
    for kind, inputs, least in (
        ("same input", resized, 0.01),
        ("whole path", pictures, detector.min_score),
    ):
        pairs = zip(inputs, theirs, strict=True)
        rows = [row for x, peer in pairs for row in differences(detector(x, 0), peer[kind], least)]
        middle, most = np.median(rows, axis=0), np.max(rows, axis=0)
        print(
            f"{kind}, {len(rows)} detections from {least} up: boxes differ by {middle[0]:.2g} px "
            f"(at most {most[0]:.2g}), and scores by {middle[1]:.2g} (at most {most[1]:.2g})"
        )
    if given.repeats:
        ours = statistics.mean(
            median_seconds(partial(detector, x), given.repeats) for x in pictures
        )
        pytorch = statistics.mean(peer["seconds"] for peer in theirs)
        print(f"{ours:.2f} s a picture, against {pytorch:.2f}: {pytorch / ours:.2f} times as fast")


if __name__ == "__main__":
    main()
