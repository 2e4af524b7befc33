"""Do REX and the spectral penalty help? Trains a narrow rexdet_dino some 200 times to find out.

    python benchmarks/study.py --data BCCD AQUARIUM --results runs/study.csv

Each run adds a row to --results, and one that is already there is not repeated. So give a new
file after a change to the recipe or the code.
"""

import argparse
import csv
import logging
import statistics
import sys
import tempfile
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

from copies import export, subset

import rexdet

NARROW = ["model.backbone.channels=96", "model.channels=48", "image_size=320", "canvas_size=192"]
NARROW += ["augment.views=2", "eval_every=1000000", "tensorboard=false"]
# The study's edges come from a frozen ResNet, on views that are not warped.
NARROW += ["model.backbone.detail=resnet18", "model.backbone.detail_weights=timm/resnet18.a1_in1k"]
NARROW += ["freeze=backbone.dino,backbone.detail", "augment.warp=false", "model.head_depth=2"]
SHORT, LONG = 150, 600  # updates
FEW = 40  # pictures
TUNING_SEED, SEEDS = 0, (1, 2, 3)
_REX = "schedule.name=rexWarmup schedule.rex_alpha={} schedule.rex_beta={}"
SCHEDULES = {
    "linear": "schedule.name=linearWarmup",
    "cosine": "schedule.name=cosineWarmup",
    "REX 0.5 0.5": _REX.format(0.5, 0.5),
    "REX 0.1 0.9": _REX.format(0.1, 0.9),
}
_PENALTY = "optimizer.weight_decay=0 spectral.lambda_fsp={} "
REGULARISERS = {  # their settings, and the strengths that are tried
    "none": ("optimizer.weight_decay=0", [0.0]),
    "weight decay": ("optimizer.weight_decay={}", [0.02, 0.5]),
    "spatial axes": (_PENALTY + "spectral.axes=spatial spectral.tau=0", [1e-5, 1e-3, 1e-1]),
    "all axes": (_PENALTY + "spectral.axes=all spectral.tau=2", [1e-5, 1e-3, 1e-1]),
}


@dataclass(frozen=True)
class Arm:
    data: str
    pictures: int | str = "all"
    updates: int = LONG
    schedule: str = "linear"
    lr: float = 0.007
    regulariser: str = "weight decay"
    strength: float = 0.02

    def settings(self) -> list[str]:
        regulariser = REGULARISERS[self.regulariser][0].format(self.strength)
        own = f"updates={self.updates} optimizer.lr={self.lr} {SCHEDULES[self.schedule]}"
        return [*NARROW, *own.split(), *regulariser.split()]


class Study:
    def __init__(self, results: Path, data: list[Path], scratch: Path) -> None:
        self._results, self._scratch, self._subset = results, scratch, cache(subset)
        self.data = [path.resolve().name for path in data]
        for name, path in zip(self.data, data, strict=True):
            export(path, scratch / name / "data")
        self._rows = list(csv.DictReader(results.open(newline=""))) if results.exists() else []

    def score(self, arm: Arm, seed: int, figure: str = "AP") -> float:
        key = {name: str(value) for name, value in (asdict(arm) | {"seed": seed}).items()}
        row = next((row for row in self._rows if key.items() <= row.items()), None)
        if not row:
            print("training", *key.values(), file=sys.stderr, flush=True)
            row = key | self._train(arm, seed)
            with self._results.open("a", newline="") as file:
                writer = csv.DictWriter(file, row, lineterminator="\n")
                if not self._rows:
                    writer.writeheader()
                writer.writerow(row)
            self._rows.append(row)
        return float(row[figure])

    def scores(self, arm: Arm, figure: str = "AP") -> list[float]:
        return [self.score(arm, seed, figure) for seed in SEEDS]

    def _train(self, arm: Arm, seed: int) -> dict[str, str]:
        """The run's one evaluation is at its end, so no checkpoint is picked by the score."""
        folder, few = self._scratch / arm.data / "data", arm.pictures == FEW
        data = (self._subset(folder, FEW, seed) if few else folder) / "data.yaml"
        with tempfile.TemporaryDirectory() as out:
            run = rexdet.train("rexdet_dino", data, out, overrides=arm.settings(), seed=seed)
            fitted = f"{rexdet.evaluate(run, split='train')['AP']:.4f}" if few else ""
        scores = {figure: f"{run.scores[figure]:.4f}" for figure in ("AP", "AP50")}
        return scores | {"train AP": fitted}

    def tuned(self, arm: Arm) -> Arm:
        """At a rate that scores no lower than its half and its double, on a seed of its own."""
        while True:
            near = [replace(arm, lr=arm.lr * factor) for factor in (1, 0.5, 2)]
            best = max(near, key=lambda one: self.score(one, TUNING_SEED))
            if best == arm:
                return arm
            arm = best


def spread(values: list[float], sign: str = "") -> str:
    return f"{statistics.mean(values):{sign}.3f} ± {statistics.stdev(values):.3f}"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def compare_schedules(study: Study) -> None:
    arms = [Arm(data, updates=updates) for data in study.data for updates in (SHORT, LONG)]
    print_row("AP (rate)", *(f"{arm.data}, {arm.updates} updates" for arm in arms))
    for schedule in SCHEDULES:
        tuned = [study.tuned(replace(arm, schedule=schedule)) for arm in arms]
        print_row(schedule, *(f"{spread(study.scores(arm))} ({arm.lr})" for arm in tuned))
    print_row(f"AP at the recipe's rate, {Arm.lr}", *("" for _ in arms))
    for schedule in SCHEDULES:
        scores = (study.scores(replace(arm, schedule=schedule)) for arm in arms)
        print_row(schedule, *map(spread, scores))


def compare_regularisers(study: Study) -> None:
    """As gains over none with the same seed, and so with the same pictures."""
    plain = [
        replace(study.tuned(Arm(data)), pictures=pictures, regulariser="none", strength=0.0)
        for data in study.data
        for pictures in (FEW, "all")
    ]

    def gains(arm: Arm, **change: object) -> list[float]:
        return [study.score(replace(arm, **change), s) - study.score(arm, s) for s in SEEDS]

    print_row("Regulariser", *(f"{arm.data}, {arm.pictures} pictures" for arm in plain))
    print_row("none: AP", *(spread(study.scores(arm)) for arm in plain))
    fitted = (spread(study.scores(arm, "train AP")) if arm.pictures == FEW else "" for arm in plain)
    print_row("none: AP on the training pictures", *fitted)
    for name, (_, strengths) in REGULARISERS.items():
        for strength in filter(None, strengths):
            cells = (gains(arm, regulariser=name, strength=strength) for arm in plain)
            print_row(f"{name}, {strength:g}", *(spread(cell, "+") for cell in cells))


def main() -> None:
    parts = {"schedules": compare_schedules, "regularisers": compare_regularisers}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    parser.add_argument("--results", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    if len({data.resolve().name for data in arguments.data}) < len(arguments.data):
        parser.error("the data sets need different names")
    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        study = Study(arguments.results, arguments.data, Path(scratch))
        for part in arguments.parts:
            parts[part](study)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("stopped; the same command goes on from here")
