"""Kills runs with SIGKILL at random moments, and compares their ends with unbroken runs'.

The recipes are shipped ones, made narrow and given tiny pictures, and save at every other update.
"""

import argparse
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from common import TRAIN, with_cache

from rexdet.core.data.shapes import write_shapes
from rexdet.core.storage.checkpoint import read_checkpoint

STRIDE = 5  # updates from one kill to the next
_ALL = ["model.backbone.weights=none", "model.channels=16", "batch_size=4", "tensorboard=false"]
_ALL += ["checkpoint_every=2", "eval_every=1"]
_RESNET = ["model.backbone.name=tiny", "model.backbone.width=8", "freeze=", "image_size=64"]
_DINO = ["model.backbone.width=64", "model.backbone.blocks=1", "model.backbone.channels=16"]
_DINO += ["model.backbone.detail_weights=none", "image_size=96", "canvas_size=64"]
RUNS = {
    "fast": ["rexdet_fast", *_RESNET, "accumulate=2", "spectral.tau=1"],
    "dino": ["rexdet_dino", *_DINO],
    "masks": ["rexdet_masks", *_RESNET],
    "tiles": ["rexdet_fast", *_RESNET, "tile=64"],
}


class Soak:
    def __init__(self, name: str, kills: int, folder: Path) -> None:
        self.name, self.kills, self.folder, self.rng = name, kills, folder, random.Random(name)
        self.broken = folder / "broken"
        sizes = [(160, 128), (96, 200)] if name == "tiles" else [(64, 64), (96, 48), (50, 70)]
        write_shapes(folder / "data", {"train": 46, "val": 6}, sizes, masks=name == "masks")

    def start(self, out: str, workers: int) -> subprocess.Popen[str]:
        config, *settings = RUNS[self.name]
        line = [*TRAIN, "--config", config, "--data", "data", "--out", out, "--resume", "--set"]
        line += [*_ALL, *settings, f"updates={(self.kills + 10) * STRIDE}"]
        line += [f"loader_workers={workers}"]
        env = with_cache(self.folder / f"{out}-cache")
        return subprocess.Popen(line, cwd=self.folder, env=env, stdout=subprocess.PIPE, text=True)

    def finish(self, out: str) -> None:
        (process := self.start(out, workers=1)).communicate()
        if process.returncode:
            sys.exit(f"{self.name}: the {out} run failed")

    def features(self, out: str = "broken") -> list[Path]:
        return sorted(self.folder.glob(f"{out}-cache/rexdet/features/*.features"))

    def updates_made(self) -> int:
        return sum(log.read_text().count('"loss"') for log in self.broken.glob("metrics.jsonl"))

    def kill(self, number: int, said: str, is_due: Callable[[], bool], delay: float) -> None:
        process = self.start("broken", workers=number % 3)
        assert process.stdout
        next(line for line in process.stdout if line.startswith(said))
        while process.poll() is None and not is_due():
            time.sleep(0.01)
        time.sleep(self.rng.uniform(0, delay))
        process.kill()
        process.communicate()
        if process.returncode != -signal.SIGKILL:
            sys.exit(f"{self.name}: the run ended by itself before kill {number + 1}")

    def kill_in_training(self, number: int) -> bool:
        """True if that left a half-written checkpoint."""
        began = time.time()
        self.kill(number, "Training for", lambda: self.updates_made() >= number * STRIDE, 0.3)
        partials = self.broken.glob(".*.safetensors.partial")
        return any(path.stat().st_mtime > began for path in partials)  # not an earlier kill's

    def kill_while_filling(self, number: int) -> bool:
        """True if the cache is left incomplete. It starts empty, or with half of it deleted."""
        for path in self.rng.sample(stored := self.features(), len(stored) // 2):
            path.unlink()
        whole = len(self.features("unbroken"))
        due = self.rng.uniform(0.55, 0.8) * whole
        self.kill(number, "Computing the frozen", lambda: len(self.features()) >= due, 0.01)
        return len(self.features()) < whole

    def survives(self) -> bool:
        self.finish("unbroken")
        in_a_save = in_a_fill = 0
        for number in range(self.kills):
            if self.name == "dino" and number % 4 == 0:
                in_a_fill += self.kill_while_filling(number)
            else:
                in_a_save += self.kill_in_training(number)
        made = self.updates_made()
        if self.name == "dino" and not in_a_fill:
            sys.exit("dino: no kill came while the cache filled")
        self.finish("broken")
        found, expected = outcome(self.broken), outcome(self.folder / "unbroken")
        differing = sum(found.get(key) != expected.get(key) for key in found | expected)
        print(
            f"{self.name}: {self.kills} kills in {made} updates, {in_a_save} inside a save and "
            f"{in_a_fill} while the cache filled; {differing} of {len(expected)} tensors, states "
            "and logs differ from the unbroken run's",
            flush=True,
        )
        return not differing


def outcome(run: Path) -> dict[str, object]:
    found: dict[str, object] = {"metrics.jsonl": (run / "metrics.jsonl").read_bytes()}
    for name in ("last", "best"):
        stored = read_checkpoint(run / f"{name}.safetensors")
        snapshot = stored.snapshot
        found[name] = (
            snapshot.state,
            snapshot.callbacks,
            stored.min_score,
            stored.class_min_scores,
        )
        for part in ("model", "optimizer", "average"):
            found |= {f"{name} {part} {k}": x.tobytes() for k, x in getattr(snapshot, part).items()}
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--kills", type=int, default=75, help="of each run")
    arguments, survived = parser.parse_args(), []
    for name in arguments.runs:
        with tempfile.TemporaryDirectory() as scratch:
            survived.append(Soak(name, arguments.kills, Path(scratch)).survives())
    sys.exit(not all(survived))


if __name__ == "__main__":
    main()
