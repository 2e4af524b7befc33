"""Trains rexdet and its peers one after another, and draws AP against the whole command's time.

Every entrant gets the same pictures and image size. Its checkpoints are scored afterwards, by
pycocotools, so the scoring takes none of its time. Entrants that --out already holds are kept.
"""

import contextlib
import io
import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any

from common import ROOT, TRAIN, parser_with_peers, peak_memory, run_peer
from huggingface_hub import hf_hub_download
from matplotlib.figure import Figure
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from rexdet.core.data import load_dataset
from rexdet.core.data.images import read_image
from rexdet.core.predictor import Predictor
from rexdet.core.storage.checkpoint import open_checkpoint

ENTRANTS = ["yolo11n", "rexdet_fast", "rexdet_r18", "fcos"]
Rows = list[list[float]]  # for one picture: x1, y1, x2, y2, score, class


def export(data: Path, folder: Path) -> list[Path]:
    """The data as YOLO's layout, for the peers, and as COCO's truth. Gives the val pictures."""
    for split in ("train", "val"):
        dataset = load_dataset(data, split)
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True, exist_ok=True)
        truths = []
        for number, record in enumerate(dataset.records):
            link = folder / "images" / split / f"{number:06}{record.image.suffix}"
            link.write_bytes(record.image.read_bytes())
            lines = []
            for label, (x1, y1, x2, y2) in zip(record.labels, record.boxes.tolist(), strict=True):
                x, y, width, height = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
                across, down = record.width, record.height
                lines.append(f"{label} {x / across} {y / down} {width / across} {height / down}\n")
                ids = {"id": len(truths) + 1, "image_id": number, "category_id": int(label)}
                box = {"bbox": [x1, y1, width, height], "area": width * height, "iscrowd": 0}
                truths.append(ids | box)
            (folder / "labels" / split / f"{number:06}.txt").write_text("".join(lines))
    layout = {"train": "images/train", "val": "images/val", "names": dataset.classes}
    (folder / "data.yaml").write_text(json.dumps({"path": str(folder), **layout}))
    truth = {
        "info": {},
        "images": [{"id": number} for number in range(len(dataset))],
        "categories": [{"id": label} for label in range(len(dataset.classes))],
        "annotations": truths,
    }
    (folder / "truth.json").write_text(json.dumps(truth))
    return sorted((folder / "images/val").iterdir())


def coco_figures(truth: Path, found: list[Rows]) -> list[float]:
    """AP and AP50"""
    results = [
        {"image_id": image, "category_id": int(c), "bbox": [x, y, r - x, b - y], "score": score}
        for image, rows in enumerate(found)
        for x, y, r, b, score, c in rows
    ]
    if not results:
        return [0.0, 0.0]
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO(truth)
        evaluation = COCOeval(coco, coco.loadRes(results), "bbox")
        for step in (evaluation.evaluate, evaluation.accumulate, evaluation.summarize):
            step()
    return evaluation.stats[:2].tolist()


def predict(checkpoint: Path, pictures: list[Path]) -> tuple[list[Rows], float]:
    """With the pictures a second, from the files to the boxes."""
    predictor = Predictor.of(open_checkpoint(checkpoint))
    predictor(read_image(pictures[0]))
    began = time.perf_counter()
    results = [predictor(read_image(picture)) for picture in pictures]
    speed = len(pictures) / (time.perf_counter() - began)
    return [
        [[*box, s, c] for box, s, c in zip(*map(list, columns), strict=True)]
        for columns in ((r.boxes.tolist(), r.scores.tolist(), r.labels.tolist()) for r in results)
    ], speed


def race(name: str, arguments: Any, data: Path, pictures: list[Path]) -> dict[str, Any]:
    run, size = arguments.out / name, arguments.image_size
    subprocess.run(["rm", "-rf", run], check=True)
    ours, result = name.startswith("rexdet"), {}
    weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    began = time.time()
    with open(f"{run}.log", "w") as log:
        if ours:
            line = [*TRAIN, "--config", name, "--data", str(arguments.data), "--out", str(run)]
            line += ["--set", f"image_size={size}", "callbacks=keeping:keep_checkpoints"]
            env = {**os.environ, "PYTHONPATH": str(ROOT / "benchmarks"), "KEEP_RUN": str(run)}
            result["GB"] = peak_memory(line, stdout=log, stderr=log, env=env)
            result["first update"] = (run / "first-update").stat().st_mtime - began
            kept, final = sorted(run.glob("kept-*")), run / "best.safetensors"
        else:
            given = ("train", data, size, run, weights)
            *kept, final = map(Path, run_peer(arguments.peers, f"{name}.py", *given, stderr=log))
        seconds = time.time() - began
        curve = []
        for path, moment in [*((p, p.stat().st_mtime - began) for p in kept), (final, seconds)]:
            if ours:
                found, speed = predict(path, pictures)
            else:
                given = ("predict", data, size, path)
                found, speed = run_peer(arguments.peers, f"{name}.py", *given, stderr=log)
            curve.append([moment, *coco_figures(data / "truth.json", found)])
    return {**result, "curve": curve, "pictures a second": speed}


def draw(results: dict[str, Any], title: str, path: Path) -> None:
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, result in results.items():
        seconds, scores, _ = zip(*result["curve"], strict=True)
        axes.plot(seconds, scores, "o-", markersize=3, label=name, color=f"C{ENTRANTS.index(name)}")
    axes.set(xlabel="seconds since the command began", ylabel="validation AP", title=title)
    axes.set(xlim=(0, None), ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = parser_with_peers(__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=lambda text: Path(text).absolute(), required=True)
    parser.add_argument("--image-size", type=int, default=320)
    parser.add_argument("--entrants", nargs="+", choices=ENTRANTS, default=ENTRANTS)
    arguments = parser.parse_args()
    data, record = arguments.out / "data", arguments.out / "results.json"
    pictures = export(arguments.data, data)
    results = json.loads(record.read_text()) if record.exists() else {}
    for name in arguments.entrants:
        if name not in results:
            results[name] = race(name, arguments, data, pictures)
            record.write_text(json.dumps(results, indent=1))
        seconds, ap, ap50 = results[name]["curve"][-1]
        more = ", ".join(f"{k} {v:.1f}" for k, v in results[name].items() if k != "curve")
        print(f"{name}: {seconds:.0f} s, AP {ap:.3f}, AP50 {ap50:.3f}, {more}", flush=True)
    draw(results, f"{arguments.data.name}, {arguments.image_size} px", arguments.out / "race.png")


if __name__ == "__main__":
    main()
