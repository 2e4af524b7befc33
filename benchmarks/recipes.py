"""The recipes' accuracy, training time and time for a picture, beside YOLO11n's times.

python benchmarks/recipes.py --data aquarium bccd facade maritime nuclei --out runs/recipes

A recipe starts with an empty feature cache, and gets no setting but `seed` and `--set`. The score
is that of the last epoch, so the validation pictures choose nothing. A student's time includes its
teacher's. To save time, the run of the teacher's recipe with the same seed teaches, if it has just
been trained and there is no `--set`. What --out already holds is kept, so the benchmark can be
stopped and run in parts.
"""

import json
import logging
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from common import TRAIN, parser_with_peers, run_peer, with_cache
from copies import export
from matplotlib.figure import Figure

import rexdet
from rexdet.config import load_config
from rexdet.core.data import load_dataset
from rexdet.core.media.images import read_image
from rexdet.core.runtime.sessions import open_session

RECIPES = ["rexdet_dino", "rexdet_student", "rexdet_r18", "rexdet_fast"]
PARTS = ["predict", "yolo"]  # besides the training of the recipes
BOXES = "model.masks=false"  # as the rival has, also where the labels are polygons
TIMED_PICTURES = 20
YOLO_SIZE = (480, 640)
Figures = dict[str, float]


def timed(action: Callable[[], object]) -> Figures:
    """Return the seconds that an action takes, by the clock and in the processes that it starts."""
    began, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    action()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    spent = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return {"seconds": time.perf_counter() - began, "CPU seconds": spent}


def kept(path: Path, measure: Callable[[], Figures]) -> Figures:
    if not path.exists():
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def beside(run: Path, part: str) -> Path:
    return run.with_name(f"{run.name}.{part}")


def train(recipe: str, data: Path, seed: int, arguments: Namespace) -> Path:
    """Train the recipe unless that is done, and return its run. Its figures go beside it."""
    run, teacher = (
        arguments.out / f"{data.name}-{name}-{seed}"
        for name in (recipe, load_config(recipe).teacher_recipe)
    )

    def measure() -> Figures:
        line = [*TRAIN, "--config", recipe, "--data", data, "--out", run]
        cache, earlier = beside(teacher, "cache"), read(teacher, "train")
        if earlier and cache.exists() and not arguments.set:
            line += ["--teacher", teacher]
        else:
            cache, earlier = beside(run, "cache"), {}
            for old in arguments.out.glob("*.cache"):
                shutil.rmtree(old)
        shutil.rmtree(run, ignore_errors=True)
        with beside(run, "log").open("w") as log:
            words = list(map(str, [*line, "--set", f"seed={seed}", BOXES, *arguments.set]))
            options = {"stdout": log, "stderr": log, "env": with_cache(cache)}
            times = timed(lambda: subprocess.run(words, check=True, **options))
        rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
        last = [row for row in rows if "AP" in row][-1]
        scores = {name: last[name] for name in ("AP", "AP50", "AP_small") if last[name] >= 0}
        return scores | {name: value + earlier.get(name, 0) for name, value in times.items()}

    kept(beside(run, "train"), measure)
    return run


def read(run: Path, part: str) -> Figures:
    path = beside(run, part)
    return json.loads(path.read_text()) if path.exists() else {}


