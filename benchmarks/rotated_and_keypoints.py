"""Rotated boxes and keypoints: accuracy, a race with YOLO11n-obb and YOLO11n-pose, and their cost.

Each result is kept in --out as soon as it is known, so a benchmark that was stopped goes on with
the training that it was in. Times are the whole command's, with an empty cache of features. Scores
are those of the last weights on the validation split, and rexdet's own for the peers too.
"""

import json
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from common import ROOT, TRAIN, median_seconds, parser_with_peers, run_peer, with_cache

import rexdet
from rexdet.core.data import load_dataset
from rexdet.core.data.shapes import write_arrows
from rexdet.core.evaluation.coco import score
from rexdet.core.media.images import read_image
from rexdet.core.structures.boxes import box_sizes
from rexdet.core.structures.instances import Instances

NEAR = 0.1  # of the diagonal
# The peer's task -> the part that it races, which is also its data's option, and its column.
RACES = {"obb": ("rotated", "corners"), "pose": ("keypoints", "keypoints")}
Figures = dict[str, float]


def kept(arguments: Any, name: str, measure: Callable[[], Figures]) -> Figures:
    """Print and return the result of that name, measuring it only if it is not kept yet."""
    path = arguments.out / f"{name}.json"
    if not path.exists():
        path.write_text(json.dumps(measure()))
    figures = json.loads(path.read_text())
    print(f"{name}:", ", ".join(f"{key} {x:.4g}" for key, x in figures.items()), flush=True)
    return figures


def figures_of(scores: dict[str, Any]) -> Figures:
    parts = {"box": scores} | {kind: scores.get(kind, {}) for kind in ("rotated", "keypoints")}
    names = ("AP", "AP50", "error")
    return {f"{kind} {n}": part[n] for kind, part in parts.items() for n in names if n in part}


def trained(arguments: Any, name: str, data: Path, *settings: str) -> tuple[Path, Figures]:
    """Train the recipe once. Return its last weights, and its time and scores."""
    name = f"{name}-{Path(arguments.config or 'default').stem}"
    run = arguments.out / name

    def measure() -> Figures:
        shutil.rmtree(run, ignore_errors=True)
        line = [*TRAIN, "--data", str(data), "--out", str(run)]
        line += ["--config", arguments.config] if arguments.config else []
        line += ["--set", f"seed={arguments.seed}", *arguments.set, *settings]
        with open(f"{run}.log", "w") as log, tempfile.TemporaryDirectory() as cache:
            began = time.perf_counter()
            subprocess.run(line, stdout=log, stderr=log, check=True, env=with_cache(Path(cache)))
            seconds = time.perf_counter() - began
        return {"seconds": seconds} | figures_of(rexdet.evaluate(run / "last.safetensors", data))

    return run / "last.safetensors", kept(arguments, name, measure)


