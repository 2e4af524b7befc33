"""The mask detectors' accuracy and cost. Each part runs alone.

shapes      generated shapes that overlap
spokes      generated wheels, 400 px across with spokes 6 px wide: IoU and areas
real        the default recipe on --data, with up to 1,000 objects of a picture scored
outlined    the same, trained on the boxes of --data after `rexdet outline`
race        beside YOLO11n-seg on --data. The peer's result is kept in --out, and used again
step        an update's time, with and without masks
predict     a picture's time, with and without masks, for the runs in --out
onnx        the scores of those runs' exported files

Times are the whole command's. Scores are those of the last weights, and pycocotools' where a peer
is compared.
"""

import contextlib
import io
import json
import shutil
import statistics
import subprocess
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from common import TRAIN, median_seconds, parser_with_peers, run_peer
from outline import iou, write_boxes
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from stepping import step_seconds

import rexdet
from rexdet.config import RexDetSettings, load_config
from rexdet.config.settings.loading import DEFAULT_RECIPE
from rexdet.core.data import Dataset, Record, load_dataset
from rexdet.core.data.shapes import write_shapes
from rexdet.core.inference.engines import GraphNetwork
from rexdet.core.media.images import read_image
from rexdet.core.models.detector import trace
from rexdet.core.runtime.startup import keep_freed_memory
from rexdet.core.storage.checkpoint import open_checkpoint

CONFIGS = ["rexdet_masks", "mask_rcnn_r18_fpn"]
WHEEL, SPOKE, WHEEL_PICTURE = 400, 6, (640, 480)  # pixels
SCORED = 1000  # objects of a picture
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


def train(name: str, data: Path, run: Path, settings: list[str]) -> Path:
    """Train anew, and return the last checkpoint."""
    shutil.rmtree(run, ignore_errors=True)
    line = [*TRAIN, "--config", name, "--data", str(data), "--out", str(run), "--set", *settings]
    with open(f"{run}.log", "w") as log:
        began = time.perf_counter()
        subprocess.run(line, stdout=log, stderr=log, check=True)
    print(f"{name}: {time.perf_counter() - began:.0f} s", flush=True)
    return run / "last.safetensors"


def train_and_score(name: str, data: Path, run: Path, settings: list[str]) -> None:
    last, dataset = train(name, data, run, settings), load_dataset(data, "val")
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
        train_and_score(name, data, arguments.out / f"shapes-{name}", arguments.set)


