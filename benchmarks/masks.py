"""The mask detectors: on generated shapes, beside YOLO11n-seg on real data, and a step's cost.

Times are the whole command's. Scores are those of the last weights, and pycocotools' where a peer
is compared. The peer's result is kept in --out, and used again.
"""

import contextlib
import io
import json
import shutil
import statistics
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import TRAIN, parser_with_peers, run_peer
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from stepping import step_seconds

import rexdet
from rexdet.config import load_config
from rexdet.core.data import Dataset, Record, load_dataset
from rexdet.core.data.shapes import write_shapes
from rexdet.core.runtime.startup import keep_freed_memory

CONFIGS = ["rexdet_masks", "mask_rcnn_r18_fpn"]
PEER_EPOCHS = 20
AIM = 0.94  # of the time allowed, as a run may end a little after its `minutes`
Found = list[list[tuple[int, float, Any]]]  # for each picture: class, score and RLE


def export(data: Path, folder: Path) -> None:
    """The data as YOLO's segment rows, for the peer."""
    for split in ("train", "val"):
        dataset = load_dataset(data, split)
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True, exist_ok=True)
        for number, record in enumerate(dataset.records):
            copy = folder / "images" / split / f"{number:06}{record.image.suffix}"
            copy.write_bytes(record.image.read_bytes())
            lines = []
            for label, parts in zip(record.labels, record.segmentations, strict=True):
                [polygon] = parts  # a row holds no more
                points = np.reshape(polygon, (-1, 2)) / (record.width, record.height)
                lines.append(f"{label} {' '.join(map(str, points.clip(0, 1).ravel()))}\n")
            (folder / "labels" / split / f"{number:06}.txt").write_text("".join(lines))
    layout = {"train": "images/train", "val": "images/val", "names": dataset.classes}
    (folder / "data.yaml").write_text(json.dumps({"path": str(folder), **layout}))


def mask_ap(dataset: Dataset, found: Found) -> str:
    images, truths, results = [], [], []
    for image, (record, rows) in enumerate(zip(dataset.records, found, strict=True)):
        images.append({"id": image, "width": record.width, "height": record.height})
        for row, outline in enumerate(record.segmentations):
            ids = {"id": len(truths) + 1, "image_id": image, "category_id": int(record.labels[row])}
            truths.append(ids | {"segmentation": outline, "area": record.areas[row], "iscrowd": 0})
        keys = ("category_id", "score", "segmentation")
        results += [{"image_id": image, **dict(zip(keys, row, strict=True))} for row in rows]
    categories = [{"id": label} for label in range(len(dataset.classes))]
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = {"info": {}, "images": images, "categories": categories}
        coco.dataset["annotations"] = truths
        coco.createIndex()
        evaluation = COCOeval(coco, coco.loadRes(results), "segm")
        for step in (evaluation.evaluate, evaluation.accumulate, evaluation.summarize):
            step()
    return f"mask AP {evaluation.stats[0]:.3f}, AP50 {evaluation.stats[1]:.3f}"


def encoded(rows: list[list[Any]], record: Record) -> list[tuple[int, float, Any]]:
    """The peer's detections in one picture."""
    size = [record.height, record.width]
    return [
        (int(label), score, coco_mask.frPyObjects({"counts": runs, "size": size}, *size))
        for *_, score, label, runs in rows
    ]


def train_and_score(name: str, data: Path, run: Path, settings: list[str]) -> None:
    shutil.rmtree(run, ignore_errors=True)
    line = [*TRAIN, "--config", name, "--data", str(data), "--out", str(run), "--set", *settings]
    with open(f"{run}.log", "w") as log:
        began = time.perf_counter()
        subprocess.run(line, stdout=log, stderr=log, check=True)
    print(f"{name}: {time.perf_counter() - began:.0f} s", flush=True)

    last, dataset = run / "last.safetensors", load_dataset(data, "val")
    detector, masks, boxes = rexdet.load(last), [], []
    for record in dataset.records:
        one = detector(record.image, min_score=0)
        corner_and_size = np.hstack([one.boxes[:, :2], one.boxes[:, 2:] - one.boxes[:, :2]])
        filled = coco_mask.frPyObjects(corner_and_size.astype(float), one.height, one.width)
        for found, outlines in ((masks, one.segmentations), (boxes, filled)):
            found.append(list(zip(one.labels.tolist(), one.scores.tolist(), outlines, strict=True)))
    print(f"  {mask_ap(dataset, masks)}; its boxes taken as masks: {mask_ap(dataset, boxes)}")


