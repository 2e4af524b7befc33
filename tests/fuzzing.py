"""Seeded fuzzing: a spoiled file is either read soundly or refused with a message.

    python tests/fuzzing.py labels --minutes 10
    python tests/fuzzing.py checkpoints --minutes 10
    python tests/fuzzing.py runs --minutes 10

A case depends on its number alone, so `--first N --minutes 0` repeats it.
"""

import argparse
import faulthandler
import itertools
import json
import logging
import random
import re
import resource
import shutil
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import mask_exports
import posed
import rexdet
from exports import EXPORTS
from rexdet.core.data import load_dataset
from rexdet.core.data.writing.correcting import write_to_correct
from rexdet.core.errors import InputError
from rexdet.core.storage.checkpoint import _checksum

MOST_SECONDS, MOST_GB = 10, 4  # for one case
STORED = sorted(Path(__file__).parent.glob("format_*/run/last.safetensors"))
NEWEST = Path(__file__).parent / "format_3/run/best.safetensors"
DATA = Path(__file__).parent / "format_1/data"

NUMBERS = ["0", "-1", "0.5", "1e9", "1e39", "1e999", "-1e999", "NaN", "2147483648", "9" * 30]
NUMBERS += ["9" * 5000, "1,5", "0x10", "²", "٣", ""]
PIECES = [*"\0\r\n\t \"',;:<>&[]{}#*\\\ufeff", "null", "&#0;", "\\ud800", "<a>" * 2000, "[" * 2000]
VALUES = [None, True, 0, -1, 1.5, 10**9, 10**30, 10**400, float("nan"), float("inf")]
VALUES += ["", "x", "7", "\0", "\ud800", "x" * 5000, [], {}, [[]], [None], [1, 2], ["x"], {"x": 1}]