def draw_wheel(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a blotchy picture with a hub and its spokes in any colour, and their mask."""
    (width, height), radius = WHEEL_PICTURE, WHEEL / 2
    ground = rng.uniform(40, 215, 3)
    while np.abs((colour := rng.uniform(0, 255, 3)) - ground).max() < 80:
        pass
    centre = rng.uniform(radius, np.array(WHEEL_PICTURE) - radius) @ [1, 1j]
    places = np.arange(width) + 1j * np.arange(height)[:, None] - centre
    mask, count = abs(places) < rng.uniform(20, 40), rng.choice([6, 8, 10, 12])
    for angle in rng.uniform(0, np.pi) + np.arange(count // 2) * 2 * np.pi / count:
        turned = places * np.exp(-1j * angle)
        mask |= (abs(turned.real) < radius) & (abs(turned.imag) < SPOKE / 2)
    picture = ground + cv2.resize(rng.normal(0, 15, (12, 16, 3)), WHEEL_PICTURE)
    picture[mask] = colour
    return (picture + rng.normal(0, 6, picture.shape)).clip(0, 255).astype(np.uint8), mask


def write_wheels(data: Path, counts: dict[str, int]) -> None:
    for seed, (split, count) in enumerate(counts.items()):
        (data / split).mkdir(parents=True)
        rng, images, annotations = np.random.default_rng(seed), [], []
        for number in range(count):
            picture, mask = draw_wheel(rng)
            cv2.imwrite(str(data / split / f"{number}.png"), picture)
            rle = coco_mask.encode(np.asfortranarray(mask))
            images.append({"id": number, "file_name": f"{number}.png"})
            annotations.append(
                {"id": number, "image_id": number, "category_id": 1}
                | {"bbox": coco_mask.toBbox(rle).tolist(), "area": int(mask.sum())}
                | {"segmentation": rle | {"counts": rle["counts"].decode()}}
            )
        categories = [{"id": 1, "name": "wheel"}]
        labels = {"images": images, "annotations": annotations, "categories": categories}
        (data / split / "annotations.json").write_text(json.dumps(labels))


def score_wheels(path: Path, data: Path) -> None:
    """Compare each picture's best detection with its wheel. A miss has an IoU and area of 0."""
    detector, ious, errors = rexdet.load(path), [], []
    for record in load_dataset(data, "val").records:
        found, [truth] = detector(record.image), record.masks
        mask = found[:1].masks[0] if len(found) else np.zeros_like(truth)
        ious.append(iou(mask, truth))
        errors.append(abs(mask.sum() / truth.sum() - 1))
    print(
        f"  {path.name}: IoU {np.mean(ious):.3f}, at least {min(ious):.3f}; "
        f"areas off by {np.mean(errors):.1%}, at most {max(errors):.1%}"
    )


def spokes(arguments: Any) -> None:
    data = arguments.out / f"wheels-{arguments.pictures}"
    if not data.exists():
        write_wheels(data, {"train": arguments.pictures, "val": arguments.pictures // 3})
    for name in arguments.configs:
        last = train(name, data, arguments.out / f"spokes-{name}", arguments.set)
        rexdet.export(last, last.with_suffix(".onnx"))
        for path in (last, last.with_suffix(".onnx")):
            score_wheels(path, data)


def score_all_objects(last: Path, data: Path) -> None:
    scores = rexdet.evaluate(last, data, max_detections=SCORED)
    masks, boxes = scores["mask"]["AP"], scores["AP"]
    print(f"  mask AP {masks:.3f}, box AP {boxes:.3f}: {masks / boxes:.2f} of it")


def real(arguments: Any) -> None:
    for name in arguments.configs:
        run = arguments.out / f"{arguments.data.stem}-{name}"
        score_all_objects(train(name, arguments.data, run, arguments.set), arguments.data)


def outlined(arguments: Any) -> None:
    """The outlines that `rexdet outline` has made are kept in --out, and used again."""
    stem = arguments.data.stem
    boxes, labels = (arguments.out / f"{stem}-{kind}.json" for kind in ("boxes", "outlined"))
    if not labels.exists():
        write_boxes(arguments.data, boxes, None)
        rexdet.outline(boxes, labels)
    for name in arguments.configs:
        run = arguments.out / f"{stem}-outlined-{name}"
        score_all_objects(train(name, labels, run, arguments.set), arguments.data)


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
    settings = [*arguments.set, f"image_size={size}"]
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


def predict(arguments: Any) -> None:
    """On the first validation pictures of the RexDet runs that the other parts left in --out."""
    for last in sorted(arguments.out.glob("*/last.safetensors")):
        checkpoint = open_checkpoint(last)
        if not (model := RexDetSettings.of_stored(checkpoint.settings)):
            continue
        model.masks = False
        boxes_only, whole = model.build(len(checkpoint.classes)), GraphNetwork.of(checkpoint, "cpu")
        boxes_only.backbone.cached = bool(checkpoint.graph.split_features())
        records = load_dataset(checkpoint.settings["data"], "val").records[:8]
        pictures = [read_image(record.image) for record in records]
        plain, masked = (
            median_seconds(partial(rexdet.TrainedDetector(network), pictures), 3) / len(pictures)
            for network in (replace(whole, graph=trace(boxes_only)), whole)
        )
        name = last.parent.name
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
    parts = {
        part.__name__: part for part in (shapes, spokes, real, outlined, race, step, predict, onnx)
    }
    parser = parser_with_peers(__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--out", type=lambda text: Path(text).absolute(), default="runs/masks")
    parser.add_argument("--configs", nargs="+", help="in place of the part's own recipes")
    parser.add_argument("--set", nargs="+", default=[], help="further settings for each run")
    parser.add_argument("--pictures", type=int, default=60, help="for spokes: to train on")
    parser.add_argument("--data", type=Path, help="a data set of polygons")
    parser.add_argument("--image-size", type=int, default=320, help="for race")
    parser.add_argument(
        "--within", type=float, default=0, help="for race: a share of the peer's time to use up"
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.part in ("real", "outlined", "race") and not arguments.data:
        parser.error(f"{arguments.part} needs --data")
    if not arguments.configs:
        arguments.configs = CONFIGS if arguments.part in ("shapes", "step") else [DEFAULT_RECIPE]
    arguments.set.append(f"seed={arguments.seed}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    parts[arguments.part](arguments)


if __name__ == "__main__":
    main()