def shapes(arguments: Any) -> None:
    data = arguments.out / "shapes"
    if not data.exists():
        write_shapes(data, {"train": 200, "val": 100}, [(320, 240)], masks=True)
    for name in arguments.configs:
        train_and_score(name, data, arguments.out / f"shapes-{name}", [f"seed={arguments.seed}"])


def race(arguments: Any) -> None:
    out, size, dataset = arguments.out, arguments.image_size, load_dataset(arguments.data, "val")
    with open(out / "yolo11n-seg.log", "a") as log:
        peer = partial(run_peer, arguments.peers, "yolo11n_seg.py", stderr=log)
        kept = json.loads((out / "peer.json").read_text()) if (out / "peer.json").exists() else {}
        if not kept:
            export(arguments.data, out / "data")
            began = time.perf_counter()
            kept["weights"] = peer("train", out / "data", size, out / "yolo11n-seg", PEER_EPOCHS)
            kept["seconds"] = time.perf_counter() - began
        if "score" not in kept:
            predicted = peer("predict", out / "data", size, kept["weights"])
            kept["score"] = mask_ap(dataset, list(map(encoded, predicted, dataset.records)))
    (out / "peer.json").write_text(json.dumps(kept))
    print(f"YOLO11n-seg: {kept['seconds']:.0f} s, {kept['score']}", flush=True)
    minutes = AIM * arguments.within * kept["seconds"] / 60
    settings = [f"seed={arguments.seed}", f"image_size={size}"]
    settings += [f"minutes={minutes:.2f}"] * bool(minutes)
    train_and_score("rexdet_masks", arguments.data, out / "race-rexdet_masks", settings)


def step(arguments: Any) -> None:
    """In turns, so that a change in the machine's speed hits both."""
    keep_freed_memory()
    for name in arguments.configs:
        times: dict[str, list[float]] = {"false": [], "true": []}
        for masks in [*times] * 3:
            config = load_config(name, [f"model.masks={masks}"])
            times[masks].append(step_seconds(config, outlined=True)[0])
        plain, masked = map(statistics.median, times.values())
        print(f"{name}: {masked:.3f} s, without masks {plain:.3f} s: {masked / plain:.2f} times")


def onnx(arguments: Any) -> None:
    """Of the runs that the other parts left in --out."""
    for last in sorted(arguments.out.glob("*/last.safetensors")):
        data = json.loads(last.with_name("config.json").read_text())["data"]
        rexdet.export(last, last.with_suffix(".onnx"))
        for path in (last, last.with_suffix(".onnx")):
            scores = rexdet.evaluate(path, data)
            name = path.relative_to(arguments.out)
            print(f"{name}: mask AP {scores['mask']['AP']:.4f}, box AP {scores['AP']:.4f}")


def main() -> None:
    parts = {part.__name__: part for part in (shapes, race, step, onnx)}
    parser = parser_with_peers(__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--out", type=lambda text: Path(text).absolute(), default="runs/masks")
    parser.add_argument("--configs", nargs="+", default=CONFIGS, help="for shapes and step")
    parser.add_argument("--data", type=Path, help="for race: a data set of polygons")
    parser.add_argument("--image-size", type=int, default=320, help="for race")
    parser.add_argument(
        "--within", type=float, default=0, help="for race: a share of the peer's time to use up"
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.part == "race" and not arguments.data:
        parser.error("race needs --data")
    arguments.out.mkdir(parents=True, exist_ok=True)
    parts[arguments.part](arguments)


if __name__ == "__main__":
    main()
