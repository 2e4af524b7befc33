"""Kills a run with SIGKILL at 50 random moments, and compares its end with an unbroken run's."""

import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import TRAIN
from safetensors.numpy import load_file

from rexdet.core.data.shapes import write_shapes

KILLS = 50
STRIDE = 13  # updates from one kill to the next, which spreads them over the run's 720
SETTINGS = [
    "epochs=60",
    "image_size=64",
    "model.backbone.width=8",
    "batch_size=4",
    "accumulate=2",
    "checkpoint_every=2",
    "eval_every=1",
    "augment.mosaic=0.7",
    "spectral.tau=1",
]


def start(folder: Path, out: str, workers: int) -> subprocess.Popen[str]:
    line = [*TRAIN, "--config", "demo", "--data", "data", "--out", out, "--resume", "--set"]
    line += [*SETTINGS, f"loader_workers={workers}"]
    return subprocess.Popen(line, cwd=folder, stdout=subprocess.PIPE, text=True)


def updates_made(run: Path) -> int:
    return sum(log.read_text().count('"loss"') for log in run.glob("metrics.jsonl"))


def outcome(run: Path) -> dict[str, bytes]:
    found = {"metrics.jsonl": (run / "metrics.jsonl").read_bytes()}
    for name in ("last", "best"):
        tensors = load_file(run / f"{name}.safetensors")
        found |= {f"{name} {key}": array.tobytes() for key, array in tensors.items()}
    return found


def main() -> None:
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_shapes(folder / "data", {"train": 46, "val": 6}, [(64, 64), (96, 48), (50, 70)])
        in_a_save = 0
        for kill in range(KILLS):
            process = start(folder, "broken", workers=kill % 3)
            assert process.stdout
            next(line for line in process.stdout if line.startswith("Training for"))
            while process.poll() is None and updates_made(folder / "broken") < kill * STRIDE:
                time.sleep(0.05)
            time.sleep(rng.uniform(0, 0.8))
            process.kill()
            process.communicate()
            if process.returncode != -signal.SIGKILL:
                sys.exit(f"the run ended by itself before kill {kill + 1}")
            in_a_save += any((folder / "broken").glob(".*.safetensors.partial"))
        made = updates_made(folder / "broken")
        for out in ("broken", "unbroken"):
            start(folder, out, workers=1).communicate()
        found, expected = outcome(folder / "broken"), outcome(folder / "unbroken")
    differing = [key for key in expected if found.get(key) != expected[key]]
    print(f"{KILLS} kills in the first {made} updates; {in_a_save} left a half-written checkpoint")
    print(f"{len(differing)} of {len(expected)} tensors and logs differ from the unbroken run's")
    sys.exit(bool(differing))


if __name__ == "__main__":
    main()
