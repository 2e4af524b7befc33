"""What it costs `check` to find copies and clips, against a clone that does not look for them."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from common import ROOT

from rexdet.core.data.shapes import draw_shapes

WIDTH, HEIGHT, CLIP = 640, 480, 50
Picture = tuple[np.ndarray, list[tuple[int, list[int]]]]


def separate(rng: np.random.Generator) -> Iterator[Picture]:
    while True:
        yield draw_shapes(WIDTH, HEIGHT, rng)


def discs(ground: np.ndarray, places: np.ndarray, colours: np.ndarray) -> Picture:
    pixels = ground.copy()
    for place, colour in zip(places.astype(int).tolist(), colours.tolist(), strict=True):
        cv2.circle(pixels, place, 30, colour, cv2.FILLED)
    return pixels, [(0, [int(x) - 30, int(y) - 30, 61, 61]) for x, y in places]


def clips(rng: np.random.Generator) -> Iterator[Picture]:
    while True:
        ground, colours = draw_shapes(WIDTH, HEIGHT, rng)[0], rng.integers(0, 256, (4, 3))
        first, last = rng.uniform(40, (WIDTH - 40, HEIGHT - 40), (2, 4, 2))
        yield from (discs(ground, places, colours) for places in np.linspace(first, last, CLIP))


def fixed_camera(rng: np.random.Generator) -> Iterator[Picture]:
    ground = draw_shapes(WIDTH, HEIGHT, rng)[0]
    while True:
        places = rng.uniform(40, (WIDTH - 40, HEIGHT - 40), (4, 2))
        yield discs(ground, places, rng.integers(0, 256, (4, 3)))


def write(folder: Path, pictures: Iterator[Picture], count: int) -> Path:
    """Write them in YOLO's layout, with a grain that makes their JPEGs as large as photos'."""
    folder.mkdir()
    grain = np.random.default_rng(0).integers(0, 16, (2 * HEIGHT, WIDTH, 3), np.uint8)
    for number, (pixels, objects) in zip(range(count), pictures, strict=False):
        grainy = cv2.add(pixels, grain[number % HEIGHT :][:HEIGHT])
        cv2.imwrite(str(folder / f"{number}.jpg"), grainy, (cv2.IMWRITE_JPEG_QUALITY, 90))
        rows = (
            f"{label} {(x + w / 2) / WIDTH} {(y + h / 2) / HEIGHT} {w / WIDTH} {h / HEIGHT}\n"
            for label, (x, y, w, h) in objects
        )
        (folder / f"{number}.txt").write_text("".join(rows))
    return folder


def seconds_to_check(clone: Path, data: Path) -> float:
    """Time the whole command with that clone's code, whichever clone is installed."""
    package = Path(tempfile.mkdtemp(dir=data.parent), "rexdet")
    package.mkdir()
    for part in ("core", "utils", "config", "tools", "tools/top_level/__init__.py"):
        (package / Path(part).name).symlink_to(clone.resolve() / part)
    code = "import sys; from rexdet.tools.cli import main; sys.exit(main())"
    line = [sys.executable, "-c", code, "check", "--data", str(data)]
    began = time.perf_counter()
    subprocess.run(line, cwd=package.parent, capture_output=True, check=True)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, metavar="CLONE", required=True)
    parser.add_argument("--pictures", type=int, nargs="+", default=[10_000])
    parser.add_argument("--repeats", type=int, default=3, help="the quickest counts")
    arguments = parser.parse_args()
    for kind in (separate, clips, fixed_camera):
        for count in arguments.pictures:
            with tempfile.TemporaryDirectory() as scratch:
                data = write(Path(scratch, "data"), kind(np.random.default_rng(0)), count)
                times = [
                    [seconds_to_check(clone, data) for clone in (arguments.against, ROOT)]
                    for _ in range(arguments.repeats)
                ]
            without, grouped = np.min(times, axis=0)
            told = f"{without:.1f} s without, {grouped:.1f} s with: {grouped / without - 1:+.0%}"
            print(f"{kind.__name__}, {count} pictures: {told}", flush=True)


if __name__ == "__main__":
    main()
