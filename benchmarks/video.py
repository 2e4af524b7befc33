"""On generated clips: what is counted, the memory and speed of `predict`, and a stream's lag."""

import json
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
from common import ROOT, TRAIN, parser_with_peers, peak_memory, run_peer

import rexdet
from rexdet.core.data.shapes import CLASSES
from rexdet.core.media.video import WEAK_SCORE
from rexdet.core.media.video.reading import Video
from rexdet.core.media.video.writing import VideoWriter
from rexdet.core.predictor import Predictor

sys.path.append(str(ROOT / "tests"))
import streams

WIDTH, HEIGHT, RATE = 640, 480, 25
# Both run down the middle, so `in` is leftwards. A shape on the inner one is in full view.
LINES = {
    name: [(WIDTH // 2, margin), (WIDTH // 2, HEIGHT - margin)]
    for name, margin in (("whole", 0), ("inner", WIDTH // 10))
}
ZONE = np.array([(200, 140), (460, 120), (440, 360), (180, 340)], np.float32)
FIGURES = ["objects", "in", "out", "inner in", "inner out", "entered", "mean seconds"]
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


def write_clip(path: Path, shapes: list[Shape], frames: int, seed: int) -> None:
    writer = VideoWriter(path, Fraction(RATE))
    for number, picture in enumerate(render(shapes, frames, seed)):
        writer.write(picture, number / RATE)
    writer.finish()


def true_counts(shapes: list[Shape], frames: int) -> list[float]:
    """By plain geometry: a centre that passes a border counts, however briefly, and seen or not."""
    crossings, entered, inside = np.zeros((len(LINES), 2), int), 0, 0
    for one in shapes:
        centres = one.path[: frames - one.first] + 0.5  # of the pixels
        x, y = centres.T
        for counts, ((_, top), (_, bottom)) in zip(crossings, LINES.values(), strict=True):
            steps = np.diff((x < WIDTH // 2).astype(int))[(y[1:] >= top) & (y[1:] <= bottom)]
            counts += sum(steps > 0), sum(steps < 0)
        within = [int(cv2.pointPolygonTest(ZONE, at, False) > 0) for at in centres.tolist()]
        entered, inside = entered + sum(np.diff([0, *within]) > 0), inside + sum(within)
    return [len(shapes), *crossings.ravel(), entered, inside / RATE / max(entered, 1)]


def true_tracks(shapes: list[Shape], frames: int) -> Iterator[tuple[float, rexdet.Instances]]:
    """What a perfect detector and tracker would give, even for a shape that is hidden."""
    for number in range(frames):
        rows = [
            (track, *(one.path[at] - one.radius), *(one.path[at] + one.radius + 1))
            for track, one in enumerate(shapes)
            if 0 <= (at := number - one.first) < len(one.path)
        ]
        yield number / RATE, as_tracked(rows)


def as_tracked(rows: list) -> rexdet.Instances:
    """Each row is a track's number and its box."""
    table = np.array(rows, float).reshape(-1, 5)
    boxes = table[:, 1:].clip(0, (WIDTH, HEIGHT) * 2)
    return rexdet.Instances(boxes, np.zeros(len(boxes), int), tracks=table[:, 0].astype(int))


def counted(tracked: Iterable[tuple[float, rexdet.Instances]]) -> list[float]:
    counters = [*map(rexdet.LineCounter, LINES.values()), rexdet.ZoneCounter(ZONE)]
    tracks = set()
    for seconds, found in tracked:
        for counter in counters:
            counter.update(found, seconds)
        tracks.update(found.tracks.tolist())
    for counter in counters:
        counter.finish()
    return [len(tracks), *(figure for one in counters for figure in one.total.values())]


def detections(predictor: Predictor, clip: Path) -> list[rexdet.Instances]:
    """What `predict --track` gives its tracker. They are kept beside the clip."""
    if not (kept := clip.with_suffix(".pickle")).exists():
        kept.write_bytes(pickle.dumps([predictor.candidates(one.image) for one in Video(clip)]))
    return pickle.loads(kept.read_bytes())


def count(checkpoint: Path, scratch: Path, arguments) -> None:
    predictor = Predictor(checkpoint, least_score=WEAK_SCORE)
    frames, results = arguments.frames or 750, {}
    for seed in arguments.seeds:
        shapes, clip = plan(frames, seed), scratch / f"{seed}-{frames}.mp4"
        if arguments.alike:
            shapes = [replace(one, colour=[200] * 3) for one in shapes]
            clip = clip.with_stem(f"{clip.stem}-alike")
        if not clip.exists():
            write_clip(scratch / "partial.mp4", shapes, frames, seed)
            (scratch / "partial.mp4").rename(clip)
        found = detections(predictor, clip)
        rows = {"truth": true_counts(shapes, frames)}
        rows["true boxes"] = counted(true_tracks(shapes, frames))
        for every in arguments.every:
            given = (replace(one, found=found[one.number]) for one in Video(clip, every))
            followed = rexdet.Tracker(predictor.thresholds()).follow(given)
            rows[f"rexdet, every {every}"] = counted((one.seconds, one.found) for one in followed)
        if arguments.compare:
            rows |= peers_counts(arguments.peers, scratch, found, predictor.min_score)
        for name, row in rows.items():
            results.setdefault(name, []).append(row)
            each = ", ".join(f"{n:.3g} {what}" for n, what in zip(row, FIGURES, strict=True))
            print(f"seed {seed}, {name}: {each}", flush=True)
    truth = np.array(results.pop("truth"))
    for name, rows in results.items():
        print(f"\n{name}")
        errors = abs(np.array(rows) - truth)
        for what, error, true in zip(FIGURES, errors.T, truth.T, strict=True):
            near = f"within 5% in {sum(error <= 0.05 * true)} of {len(true)} clips"
            print(f"  {what}: off by {error.sum() / max(true.sum(), 1):.1%}; {near}")


def peers_counts(peers: Path, scratch: Path, found: list, min_score: float) -> dict[str, list]:
    """Give the same detections to the trackers of `trackers`, and their tracks to our counters."""
    rows = [np.c_[one.boxes, one.scores, one.labels].tolist() for one in found]
    (path := scratch / "detections.json").write_text(json.dumps(rows))
    return {
        name: counted((number / RATE, as_tracked(one)) for number, one in enumerate(frames))
        for name, frames in run_peer(peers, "tracking.py", path, RATE, min_score).items()
    }


def lag(checkpoint: Path, scratch: Path, arguments) -> None:
    """Read an RTSP stream, kill its server and start it again, with `--track` and a line.

    A result's lag is from the making of its frame, which shows the time, to its being in hand.
    """
    pictures, port = list(render(plan(250, 0), 250, 0)), streams.free_port()
    camera = [arguments.mediamtx, scratch, pictures, arguments.rate, port]
    options = {"line": LINES, "image_size": arguments.image_size}

    def watch(when: str) -> None:
        began, lags, numbers = time.monotonic(), [], []
        for frame in video:
            if frame.time.timestamp() < time.time() - (time.monotonic() - began):
                continue  # it came before the break
            if not lags:
                print(f"{when}: the first result comes after {time.monotonic() - began:.1f} s")
            lags.append(streams.age(frame.image))
            numbers.append(frame.number)
            if time.monotonic() > began + arguments.seconds:
                break
        print(
            f"{when}: {len(lags)} of {numbers[-1] - numbers[0] + 1} frames; the lag's median is "
            f"{np.median(lags):.2f} s, and its most {max(lags):.2f} s"
        )

    with streams.rtsp_camera(*camera) as url:
        video = rexdet.predict_video(checkpoint, url, **options)
        watch("at first")
    time.sleep(3)
    with streams.rtsp_camera(*camera), video:
        watch("after the restart")


def cost(checkpoint: Path, scratch: Path, frames: int) -> None:
    """Whole commands. A speed is that of the frames by which the long input exceeds the short."""
    for name, length in (("short", frames), ("long", 10 * frames)):
        write_clip(scratch / f"{name}.mp4", plan(length, 0), length, 0)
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
    parser = parser_with_peers(__doc__)
    parser.add_argument("what", choices=["count", "cost", "lag"])
    parser.add_argument("--checkpoint", type=Path, help="default: train the demo's detector")
    parser.add_argument("--frames", type=int, help="default: 750 to count, 200 for the cost")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--every", type=int, nargs="+", default=[1, 3])
    parser.add_argument("--alike", action="store_true", help="give all shapes one colour")
    parser.add_argument("--compare", action="store_true", help="count with `trackers` too")
    parser.add_argument("--cache", type=Path, help="keep one detector's clips and detections here")
    parser.add_argument("--mediamtx", default="mediamtx", help="the program that serves the stream")
    parser.add_argument("--rate", type=int, default=60, help="the stream's frames a second")
    parser.add_argument("--seconds", type=float, default=30, help="before and after the restart")
    parser.add_argument("--image-size", type=int, help="a larger one slows the stream's detector")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch, checkpoint = Path(folder), arguments.checkpoint or Path(folder, "run")
        if not arguments.checkpoint:
            line = [*TRAIN, "--config", "demo", "--out", str(checkpoint)]
            subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
        if arguments.what == "count":
            (kept := arguments.cache or scratch).mkdir(parents=True, exist_ok=True)
            count(checkpoint, kept, arguments)
        elif arguments.what == "lag":
            lag(checkpoint, scratch, arguments)
        else:
            cost(checkpoint, scratch, arguments.frames or 200)


if __name__ == "__main__":
    main()
