"""Two workers with a core each, against one worker on one core; and the bytes that they send.

python benchmarks/workers.py [--config rexdet_fast]
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from common import ROOT, TRAIN

from rexdet.core.data.shapes import write_shapes

_ROUNDS, _UPDATES, _SKIPPED = 3, 30, 4
_SHARE = 4  # pictures for each worker


def loopback_bytes() -> int:
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())


def measure(config: str, folder: Path, workers: int) -> tuple[float, float]:
    """The median pictures a second, and the median bytes on loopback for an update."""
    name, batch = tempfile.mkdtemp(dir=folder), workers * _SHARE
    data = write_shapes(Path(name, "data"), {"train": batch * _UPDATES, "val": 4}, [(640, 480)])
    launch = [sys.executable, str(ROOT / "tools/launch.py"), "--workers", str(workers), "--"]
    line = [*(launch if workers > 1 else TRAIN), "--config", config, "--data", str(data)]
    line += ["--out", f"{name}/run", "--set", "epochs=1", "log_every=1"]
    cores = sorted(os.sched_getaffinity(0))[:workers]
    speeds, sent = [], []
    with subprocess.Popen(
        ["taskset", "-c", ",".join(map(str, cores)), *line, f"batch_size={batch}"],
        env={**os.environ, "OMP_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        for text in process.stdout:
            if speed := re.search(r"Speed: ([\d.]+)", text):
                speeds.append(float(speed[1]))
                sent.append(loopback_bytes())
    if process.returncode:
        sys.exit("the run failed")
    return statistics.median(speeds[_SKIPPED:]), (sent[-1] - sent[_SKIPPED]) / (
        len(sent) - 1 - _SKIPPED
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="rexdet_fast")
    config = parser.parse_args().config
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(_ROUNDS):  # in turns, since a machine's speed drifts
            alone, _ = measure(config, Path(folder), workers=1)
            speed, sent = measure(config, Path(folder), workers=2)
            print(
                f"pictures a second: one worker {alone:.2f}, two {speed:.2f}, which is "
                f"{speed / (2 * alone):.0%} of twice that; an update takes "
                f"{2 * _SHARE / speed:.2f} s, and {sent / 2e6:.1f} MB go to and from each worker",
                flush=True,
            )


if __name__ == "__main__":
    main()
