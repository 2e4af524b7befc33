"""A ready detector against its weights in the transformers library: detections, and time."""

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
from rexdet.core.owl import model as owl
from rexdet.core.storage import ready_detector as coco

FILES = ["model.safetensors", "config.json", "preprocessor_config.json"]
TEXT_FILES = ["vocab.json", "merges.txt", "tokenizer_config.json", "special_tokens_map.json"]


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
    parser.add_argument("--classes", help="compare owlvit on these, in place of coco")
    given = parser.parse_args()
    if given.classes:
        load = partial(rexdet.load, "owlvit", classes=given.classes)
        source, files, script = owl.SOURCE, FILES + TEXT_FILES, "owlvit.py"
    else:
        load, source, files, script = partial(rexdet.load, "coco"), coco.SOURCE, FILES, "detr.py"
    detector = load(nms_iou=1)  # the library suppresses nothing
    pictures = [read_image(file) for file in given.pictures]
    resized = [detector.preprocessing(picture)[0][0].astype(np.uint8) for picture in pictures]

    for name in files:
        published = Path(hf_hub_download(source, name)).parent
    with tempfile.TemporaryDirectory() as folder:
        for number, (picture, small) in enumerate(zip(pictures, resized, strict=True)):
            np.savez(f"{folder}/{number:06}.npz", picture=picture, resized=small)
        theirs = run_peer(given.peers, script, published, folder, given.repeats, given.classes)

    for kind, inputs, least in (
        ("same input", resized, 0.01),
        ("whole path", pictures, detector.min_score),
    ):
        pairs = zip(inputs, theirs, strict=True)
        rows = [row for x, peer in pairs for row in differences(detector(x, 0), peer[kind], least)]
        if not rows:
            print(f"{kind}: the library finds nothing from {least} up")
            continue
        middle, most = np.median(rows, axis=0), np.max(rows, axis=0)
        print(
            f"{kind}, {len(rows)} detections from {least} up: boxes differ by {middle[0]:.2g} px "
            f"(at most {most[0]:.2g}), and scores by {middle[1]:.2g} (at most {most[1]:.2g})"
        )
    if given.repeats:
        detector = load()
        ours = statistics.mean(
            median_seconds(partial(detector, x), given.repeats) for x in pictures
        )
        pytorch = statistics.mean(peer["seconds"] for peer in theirs)
        print(f"{ours:.2f} s a picture, against {pytorch:.2f}: {pytorch / ours:.2f} times as fast")


if __name__ == "__main__":
    main()
