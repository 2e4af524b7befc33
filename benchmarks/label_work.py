"""The work that the labelling page's proposals save, with the true labels in a person's place.

python benchmarks/label_work.py DATA... [--trials [PICTURES...]] [--seeds 0 1 2]

A proposal with the right class at an IoU of 0.7 is accepted. Each box that is drawn or adjusted
costs 1, and each deletion or change of class 0.3. The slider stays where the page puts it.
"""

import argparse
import os
import random
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from rexdet.core.data import Record, load_dataset
from rexdet.core.structures.boxes import box_overlaps
from rexdet.tools.workflows.label.annotations import Annotation, Shape
from rexdet.tools.workflows.label.models import Models
from rexdet.tools.workflows.label.runs import Training, Trials, scratch_folder
from rexdet.tools.workflows.label.store import open_store

SLIDER = 0.5
WARM_UP = 20  # pictures that are not counted
COSTS = {"accepted": 0, "reclassed": 0.3, "adjusted": 1, "deleted": 0.3, "drawn": 1}


def corrections(proposals: list[Shape], record: Record) -> Counter[str]:
    """Count what turns the proposals into the true boxes. One under an IoU of 0.5 is deleted."""
    truth = record[~record.ignore]
    iou, _ = box_overlaps(np.reshape([one.box for one in proposals], (-1, 4)), truth.boxes)
    same = np.array([one.label for one in proposals], object)[:, None] == truth.names
    done: Counter[str] = Counter()
    for steps, least, allowed in [
        (["accepted"], 0.7, same),
        (["reclassed"], 0.7, ~same),
        (["adjusted"], 0.5, same),
        (["adjusted", "reclassed"], 0.5, ~same),
    ]:
        while (iou * allowed).max(initial=0) >= least:
            row, column = np.unravel_index((iou * allowed).argmax(), iou.shape)
            iou[row], iou[:, column] = 0, 0
            done.update([*steps, "paired"])
    paired = done.pop("paired", 0)
    return done + Counter(deleted=len(proposals) - paired, drawn=len(truth) - paired)


def label(records: list[Record], folder: Path, options: argparse.Namespace) -> Counter[str]:
    """Label the pictures in turn, as the page's own models propose, and count the corrections."""
    classes = dict.fromkeys(records[0].classes, "")
    photos = Path(os.path.commonpath([record.image.parent for record in records]))
    models, total, arrivals = Models(), Counter[str](), {}
    models.open_owl()
    with open_store(folder, photos, [record.image for record in records]) as store:
        trials = Trials(store, options.config, Training(store, options.config))
        for number, (entry, record) in enumerate(zip(store.entries.values(), records, strict=True)):
            if trial := arrivals.get(number):
                models.add_checkpoint(trial[0], f"{trials.recipe}, trained on {trial[1]}", trial[1])
            if number >= WARM_UP and (trial or not (number - WARM_UP) % options.refit_every):
                name = models.refit(records[:number], classes, {})
            if number >= WARM_UP:
                proposals = [one for one in models.propose(record.image) if one.score >= SLIDER]
                total += corrections(proposals, record)
                total.update({"boxes": int((~record.ignore).sum()), name.partition(",")[0]: 1})
            truth = record[~record.ignore]
            pairs = zip(truth.names, truth.boxes.tolist(), strict=True)
            shapes = [Shape(label=kind, box=box) for kind, box in pairs]
            store.save(entry, Annotation(shapes=shapes, finished=True), "")
            is_tried = options.trials == [] or number + 1 in (options.trials or [])
            while is_tried and number + options.delay < len(records) - 1:
                if trial := trials.advance(store.finished()):
                    arrivals[number + 1 + options.delay] = trial
                if trials.trouble:
                    raise SystemExit(trials.trouble)
                if not trials.state()["running"]:
                    break
                time.sleep(1)
    shutil.rmtree(scratch_folder(store), ignore_errors=True)
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--split", default="train")
    parser.add_argument("--pictures", type=int, default=100)
    parser.add_argument("--first", action="store_true", help="the first by name, and no draw")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--refit-every", type=int, default=1, help="pictures; the page has 1")
    parser.add_argument(
        "--trials",
        nargs="*",
        type=int,
        help="train the stronger recipe too, or only at these sizes",
    )
    parser.add_argument("--config", help="that recipe")
    parser.add_argument("--delay", type=int, default=8, help="pictures labelled during a trial")
    options = parser.parse_args()
    for data in options.data:
        records = load_dataset(data, options.split).records
        for seed in options.seeds:
            pool = records[: options.pictures] if options.first else records
            drawn = random.Random(seed).sample(pool, min(options.pictures, len(pool)))
            with tempfile.TemporaryDirectory() as folder:
                total = label(drawn, Path(folder), options)
            share = sum(cost * total[step] for step, cost in COSTS.items()) / total["boxes"]
            print(
                f"{data.name}, seed {seed}: {share:.0%} of drawing all. {dict(total)}", flush=True
            )


if __name__ == "__main__":
    main()
