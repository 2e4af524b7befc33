"""Trains rexdet and its peers one after another, and draws AP against the whole command's time.

T is the time of YOLO11n's 20 epochs on all the pictures. A recipe starts with an empty feature
cache, and gets no setting but `seed` and `minutes`. The score is that of the last epoch, so the
validation pictures choose nothing. Results that --out already holds are kept.
"""

import contextlib
import io
import json
import shutil
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import ROOT, TRAIN, parser_with_peers, peak_memory, run_peer, with_cache
from copies import export, subset
from huggingface_hub import hf_hub_download
from matplotlib.figure import Figure
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from rexdet.core.media.images import read_image
from rexdet.core.predictor import Predictor

PEERS = ["yolo11n", "fcos"]
RECIPES = ["rexdet_dino", "rexdet_fast", "rexdet_r18"]
AIM = 0.94  # of the time allowed, as a run may end a little after its `minutes`
Rows = list[list[float]]  # for one picture: x1, y1, x2, y2, score, class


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


def pictures_a_second(checkpoint: Path, pictures: list[Path]) -> float:
    """Return the speed from the files to the boxes."""
    predictor = Predictor(checkpoint)
    predictor.best(read_image(pictures[0]))
    began = time.perf_counter()
    for picture in pictures:
        predictor.best(read_image(picture))
    return len(pictures) / (time.perf_counter() - began)


def race_recipe(
    name: str, data: Path, run: Path, settings: list[str], pictures: list[Path], cache: Path
) -> dict[str, Any]:
    line = [*TRAIN, "--config", name, "--data", str(data), "--out", str(run), "--set", *settings]
    with open(f"{run}.log", "w") as log:
        env = with_cache(cache)
        env |= {"PYTHONPATH": str(ROOT / "benchmarks"), "MOMENTS": f"{run}.moments"}
        began = time.time()
        memory = peak_memory([*line, "callbacks=timing:Moments"], stdout=log, stderr=log, env=env)
        seconds = time.time() - began
        moments = json.loads(Path(env["MOMENTS"]).read_text())
    curve = [[moment - began, ap, ap50] for moment, ap, ap50 in moments]
    curve[-1][0] = seconds
    speed = pictures_a_second(run, pictures[:12])
    return {"curve": curve, "pictures a second": speed, "GB": memory, "first update": curve[0][0]}


def race_peer(name: str, data: Path, run: Path, arguments: Any) -> dict[str, Any]:
    weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    began, size, curve = time.time(), arguments.image_size, []
    with open(f"{run}.log", "w") as log:
        peer = partial(run_peer, arguments.peers, f"{name}.py", stderr=log)
        *kept, final = map(Path, peer("train", data, size, run, weights))
        seconds = time.time() - began
        for path, moment in [*((p, p.stat().st_mtime - began) for p in kept), (final, seconds)]:
            found, speed = peer("predict", data, size, path)
            curve.append([moment, *coco_figures(data / "truth.json", found)])
    return {"curve": curve, "pictures a second": speed}


def draw(results: dict[str, Any], title: str, path: Path) -> None:
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, [first, *_] in results.items():
        seconds, scores, _ = zip(*first["curve"], strict=True)
        axes.plot(seconds, scores, "o-", markersize=3, label=name)
    axes.set(xlabel="seconds since the command began", ylabel="validation AP", title=title)
    axes.set(xlim=(0, None), ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def summary(runs: list[dict[str, Any]]) -> str:
    seconds, ap, ap50 = np.array([run["curve"][-1] for run in runs]).T
    more = [f"{k} {np.mean([run[k] for run in runs]):.1f}" for k in runs[0] if k != "curve"]
    scores = f"AP {ap.mean():.3f} {ap.round(3)}, AP50 {ap50.mean():.3f} {ap50.round(3)}"
    return f"{seconds.round()} s, {scores}, {', '.join(more)}"


def main() -> None:
    parser = parser_with_peers(__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=lambda text: Path(text).absolute(), required=True)
    parser.add_argument("--image-size", type=int, default=320, help="the peers'")
    parser.add_argument("--entrants", nargs="+", choices=PEERS + RECIPES, default=PEERS + RECIPES)
    parser.add_argument("--within", type=float, help="the recipes' time, as a share of T")
    parser.add_argument("--pictures", type=int, help="the recipes train on only so many")
    parser.add_argument("--seeds", type=int, default=3, help="for each recipe")
    parser.add_argument(
        "--keep-cache",
        action="store_true",
        help="later seeds find the first one's features, which changes only their time",
    )
    arguments = parser.parse_args()
    if arguments.keep_cache and arguments.within:
        parser.error("with --within, a kept cache would change the scores too")
    cache = arguments.out / "cache"
    data, record = arguments.out / "data", arguments.out / "results.json"
    pictures, within, count = export(arguments.data, data), arguments.within, arguments.pictures
    results = json.loads(record.read_text()) if record.exists() else {}
    for name in dict.fromkeys(["yolo11n"] * bool(within) + arguments.entrants):
        label = name
        if name in RECIPES:
            label += f" within {within} T" * bool(within) + f" on {count} pictures" * bool(count)
        runs = results.setdefault(label, [])
        for seed in range(len(runs), arguments.seeds if name in RECIPES else 1):
            run = arguments.out / f"{label.replace(' ', '-')}-{seed}"
            shutil.rmtree(run, ignore_errors=True)
            if name in PEERS:
                runs.append(race_peer(name, data, run, arguments))
            else:
                settings = [f"seed={seed}"]
                if within:
                    allowed = within * results["yolo11n"][0]["curve"][-1][0]
                    settings.append(f"minutes={AIM * allowed / 60:.2f}")
                given = subset(data, count, seed) if count else arguments.data
                if not (seed and arguments.keep_cache):
                    shutil.rmtree(cache, ignore_errors=True)
                runs.append(race_recipe(name, given, run, settings, pictures, cache))
            record.write_text(json.dumps(results, indent=1))
        print(f"{label}: {summary(runs)}", flush=True)
    shutil.rmtree(cache, ignore_errors=True)
    draw(results, arguments.data.name, arguments.out / "race.png")


if __name__ == "__main__":
    main()
