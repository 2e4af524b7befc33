"""Do a pool, `audit` and `suggest` help? The true labels stand in for the person.

    python benchmarks/labelling.py pool --data AQUARIUM --labelled 40 --seeds 0
    python benchmarks/labelling.py table

Each row and seed appends a line to OUT/results.jsonl, and `table` sums those up. A pool's scores
are on the data set's validation split, which no detector sees: each holds out some of its few
pictures, as a user's would. A row that trains on a pool can be stopped, and the same command
goes on.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from common import ROOT, with_cache
from PIL import Image, ImageEnhance

import rexdet
from rexdet.core.data import Dataset, Record, load_dataset
from rexdet.core.data.reading.formats.json_files.coco_writing import write_splits
from rexdet.core.evaluation.coco import score
from rexdet.core.evaluation.review import Review
from rexdet.core.media.images import read_image
from rexdet.core.owl import Owl
from rexdet.core.structures.boxes import box_overlaps

SPOILED = 0.03
KINDS = ("wrong_class", "missing", "loose", "duplicate")
REPEATED, REPEATS, EMPTY = 10, 10, 30  # in a padded pool: pictures, copies of each, and empty ones
Result = dict[str, float]


class Trial:
    """One data set and one seed, which has its own draw of pictures."""

    def __init__(self, data: Path, seed: int, arguments: argparse.Namespace) -> None:
        self.data, self.seed, self.labelled = data, seed, arguments.labelled
        self.config, self.overrides = arguments.config, arguments.set
        self.folder = arguments.out.resolve() / data.name / f"seed-{seed}"
        training = load_dataset(data, "train")
        self.classes, self.records = training.classes, training.records
        self.val = load_dataset(data, "val")
        self.split, self.first = arguments.split, arguments.first
        order = np.random.default_rng(seed).permutation(len(training))
        self.shuffled = [training.records[index] for index in order]

    def labels(self, name: str, train: list[Record], val: list[Record] | None = None) -> Path:
        path = self.folder / f"{name}-labels/labels.json"
        write_splits(path, self.classes, {"train": train, "val": val or []}, "")
        return path

    def train(self, name: str, pool: list[Record], **given: Any) -> rexdet.Run:
        given |= {"pool": [one.image for one in pool], "overrides": self.overrides}
        return rexdet.train(
            self.config, out=self.folder / name, resume=True, seed=self.seed, **given
        )

    def cpu_seconds(self, command: str, *words: object) -> float:
        """Run a command with the config and with no cached features, and return its CPU time."""
        line = [sys.executable, ROOT / f"tools/{command}.py", "--config", self.config, *words]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        with TemporaryDirectory() as cache:
            subprocess.run(list(map(str, line)), env=with_cache(Path(cache)), check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def names(trial: Trial) -> Result:
    """No label: the classes' names, and all the training pictures as the pool."""
    run = trial.train("names", trial.shuffled, classes=trial.classes)
    return {"AP": rexdet.evaluate(run, trial.data)["AP"], **_quality_of_labels(run, trial)}


def pool(trial: Trial) -> Result:
    """A few labelled pictures, alone and with the rest as the pool."""
    name, few = f"pool-{trial.labelled}", trial.shuffled[: trial.labelled]
    run = trial.train(name, trial.shuffled[trial.labelled :], data=trial.labels(name, few))
    alone, both = (rexdet.evaluate(one, trial.data) for one in (run.stages["alone"], run))
    teachers = json.loads((run.folder / "pool/teachers.json").read_text())["held_out_AP"]
    return {
        "AP, alone": alone["AP"],
        "AP, with the pool": both["AP"],
        "gain": both["AP"] - alone["AP"],
        **{f"AP of {name}, alone": ap for name, ap in alone["per_class"].items()},
        **{f"AP of {name}, with the pool": ap for name, ap in both["per_class"].items()},
        **{f"held-out AP of {teacher}": ap for teacher, ap in teachers.items()},
        **_quality_of_labels(run, trial),
    }


def _quality_of_labels(run: rexdet.Run, trial: Trial) -> Result:
    if not (path := run.folder / "pool/labels.json").exists():
        return {}
    truth = {record.image.resolve(): record for record in trial.records}
    taught = load_dataset(path, "all")
    numbers = np.array([trial.classes.index(name) for name in taught.classes])
    found = [replace(one, labels=numbers[one.labels])[~one.ignore] for one in taught.records]
    wanted = Dataset(trial.classes, [truth[one.image.resolve()] for one in taught.records])
    precision, recall = Review(wanted, found).precision_and_recall(0)
    return {"precision of the pool's labels": precision, "their recall": recall}


