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

_UPDATES, _SKIPPED = 26, 4


def loopback_bytes() -> int:
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())


def measure(config: str, folder: Path, workers: int, batch: int) -> tuple[float, float]:
    """The median pictures a second, and the median bytes on loopback for an update."""
    name = f"{workers}-{batch}"
    data = write_shapes(folder / name, {"train": batch * _UPDATES, "val": 1}, [(640, 480)])
    launch = [sys.executable, str(ROOT / "tools/launch.py"), "--workers", str(workers), "--"]
    line = [*(launch if workers > 1 else TRAIN), "--config", config, "--data", str(data)]
    line += ["--out", str(folder / f"run-{name}"), "--set", "epochs=1", "log_every=1"]
    cores = sorted(os.sched_getaffinity(0))[:workers]
    speeds, sent = [], []
    with subprocess.Popen(
        [*line, f"batch_size={batch}"],
        env={**os.environ, "OMP_NUM_THREADS": "1"},
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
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
        alone, _ = measure(config, Path(folder), workers=1, batch=4)
        print(f"one worker, batch 4: {alone:.2f} pictures a second")
        for batch in (8, 4):
            speed, sent = measure(config, Path(folder), workers=2, batch=batch)
            print(
                f"two workers, batch {batch}: {speed:.2f}, which is {speed / (2 * alone):.0%} of "
                f"twice that; an update takes {batch / speed:.2f} s, and {sent / 2e6:.1f} MB go to "
                "and from each worker"
            )


if __name__ == "__main__":
    main()
