"""Do `audit`, `suggest` and a student help? The true labels stand in for the person.

    python benchmarks/labelling.py --out runs/labelling --data BCCD AQUARIUM

Scores are the last epoch's, on the validation split. The detectors that choose or label pictures
never see that split: they hold out some of their few pictures, as a user's would. Stop it at any
time: the same command goes on from there.
"""

import argparse
import json
import statistics
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import rexdet
from rexdet.core.data import Record, load_dataset
from rexdet.core.data.reading.formats.json_files.coco_writing import write_splits
from rexdet.core.files import write_json
from rexdet.core.structures.boxes import box_overlaps

SPOILED = 0.03
KINDS = ("wrong_class", "missing", "loose", "duplicate")
Result = dict[str, float]


class Trial:
    """One data set and one seed."""

    def __init__(self, data: Path, folder: Path, seed: int, teacher_minutes: float | None) -> None:
        self.folder, self.seed, self.teacher_minutes = folder, seed, teacher_minutes
        training = load_dataset(data, "train")
        self.classes, self.val = training.classes, load_dataset(data, "val").records
        order = np.random.default_rng(seed).permutation(len(training))
        self.shuffled = [training.records[index] for index in order]

    def labels(self, name: str, train: list[Record], val: list[Record] | None = None) -> Path:
        path = self.folder / f"{name}-labels/labels.json"
        write_splits(path, self.classes, {"train": train, "val": val or []}, "")
        return path

    def train(self, name: str, data: Any, config: str = "rexdet_fast", **more: Any) -> rexdet.Run:
        return rexdet.train(config, data, self.folder / name, resume=True, seed=self.seed, **more)

    def last_ap(self, name: str, data: Any, **more: Any) -> float:
        return [row["AP"] for row in self.train(name, data, **more).history if "AP" in row][-1]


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


def audit(trial: Trial, config: str = "rexdet_fast", **settings: Any) -> Result:
    """Both splits are spoiled. The detector has learnt the faults of one, and not the other's."""
    rng = np.random.default_rng([trial.seed, 1])
    train, seen = spoil(trial.shuffled, len(trial.classes), rng)
    val, unseen = spoil(trial.val, len(trial.classes), rng)
    run = trial.train(f"spoiled-{config}", trial.labels("spoiled", train, val), config, **settings)
    return {
        f"{split}: {key}": value
        for split, faults in (("train", seen), ("val", unseen))
        for key, value in share_found(faults, rexdet.audit(run, split=split)).items()
    }


def audit_dino(trial: Trial) -> Result:
    return audit(trial, "rexdet_dino", epochs=10, eval_every=10)


def suggest(trial: Trial) -> Result:
    first, pool = trial.shuffled[:20], {one.image: one for one in trial.shuffled[20:]}
    chosen = rexdet.suggest(trial.train("first-20", trial.labels("first-20", first)), pool, 40)
    arms = {
        "suggested": first + [pool[Path(row["image"])] for row in chosen],
        "random": trial.shuffled[:60],
    }
    result: Result = {}
    for name, records in arms.items():
        result[f"AP, {name}"] = trial.last_ap(name, trial.labels(name, records, trial.val))
        result[f"boxes, {name}"] = sum(map(len, records))
    return result | {"gain": result["AP, suggested"] - result["AP, random"]}


def student(trial: Trial) -> Result:
    few, pool = trial.shuffled[:40], [one.image for one in trial.shuffled[40:]]
    budget = {"minutes": trial.teacher_minutes} if trial.teacher_minutes else {}
    taught = trial.folder / "model-labelled/labels.json"
    if not taught.exists():
        teacher = trial.train("teacher", trial.labels("teacher", few), "rexdet_dino", **budget)
        rexdet.predict(teacher, pool, min_score="per-class", coco=taught)
    labels = trial.labels("alone", few, trial.val)
    alone, both = trial.last_ap("alone", labels), trial.last_ap("student", [labels, taught])
    longer = trial.last_ap("long", [labels, taught], epochs=18, eval_every=18)
    return {
        "AP, alone": alone,
        "AP, student": both,
        "gain": both - alone,
        "AP, student of 18 epochs": longer,
        "gain, 18 epochs": longer - alone,
    }


PARTS: dict[str, Callable[[Trial], Result]] = {
    part.__name__: part for part in (audit, audit_dino, suggest, student)
}


def summary(values: list[float]) -> str:
    spread = f" ± {statistics.stdev(values):.3g}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.3g}{spread}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--teacher-minutes", type=float, help="default: the whole recipe")
    arguments = parser.parse_args()
    if len({data.resolve().name for data in arguments.data}) < len(arguments.data):
        parser.error("the data sets need different names")
    lines = ["| Part | Data | Figure | Mean | By seed |", "| --- | --- | --- | --- | --- |"]
    for part in arguments.parts:
        for data in map(Path.resolve, arguments.data):
            results = []
            for seed in arguments.seeds:
                folder = arguments.out.resolve() / data.name / f"seed-{seed}"
                if not (kept := folder / f"{part}.json").exists():
                    trial = Trial(data, folder, seed, arguments.teacher_minutes)
                    write_json(kept, PARTS[part](trial))
                results.append(json.loads(kept.read_text()))
            for key in results[0]:
                values = [result[key] for result in results]
                each = ", ".join(f"{value:.3g}" for value in values)
                lines.append(f"| {part} | {data.name} | {key} | {summary(values)} | {each} |")
    print("\n".join(lines))


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("stopped; the same command goes on from here")
