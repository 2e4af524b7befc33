"""On generated clips: the count of distinct objects, and the memory and speed of `predict`."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
from common import ROOT, TRAIN, peak_memory

import rexdet
from rexdet.core.data.shapes import CLASSES
from rexdet.core.media.video.reading import Video
from rexdet.core.media.video.writing import VideoWriter

WIDTH, HEIGHT, RATE = 640, 480, 25
PREDICT = [sys.executable, str(ROOT / "tools/predict.py")]


@dataclass
class Shape:
    name: str
    radius: int
    colour: list[int]
    first: int  # the frame in which it is about to enter
    path: np.ndarray  # (frames, 2): its centre in each, from outside the picture to outside again


def plan(frames: int, seed: int) -> list[Shape]:
    """About one enters each second, and crosses the picture on a curve in 2 to 5 seconds."""
    rng, shapes, first = np.random.default_rng(seed), [], 0
    while first < frames - 2 * RATE:
        radius = round(WIDTH * rng.uniform(0.06, 0.1))
        ends = rng.uniform(0.15, 0.85, (2, 2)) * (WIDTH, HEIGHT)
        axis = rng.integers(2)
        ends[:, axis] = rng.permutation([-radius, (WIDTH, HEIGHT)[axis] + radius])
        bend = ends.mean(0) + rng.normal(0, 0.15 * HEIGHT, 2)
        t = np.linspace(0, 1, round(RATE * rng.uniform(2, 5)))[:, None]
        path = (1 - t) ** 2 * ends[0] + 2 * t * (1 - t) * bend + t**2 * ends[1]
        colour = rng.integers(120, 256, 3).tolist()
        shapes.append(
            Shape(str(rng.choice(CLASSES)), radius, colour, first, path.round().astype(int))
        )
        first += round(RATE * rng.uniform(0.3, 1.7))
    return shapes


def render(shapes: list[Shape], frames: int, seed: int) -> Iterator[np.ndarray]:
    """The later ones pass in front."""
    clouds = np.random.default_rng(seed).integers(0, 110, (4, 4, 3), dtype=np.uint8)
    background = cv2.resize(clouds, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    for number in range(frames):
        picture = background.copy()
        for one in (one for one in shapes if 0 <= number - one.first < len(one.path)):
            (x, y), r = one.path[number - one.first].tolist(), one.radius
            if one.name == "circle":
                cv2.circle(picture, (x, y), r, one.colour, cv2.FILLED)
            else:
                top = [(x + r, y - r), (x - r, y - r)] if one.name == "square" else [(x, y - r)]
                cv2.fillPoly(
                    picture, [np.array([(x - r, y + r), (x + r, y + r), *top])], one.colour
                )
        yield picture


def write_clip(path: Path, frames: int, seed: int) -> Counter[str]:
    """Gives the number of shapes of each class."""
    shapes, writer = plan(frames, seed), VideoWriter(path, Fraction(RATE))
    for number, picture in enumerate(render(shapes, frames, seed)):
        writer.write(picture, number / RATE)
    writer.finish()
    return Counter(one.name for one in shapes)


def count(checkpoint: Path, scratch: Path, frames: int, seeds: list[int], steps: list[int]) -> None:
    for seed in seeds:
        true = write_clip(scratch / "clip.mp4", frames, seed)
        for every in steps:
            video = rexdet.predict_video(checkpoint, scratch / "clip.mp4", every=every, track=True)
            for _ in video:
                pass
            each = ", ".join(f"{video.counts[name]} of {true[name]} {name}" for name in CLASSES)
            found = sum(video.counts.values())
            error = f"{found / true.total() - 1:+.0%}"
            print(f"seed {seed}, every {every}: {found} of {true.total()} ({error}); {each}")


def cost(checkpoint: Path, scratch: Path, frames: int) -> None:
    """Whole commands. A speed is that of the frames by which the long input exceeds the short."""
    for name, length in (("short", frames), ("long", 10 * frames)):
        write_clip(scratch / f"{name}.mp4", length, 0)
        (scratch / name).mkdir()
        for frame in Video(scratch / f"{name}.mp4"):
            cv2.imwrite(str(scratch / name / f"{frame.number:06}.jpg"), frame.image[..., ::-1])
    tables = ["--json", str(scratch / "a.json"), "--csv", str(scratch / "a.csv")]
    cases = {
        "folder of JPEGs": ("", []),
        "video": (".mp4", []),
        "video, --track": (".mp4", ["--track"]),
        "video, --track --draw": (".mp4", ["--track", "--draw", str(scratch / "drawn")]),
    }
    for case, (suffix, flags) in cases.items():
        seconds, memory = [], []
        for name in ("short", "long"):
            line = [*PREDICT, "--checkpoint", str(checkpoint), f"{scratch / name}{suffix}"]
            began = time.perf_counter()
            memory.append(peak_memory([*line, *tables, *flags], stdout=subprocess.DEVNULL) * 1024)
            seconds.append(time.perf_counter() - began)
        rows = len(json.loads((scratch / "a.json").read_text()))
        print(
            f"{case}: {9 * frames / (seconds[1] - seconds[0]):.0f} frames a second; "
            f"{frames} frames take {seconds[0]:.1f} s and {memory[0]:.0f} MB, "
            f"{10 * frames} take {seconds[1]:.1f} s and {memory[1]:.0f} MB ({rows} rows)",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["count", "cost"])
    parser.add_argument("--checkpoint", type=Path, help="default: train the demo's detector")
    parser.add_argument("--frames", type=int, help="default: 750 to count, 200 for the cost")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--every", type=int, nargs="+", default=[1, 3])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch, checkpoint = Path(folder), arguments.checkpoint or Path(folder, "run")
        if not arguments.checkpoint:
            line = [*TRAIN, "--config", "demo", "--out", str(checkpoint)]
            subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
        if arguments.what == "count":
            count(checkpoint, scratch, arguments.frames or 750, arguments.seeds, arguments.every)
        else:
            cost(checkpoint, scratch, arguments.frames or 200)


if __name__ == "__main__":
    main()