def places(value):
    """Each (container, key) within a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 8)):
            yield value, key
            yield from places(value[key])


def with_other_value(data, rng):
    """Still JSON, but with one value changed, removed or taken from elsewhere in it."""
    whole = [json.loads(data)]
    (holder, key), (other, other_key) = rng.choices(list(places(whole)), k=2)
    if rng.random() < 0.2 and holder is not whole:
        del holder[key]
    else:
        taken = json.loads(json.dumps(other[other_key]))
        holder[key] = taken if rng.random() < 0.2 else rng.choice(VALUES)
    return json.dumps(whole[0]).encode()


def with_other_part(data, rng):
    """With a number, a word, a line or a few bytes replaced, doubled or removed, or cut short."""
    pattern = rng.choice([rb"-?[\d.]+", rb"-?[\d.]+", rb"\w+", rb".*\n?", rb"(?s).{1,3}"])
    start, end = rng.choice([found.span() for found in re.finditer(pattern, data)] or [(0, 0)])
    texts = [rng.choice(NUMBERS), rng.choice(NUMBERS), rng.choice(PIECES), ""]
    part = rng.choice([*map(str.encode, texts), data[start:end] * 2, rng.randbytes(2)])
    return data[:start] + part + (data[end:] if rng.random() < 0.95 else b"")


def spoiled(data, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        if rng.random() < 0.7:
            with suppress(ValueError, RecursionError):
                data = with_other_value(data, rng)
                continue
        data = with_other_part(data, rng)
    return data


def labels(folder, rng):
    export = rng.choice(EXPORTS + mask_exports.MASKS)
    export(folder)
    if export in mask_exports.MASKS:
        Image.new("RGB", (mask_exports.WIDTH, mask_exports.HEIGHT)).save(folder / "a.png")
    read_spoiled(folder, rng)


def posed_labels(folder, rng):
    to = rng.choice(["coco", "cvat", "dota", "yolo", "label_studio"])
    source = posed.coco(folder.parent / "source", keypoints=rng.random() < 0.7)
    if to == "label_studio":
        write_to_correct(to, folder / "tasks.json", load_dataset(source, "all"))
    else:
        rexdet.convert(source, folder, to=to)
    read_spoiled(folder, rng)


def read_spoiled(folder, rng):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    file = rng.choice([path for path in files if path.suffix.lower() not in (".jpg", ".png")])
    file.write_bytes(spoiled(file.read_bytes(), rng))

    dataset = load_dataset(folder, "all", verify=True)
    for record in dataset.records:
        assert (record.boxes[:, :2] >= 0).all()
        assert (record.boxes[:, :2] < record.boxes[:, 2:]).all()
        assert (record.boxes[:, 2:] <= (record.width, record.height)).all()
        assert all(0 <= label < len(dataset.classes) for label in record.labels[~record.ignore])
        assert record.masks is None or len(record.masks) == len(record)
        assert record.corners is None or np.isfinite(record.corners).all()
        assert record.keypoints is None or (record.keypoints >= 0).all()


def spoil_metadata(source, file, rng):
    """With a new checksum, or the parser would not see it. MXNet parses the graph."""
    with safe_open(source, "numpy") as stored:
        metadata, tensors = stored.metadata(), load_file(source)
    del metadata["checksum"]
    key = rng.choice(sorted(metadata.keys() - {"graph"}))
    text = spoiled(metadata.pop(key).encode(), rng).decode(errors="replace")
    metadata |= {key: text} if rng.random() < 0.95 else {}
    save_file(tensors, file, metadata | {"checksum": _checksum(tensors, metadata)})


def checkpoints(folder, rng):
    source, file = rng.choice([*STORED, NEWEST]), folder / "a.safetensors"
    if rng.random() < 0.3:
        data = source.read_bytes()
        end = 8 + int.from_bytes(data[:8], "little")
        header = spoiled(data[8:end], rng)
        file.write_bytes(len(header).to_bytes(8, "little") + header + data[end:])
    else:
        spoil_metadata(source, file, rng)

    detector = rexdet.load(file)
    found = detector(np.full((48, 64, 3), 128, np.uint8), min_score=0)
    assert all(isinstance(detector.classes[label], str) for label in found.labels)
    assert np.isfinite(found.boxes).all()
    assert 0 <= detector.min_score <= 1


def runs(folder, rng):
    """A stopped run with its checkpoint or another file spoiled: scored, resumed and reported."""
    stored = rng.choice(STORED).parent
    run = shutil.copytree(stored, folder / "run")
    file = run / "last.safetensors" if rng.random() < 0.6 else rng.choice(sorted(run.iterdir()))
    if file.suffix == ".safetensors":
        spoil_metadata(stored / file.name, file, rng)
    else:
        lines = file.read_bytes().splitlines() if file.suffix == ".jsonl" else [file.read_bytes()]
        line = rng.randrange(len(lines))
        lines[line] = spoiled(lines[line], rng)
        file.write_bytes(b"\n".join([*lines, b""]))

    assert 0 <= rexdet.evaluate(run, DATA)["AP"] <= 1
    rexdet.report(run)
    assert 0 <= rexdet.train(stored.parent / "config.py", DATA, run, resume=True).scores["AP"] <= 1


def run_case(target, number, scratch):
    """Anything but an InputError goes on to the caller."""
    folder = scratch / "case/data"
    shutil.rmtree(folder.parent, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)  # NumPy's, which users would see
            target(folder, random.Random(number))
    except InputError:
        return "refused"
    return "read"


def main():
    targets = {target.__name__: target for target in (labels, posed_labels, checkpoints, runs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=targets)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_GB * 2**30,) * 2)
    counts, seen, slowest = Counter(), set(), 0.0
    end = time.monotonic() + 60 * arguments.minutes
    with tempfile.TemporaryDirectory() as scratch:
        for number in itertools.count(arguments.first):
            faulthandler.dump_traceback_later(6 * MOST_SECONDS, exit=True)  # if it hangs
            began = time.monotonic()
            try:
                counts[run_case(targets[arguments.target], number, Path(scratch))] += 1
            except Exception as error:
                counts["failed"] += 1
                frames = traceback.extract_tb(error.__traceback__)
                own = [frame for frame in frames if "/lib/python" not in frame.filename]
                if (place := (type(error), own[-1].filename, own[-1].lineno)) not in seen:
                    seen.add(place)
                    told = "".join(traceback.format_list(own[-2:]))
                    print(f"case {number}: {ascii(error)[:200]}\n{told}", flush=True)
            slowest = max(slowest, seconds := time.monotonic() - began)
            if seconds > MOST_SECONDS:
                print(f"case {number}: took {seconds:.0f} s", flush=True)
            if time.monotonic() > end:
                break
    faulthandler.cancel_dump_traceback_later()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{dict(counts)}; the slowest took {slowest:.1f} s; at most {peak:.2f} GB")
    sys.exit(bool(seen) or slowest > MOST_SECONDS)


if __name__ == "__main__":
    main()