def spoil(
    records: list[Record], classes: int, rng: np.random.Generator
) -> tuple[list[Record], list[dict[str, Any]]]:
    """A quarter each get another class, are removed, move by 25 to 50% of their size in some
    direction, or get a second box whose sides are up to 5% off. It also tells where they are."""
    places = [(n, row) for n, one in enumerate(records) for row in np.flatnonzero(~one.ignore)]
    drawn = rng.choice(len(places), round(SPOILED * len(places)), replace=False)
    plan = {places[index]: KINDS[number % len(KINDS)] for number, index in enumerate(drawn)}
    spoiled, faults = [], []
    for number, record in enumerate(records):
        kept = []
        for row, (box, label) in enumerate(zip(record.boxes, record.labels, strict=True)):
            kind, sides = plan.get((number, row)), np.tile(box[2:] - box[:2], 2)
            limits, true_box = (record.width, record.height) * 2, box
            if kind == "wrong_class":
                label = (label + rng.integers(1, classes)) % classes
            elif kind == "loose":
                angle, length = rng.uniform(0, 2 * np.pi), rng.uniform(0.25, 0.5)
                shift = np.tile([np.cos(angle), np.sin(angle)], 2) * length * sides
                box = (box + shift).clip(0, limits)
            elif kind == "duplicate":
                twin = box + rng.uniform(-0.05, 0.05, 4) * sides
                kept.append((row, twin.clip(0, limits), label))
            if kind != "missing":
                kept.append((row, box, label))
            if kind:
                faults.append({"image": record.image, "kind": kind, "boxes": [box, true_box]})
        rows, boxes, labels = (np.array([one[n] for one in kept]) for n in range(3))
        boxes = boxes.reshape(-1, 4).astype(np.float32)
        changed = {"boxes": boxes, "labels": labels.astype(int), "segmentations": None}
        spoiled.append(replace(record[rows.astype(int)], **changed))
    return spoiled, faults


def share_found(faults: list[dict[str, Any]], findings: list[dict[str, Any]]) -> Result:
    """Within twice as many findings. Each finds at most one fault, which it overlaps by half."""
    left = list(faults)
    for finding in findings[: 2 * len(faults)]:
        x, y, width, height = finding["bbox"]
        box, image = np.array([[x, y, x + width, y + height]]), Path(finding["image"]).name
        for fault in (one for one in left if one["image"].name == image):
            if box_overlaps(box, np.array(fault["boxes"]))[0].max() >= 0.5:
                left = [one for one in left if one is not fault]
                break

    def share(*kinds: str) -> float:
        missed, planted = (sum(one["kind"] in kinds for one in some) for some in (left, faults))
        return 1 - missed / planted

    return {"faults": len(faults), "found": share(*KINDS), **{kind: share(kind) for kind in KINDS}}


def audit(trial: Trial) -> Result:
    """Spoil the training split, and audit it by folds."""
    rng = np.random.default_rng([trial.seed, 1])
    spoiled, faults = spoil(trial.shuffled, len(trial.classes), rng)
    data, rows = trial.labels("spoiled", spoiled, trial.val.records), trial.folder / "audit.json"
    outputs = ["--json", rows, "--out", trial.folder / "audit.html"]
    seconds = trial.cpu_seconds("audit", "--data", data, "--split", "train", *outputs)
    return share_found(faults, json.loads(rows.read_text())) | {"CPU seconds": seconds}


def training(trial: Trial) -> Result:
    """Train on all the pictures, for the time that the audit's is compared with."""
    with TemporaryDirectory() as out:
        given = ["--data", trial.data, "--out", out, "--set", f"seed={trial.seed}"]
        return {"CPU seconds": trial.cpu_seconds("train", *given)}


def suggest(trial: Trial) -> Result:
    """Fit OWL-ViT's head on suggested and on random pictures, of a plain pool and a padded one."""
    owl, rng, result = Owl.open(), np.random.default_rng([trial.seed, 2]), {}
    plain, scored = halves(trial, rng)
    for kind, candidates in (("plain", plain), ("padded", padded_pool(trial, plain, rng))):
        paths = list(candidates)
        suggested = [Path(row["image"]) for row in rexdet.suggest(None, paths, trial.labelled)]
        drawn = [paths[n] for n in rng.permutation(len(paths))[: trial.labelled]]
        first, second = (
            fitted_ap(owl, [candidates[path] for path in some], scored)
            for some in (suggested, drawn)
        )
        result |= {f"{kind}: AP, suggested": first, f"{kind}: AP, random": second}
        result[f"{kind}: gain"] = first - second
    return result