def predict(run: Path, data: Path, yolo: Path) -> Figures:
    """Time the exported files and YOLO11n in turns, picture by picture, as a machine drifts.

    Ours include resizing and NMS. YOLO11n has neither.
    """
    with tempfile.TemporaryDirectory() as folder:
        last = run / "last.safetensors"
        files = {
            "float32": rexdet.export(last, Path(folder, "a.onnx")),
            "int8": rexdet.export(last, Path(folder, "b.onnx"), int8=True),
        }
        figures = {"int8 AP": rexdet.evaluate(files["int8"], data)["AP"]}
        sessions = {name: open_session(file.read_bytes()) for name, file in files.items()}
    sessions["YOLO11n"] = open_session(yolo.read_bytes())
    records, times = load_dataset(data, "val").records, defaultdict(list)
    for record in records[:: max(len(records) // TIMED_PICTURES, 1)]:
        feeds = {"image": read_image(record.image), "images": np.ones((1, 3, *YOLO_SIZE), "f4")}
        for name, session in sessions.items():
            feed = {one.name: feeds[one.name] for one in session.get_inputs()}
            began = time.perf_counter()
            session.run(None, feed)
            times[name].append(time.perf_counter() - began)
    ratios = {f"{x} Y": statistics.median(np.divide(times[x], times["YOLO11n"])) for x in files}
    return figures | ratios | {"Y in ms": 1000 * statistics.median(times["YOLO11n"])}


def train_yolo(data: Path, peers: Path) -> Figures:
    """Time YOLO11n from scratch, which takes as long as fine-tuning it: 20 epochs at 320 px."""
    with tempfile.TemporaryDirectory() as folder:
        export(data, Path(folder))
        quiet = {"stderr": subprocess.DEVNULL}
        return timed(lambda: run_peer(peers, "yolo11n.py", folder, **quiet))


def mean(rows: list[Figures]) -> Figures:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: statistics.mean(row[name] for row in rows if name in row) for name in names}


def show(title: str, figures: Figures) -> None:
    each = (f"{name} {x:.{3 if 'AP' in name else 1}f}" for name, x in figures.items())
    print(f"{title}: {', '.join(each)}", flush=True)


def draw(means: dict[str, Figures], title: str, path: Path) -> None:
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for recipe, one in means.items():
        times, scores = [one["float32 Y"], one["int8 Y"]], [one["AP"], one["int8 AP"]]
        [line] = axes.plot(times, scores, "o-", markevery=[0], label=recipe)
        axes.plot(times[1], scores[1], "x", color=line.get_color())
    axes.axvline(1, color="grey", linestyle=":", label="YOLO11n's time")
    axes.set(xlabel="time for a picture, in YOLO11n's (a cross is int8)", ylabel="validation AP")
    axes.set(xlim=(0, None), ylim=(0, 1.1 * axes.get_ylim()[1]), title=title)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = parser_with_peers(__doc__)
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    parser.add_argument("--out", type=lambda text: Path(text).absolute(), required=True)
    parser.add_argument("--recipes", nargs="+", default=RECIPES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--set", nargs="+", default=[], help="such as minutes=3, with its own --out"
    )
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    out, parts = arguments.out, arguments.parts
    out.mkdir(parents=True, exist_ok=True)
    logging.getLogger("rexdet").setLevel("ERROR")
    if "predict" in parts and not (yolo := out / "yolo11n.onnx").exists():
        run_peer(arguments.peers, "yolo_speed.py", "export", out, *YOLO_SIZE)

    by_recipe = defaultdict(list)
    for data in arguments.data:
        rows = defaultdict(list)
        for seed in range(arguments.seeds):
            for recipe in arguments.recipes:
                run = train(recipe, data, seed, arguments)
                if "predict" in parts and not seed:
                    kept(beside(run, "predict"), partial(predict, run, data, yolo))
                rows[recipe].append(read(run, "train") | read(run, "predict"))
        for recipe, each in rows.items():
            by_recipe[recipe].append(mean(each))
            show(f"{data.name}, {recipe}", by_recipe[recipe][-1])
        if "yolo" in parts:
            times = kept(out / f"{data.name}.yolo", partial(train_yolo, data, arguments.peers))
            show(f"{data.name}, YOLO11n", times)
    means = {recipe: mean(each) for recipe, each in by_recipe.items()}
    for recipe, figures in means.items():
        show(f"The mean, {recipe}", figures)
    if "predict" in parts:
        draw(means, ", ".join(data.name for data in arguments.data), out / "recipes.png")


if __name__ == "__main__":
    main()
