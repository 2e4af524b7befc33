"""rexdet_fast's whole commands against an earlier release's: training, two at once, predicting.

python benchmarks/commands.py --earlier CHECKOUT --data bccd --out runs/commands
"""

import json
import logging
import shutil
import sys
import tempfile
import time
from pathlib import Path

from common import ROOT, add_earlier, command_seconds, parser_with_peers, run_peer

import rexdet
from rexdet.core.data import load_dataset

PARTS = ["train", "share", "predict"]


def train(checkout: Path, data: Path, out: Path, *settings: str) -> list[object]:
    shutil.rmtree(out, ignore_errors=True)
    line = [sys.executable, checkout / "tools/train.py", "--config", "rexdet_fast", "--data", data]
    return [*line, "--out", out, "--set", "seed=0", *settings]


def last_ap(run: Path) -> float:
    rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [row["AP"] for row in rows if "AP" in row][-1]


def compare_prediction(arguments: object) -> None:
    """`predict` in a process that has done its imports, with the opening of the checkpoint."""
    logging.getLogger("rexdet").setLevel("WARNING")
    with tempfile.TemporaryDirectory() as folder:
        (pictures := Path(folder, "pictures")).mkdir()
        for record in load_dataset(arguments.data).records:
            shutil.copy(record.image, pictures)
        count, run = len(list(pictures.iterdir())), arguments.out / "this"
        rexdet.predict(run, next(pictures.iterdir()))
        began = time.perf_counter()
        rexdet.predict(run, pictures)
        ours = count / (time.perf_counter() - began)
        theirs = run_peer(arguments.peers, "yolo_speed.py", "predict", folder, pictures)
        print(f"pictures a second: {ours:.0f}, and YOLO11n {theirs:.0f}")
        for name, checkout in (("earlier", arguments.earlier), ("this", ROOT)):
            line = [sys.executable, checkout / "tools/predict.py", pictures]
            seconds = command_seconds([*line, "--checkpoint", arguments.out / name])
            print(f"{name}: the command takes {seconds:.1f} s for {count} pictures")


def main() -> None:
    parser = parser_with_peers(__doc__)
    add_earlier(parser)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    data, out = arguments.data, arguments.out
    if "train" in arguments.parts:
        for name, checkout, *settings in (
            ("earlier", arguments.earlier),
            ("this", ROOT),
            ("this-shorter", ROOT, "epochs=4"),
        ):
            seconds = command_seconds(train(checkout, data, out / name, *settings))
            print(f"{name}: AP {last_ap(out / name):.3f} in {seconds:.0f} s", flush=True)
    if "share" in arguments.parts:
        alone, together = (
            command_seconds(*(train(ROOT, data, out / f"{n}", "epochs=1") for n in range(count)))
            for count in (1, 2)
        )
        print(f"one epoch: {alone:.0f} s alone, and {together / alone:.2f} times that for two")
    if "predict" in arguments.parts:
        compare_prediction(arguments)


if __name__ == "__main__":
    main()