def fitted_ap(owl: Owl, records: list[Record], scored: Dataset) -> float:
    head = owl.fit(list(dict.fromkeys(records)), scored.classes)
    found = [head.detect(owl.features(record.image)) for record in scored.records]
    return score(scored, found).headline


def halves(trial: Trial, rng: np.random.Generator) -> tuple[dict[Path, Record], Dataset]:
    """Divide a split's first pictures at random into a pool, and the pictures to score on."""
    first = load_dataset(trial.data, trial.split).records[: trial.first]
    shuffled = [first[n] for n in rng.permutation(len(first))]
    return {one.image: one for one in shuffled[::2]}, Dataset(trial.classes, shuffled[1::2])


def padded_pool(
    trial: Trial, plain: dict[Path, Record], rng: np.random.Generator
) -> dict[Path, Record]:
    """Add copies in other light, each of which stands for its original, and empty pictures."""
    (folder := trial.folder / "padding").mkdir(parents=True, exist_ok=True)
    padded = dict(plain)
    for number, record in enumerate(list(plain.values())[:REPEATED]):
        picture = Image.fromarray(read_image(record.image))
        for repeat in range(REPEATS):
            path, light = folder / f"copy-{number}-{repeat}.jpg", rng.uniform(0.85, 1.15)
            ImageEnhance.Brightness(picture).enhance(light).save(path, quality=80)
            padded[path] = record
    backgrounds = filter(None, map(_background, reversed(trial.records)))
    for number, (record, picture) in zip(range(EMPTY), backgrounds, strict=False):
        picture.save(path := folder / f"empty-{number}.jpg", quality=90)
        padded[path] = replace(record[:0], image=path)
    return padded


def _background(record: Record) -> tuple[Record, Image.Image] | None:
    """Return a part of the picture that has no object, enlarged to its size, if there is one."""
    size = np.array([record.width, record.height])
    corners = np.random.default_rng(0).uniform(0, 0.7, (50, 2)) * size
    windows = np.hstack([corners, corners + 0.3 * size])
    if not len(free := windows[~box_overlaps(windows, record.boxes)[0].any(1)]):
        return None
    picture = Image.fromarray(read_image(record.image))
    return record, picture.resize(picture.size, box=tuple(free[0]))


ROWS: dict[str, Callable[[Trial], Result]] = {
    row.__name__: row for row in (names, pool, audit, training, suggest)
}


def print_table(results: Path) -> None:
    """Print each figure's mean and standard deviation. A seed's latest line counts."""
    figures: dict[tuple[str, ...], dict[int, float]] = defaultdict(dict)
    for line in map(json.loads, results.read_text().splitlines()):
        for name, value in line["figures"].items():
            figures[line["row"], line["data"], line["settings"], name][line["seed"]] = value
    print("| Row | Data | Settings | Figure | Mean | By seed |", "| --- " * 6 + "|", sep="\n")
    for key, by_seed in figures.items():
        values = list(by_seed.values())
        spread = f" ± {statistics.stdev(values):.3f}" if len(values) > 1 else ""
        each = ", ".join(f"{value:.3f}" for value in values)
        print("|", " | ".join([*key, f"{statistics.mean(values):.3f}{spread}", each]), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("row", choices=[*ROWS, "table"])
    parser.add_argument("--data", type=Path, nargs="+", default=[])
    parser.add_argument("--out", type=Path, default=Path("runs/labelling"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--labelled", type=int, default=40, help="pictures, for pool and suggest")
    parser.add_argument("--split", default="train", help="whose pictures suggest uses")
    parser.add_argument("--first", type=int, help="of that split's pictures; default: all")
    parser.add_argument("--config", default="rexdet_dino")
    parser.add_argument("--set", nargs="+", default=[], help="settings, for names and pool")
    arguments = parser.parse_args()
    if arguments.row != "table" and not arguments.data:
        parser.error("a row needs --data")
    results = arguments.out / "results.jsonl"
    settings = [f"{arguments.labelled} labelled"] if arguments.row in ("pool", "suggest") else []
    settings += [] if arguments.row == "suggest" else [arguments.config, *arguments.set]
    for data in map(Path.resolve, arguments.data if arguments.row != "table" else []):
        for seed in arguments.seeds:
            figures = ROWS[arguments.row](Trial(data, seed, arguments))
            line = {"row": arguments.row, "data": data.name, "settings": ", ".join(settings)}
            arguments.out.mkdir(parents=True, exist_ok=True)
            with results.open("a") as file:
                print(json.dumps(line | {"seed": seed, "figures": figures}), file=file)
    print_table(results)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("stopped; the same command goes on from here")
