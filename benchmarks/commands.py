"""rexdet_fast's whole commands: training, two at once, predicting.

python benchmarks/commands.py --data bccd --out runs/commands
"""

import json
import logging
import shutil
import sys
import tempfile
import time
from pathlib import Path

from common import ROOT, TRAIN, command_seconds, parser_with_peers, run_peer

import rexdet
from rexdet.core.data import load_dataset

PARTS = ["train", "share", "predict"]


def train(data: Path, out: Path, *settings: str) -> list[object]:
    shutil.rmtree(out, ignore_errors=True)
    line = [*TRAIN, "--config", "rexdet_fast", "--data", data]
    return [*line, "--out", out, "--set", "seed=0", *settings]


def last_ap(run: Path) -> float:
    rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [row["AP"] for row in rows if "AP" in row][-1]


def compare_prediction(arguments: object) -> None:
    """Time `predict` in a process that has done its imports, opening the checkpoint included."""
    logging.getLogger("rexdet").setLevel("WARNING")
    with tempfile.TemporaryDirectory() as folder:
        (pictures := Path(folder, "pictures")).mkdir()
        for record in load_dataset(arguments.data).records:
            shutil.copy(record.image, pictures)
        count, run = len(list(pictures.iterdir())), arguments.out / "usual"
        rexdet.predict(run, next(pictures.iterdir()))
        began = time.perf_counter()
        rexdet.predict(run, pictures)
        ours = count / (time.perf_counter() - began)
        theirs = run_peer(arguments.peers, "yolo_speed.py", "predict", folder, pictures)
        print(f"pictures a second: {ours:.0f}, and YOLO11n {theirs:.0f}")
        line = [sys.executable, ROOT / "tools/predict.py", pictures, "--checkpoint", run]
        print(f"the command takes {command_seconds(line):.1f} s for {count} pictures")


def main() -> None:
    parser = parser_with_peers(__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    data, out = arguments.data, arguments.out
    if "train" in arguments.parts:
        for name, settings in (("usual", []), ("shorter", ["epochs=4"])):
            seconds = command_seconds(train(data, out / name, *settings))
            print(f"{name}: AP {last_ap(out / name):.3f} in {seconds:.0f} s", flush=True)
    if "share" in arguments.parts:
        alone, together = (
            command_seconds(*(train(data, out / f"{n}", "epochs=1") for n in range(count)))
            for count in (1, 2)
        )
        print(f"one epoch: {alone:.0f} s alone, and {together / alone:.2f} times that for two")
    if "predict" in arguments.parts:
        compare_prediction(arguments)


if __name__ == "__main__":
    main()
