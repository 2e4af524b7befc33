"""Do REX and the spectral penalty help? Trains rexdet_fast with each, three seeds apiece.

    python benchmarks/study.py --out runs/study --data BCCD AQUARIUM

Schedules are compared on every data set, and penalties on the first. Stop it at any time: the
same command goes on from there.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

from common import TRAIN

SEEDS = (0, 1, 2)
_REX = ["schedule.name=rexWarmup", "schedule.rex_alpha=0.5", "schedule.rex_beta=0.5"]
_PENALTY = [*_REX, "optimizer.weight_decay=0", "spectral.lambda_fsp=1e-5"]
SCHEDULES = {
    "cosine": ["schedule.name=cosineWarmup"],
    "linear": ["schedule.name=linearWarmup"],
    "rex-0.5-0.5": _REX,  # also the plain weight decay that the penalties are set against
    "rex-0.1-0.9": [*_REX, "schedule.rex_alpha=0.1", "schedule.rex_beta=0.9"],
}
PENALTIES = {
    "all-axes-tau-2": [*_PENALTY, "spectral.axes=all", "spectral.tau=2"],
    "spatial-tau-0": [*_PENALTY, "spectral.axes=spatial", "spectral.tau=0"],
}


def final_scores(run: Path, data: Path, settings: list[str]) -> dict[str, float]:
    """Of the last epoch, not the best, so that the validation split chooses nothing."""
    result = run.with_name(f"{run.name}.json")
    if not result.exists():
        print(f"training {run}", file=sys.stderr, flush=True)
        line = [*TRAIN, "--config", "rexdet_fast", "--data", str(data), "--out", str(run)]
        done = subprocess.run([*line, "--resume", "--set", *settings], capture_output=True)
        if done.returncode:
            sys.exit(done.stderr.decode()[-2000:])
        rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
        partial = result.with_suffix(".partial")
        partial.write_text(json.dumps([row for row in rows if "AP" in row][-1]))
        partial.replace(result)
    return json.loads(result.read_text())


def summary(values: list[float]) -> str:
    return f"{statistics.mean(values):.3f} ± {statistics.stdev(values):.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    if len({data.resolve().name for data in arguments.data}) < len(arguments.data):
        parser.error("the data sets need different names")
    arms = [(data, *arm) for data in arguments.data for arm in SCHEDULES.items()]
    arms += [(arguments.data[0], *arm) for arm in PENALTIES.items()]
    print("| Data | Arm | AP | AP50 | AP by seed |\n| --- | --- | --- | --- | --- |", flush=True)
    for data, arm, settings in arms:
        name = data.resolve().name
        runs = [
            final_scores(arguments.out / name / f"{arm}-{seed}", data, [*settings, f"seed={seed}"])
            for seed in SEEDS
        ]
        ap, ap50 = ([run[key] for run in runs] for key in ("AP", "AP50"))
        each = ", ".join(f"{value:.3f}" for value in ap)
        print(f"| {name} | {arm} | {summary(ap)} | {summary(ap50)} | {each} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("stopped; the same command goes on from here")