def generated(folder: Path, counts: dict[str, int], size: tuple[int, int]) -> Path:
    if not (folder / "val/annotations.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        write_arrows(folder, counts, [size])
    return folder


def share_with_near_points(weights: Path, data: Path) -> Figures:
    """Of all objects, those that are found at the threshold, with every point within `NEAR`."""
    detector, verdicts = rexdet.load(weights), []
    for record in load_dataset(data, "val").records:
        found = detector(record.image)
        for row, ious in enumerate(record.overlaps(found)[0]):
            if ious.max(initial=0) < 0.5:
                verdicts.append(False)
                continue
            misses = (found.keypoints[ious.argmax()] - record.keypoints[row])[:, :2]
            diagonal = np.linalg.norm(box_sizes(record.boxes[row]))
            verdicts.append(np.linalg.norm(misses, axis=1).max() <= NEAR * diagonal)
    return {"share with both points near": float(np.mean(verdicts))}


def arrows(arguments: Any) -> None:
    data = generated(arguments.out / "arrows", {"train": 200, "val": 50}, (320, 320))
    weights, _ = trained(arguments, "arrows", data)
    kept(arguments, f"{weights.parent.name}-points", partial(share_with_near_points, weights, data))


def rotated(arguments: Any) -> None:
    _, own = trained(arguments, "rotated", arguments.rotated)
    _, plain = trained(arguments, "enclosing", arguments.rotated, "model.rotated=false")
    for name in ("AP", "AP50"):
        share = own[f"rotated {name}"] / max(plain[f"box {name}"], 1e-9)
        print(f"rotated {name} is {share:.3f} of the {name} on enclosing boxes")


def keypoints(arguments: Any) -> None:
    trained(arguments, "keypoints", arguments.keypoints)


def race(arguments: Any, task: str) -> None:
    """The peer trains for as long as rexdet's whole command took, at the same picture size."""
    part, column = RACES[task]
    data = getattr(arguments, part)
    last, own = trained(arguments, part, data)
    size = (
        arguments.peer_size or json.loads(last.with_name("config.json").read_text())["image_size"]
    )
    run = arguments.out / f"yolo11n-{task}-{size}-against-{last.parent.name}"
    copy = arguments.out / f"yolo11n-{task}-data"

    def peer(command: str, *more: object) -> Any:
        with open(f"{run}.log", "a") as log:
            given = command, task, size, run, *more
            return run_peer(arguments.peers, "yolo11n_kinds.py", *given, stderr=log)

    def train() -> Figures:
        shutil.rmtree(copy, ignore_errors=True)
        rexdet.convert(data, copy, to="yolo")
        began = time.perf_counter()
        peer("train", copy / "data.yaml", own["seconds"])
        return {"seconds": time.perf_counter() - began}

    def scored() -> Figures:
        dataset, found = load_dataset(data, "val"), []
        predicted = peer("predict", *(record.image for record in dataset.records))
        for record, (boxes, labels, scores, own) in zip(dataset.records, predicted, strict=True):
            further = {column: np.float32(own).reshape(-1, *getattr(record, column).shape[1:])}
            columns = np.float32(boxes).reshape(-1, 4), np.int64(labels), np.float32(scores)
            found.append(Instances(*columns, width=record.width, height=record.height, **further))
        return figures_of(score(dataset, found).as_json())

    kept(arguments, f"{run.name}-time", train)
    kept(arguments, run.name, scored)


def cost(arguments: Any) -> None:
    """An update includes its loading. Heads take turns, so a change in speed hits them all."""
    data = generated(arguments.out / "few-arrows", {"train": 16, "val": 1}, (640, 480))
    picture = read_image(load_dataset(data, "val").records[0].image)

    def update_seconds(config: str, head: str, run: Path) -> float:
        ends: list[float] = []
        settings = [f"model.{name}={name == head}" for name in ("rotated", "keypoints")]
        settings += ["updates=16", "eval_every=99", "loader_workers=0", *arguments.set]
        shutil.rmtree(run, ignore_errors=True)
        note = [lambda param: ends.append(time.perf_counter())]
        rexdet.train(config, data, run, overrides=settings, callbacks=note)
        return statistics.median(b - a for a, b in pairwise(ends[3:]))

    def measure(config: str) -> Figures:
        times: dict[str, list[list[float]]] = {"plain": [], "rotated": [], "keypoints": []}
        for head in [*times] * 3:
            update = update_seconds(config, head, run := arguments.out / "cost")
            predict = partial(rexdet.load(run), picture, 0.3)
            times[head].append([update, median_seconds(predict, 20)])
        plain, figures = np.median(times.pop("plain"), 0), {}
        for place, name in enumerate(["update", "prediction"]):
            figures[f"seconds for a plain {name}"] = plain[place]
            for head, own in times.items():
                figures[f"{name} with {head}, times"] = np.median(own, 0)[place] / plain[place]
        return figures

    for config in [arguments.config] if arguments.config else ["rexdet_dino", "rexdet_fast"]:
        kept(arguments, f"cost-{Path(config).stem}", partial(measure, config))


def onnx(arguments: Any) -> None:
    """Of the runs that the parts `rotated` and `keypoints` left in --out."""

    def measure(last: Path, data: Path, int8: bool) -> Figures:
        exported = rexdet.export(last, last.with_suffix(".onnx"), int8=int8)
        return figures_of(rexdet.evaluate(exported, data))

    for kind in ("rotated", "keypoints"):
        for last in sorted(arguments.out.glob(f"{kind}-*/last.safetensors")):
            for form in ("onnx", "int8"):
                scored = partial(measure, last, getattr(arguments, kind), form == "int8")
                kept(arguments, f"{last.parent.name}-{form}", scored)


def main() -> None:
    parts: dict[str, Any] = {part.__name__: part for part in (keypoints, rotated, arrows)}
    parts |= {f"race-{task}": partial(race, task=task) for task in RACES}
    parts |= {"cost": cost, "onnx": onnx}
    parser, shared = parser_with_peers(__doc__), ROOT.parent / "shared/data"
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    parser.add_argument("--out", type=lambda text: Path(text).absolute(), default="runs/kinds")
    parser.add_argument("--rotated", type=Path, default=shared / "thermal_vehicles", help="data")
    parser.add_argument("--keypoints", type=Path, default=shared / "mouse", help="data")
    parser.add_argument("--config", help="by default, the recipe that `rexdet train` picks")
    parser.add_argument("--set", nargs="+", default=[], help="further settings of every run")
    parser.add_argument("--peer-size", type=int, help="in place of the run's image_size")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.parts or parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
