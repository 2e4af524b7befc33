"""The resident memory of the trainer and its loader over 2,000 updates on mixed picture sizes."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

SIZES = [(320, 240), (240, 320), (256, 256), (400, 150), (130, 390), (333, 217), (97, 113)]


def report(param: Any) -> None:
    """The callback that the measured run is given."""
    if (param.iter + 1) % 100 == 0:
        children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
        pages = sum(
            int(Path(f"/proc/{n}/statm").read_text().split()[1]) for n in ["self", *children]
        )
        print("memory", param.iter + 1, pages * os.sysconf("SC_PAGE_SIZE") / 2**20, flush=True)


def main() -> None:
    from common import TRAIN

    from rexdet.core.data.shapes import write_shapes

    with tempfile.TemporaryDirectory() as scratch:
        data = write_shapes(Path(scratch, "data"), {"train": 198, "val": 14}, SIZES)
        line = [*TRAIN, "--config", "demo", "--data", str(data), "--out", f"{scratch}/run", "--set"]
        line += ["epochs=40", "batch_size=4", "eval_every=2", "callbacks=memory:report"]
        output = subprocess.check_output(line + sys.argv[1:], cwd=Path(__file__).parent, text=True)
    rows = [line.split() for line in output.splitlines() if line.startswith("memory")]
    sizes = {int(update): float(size) for _, update, size in rows}
    print("  ".join(f"{update}: {size:.0f} MB" for update, size in sizes.items()))
    # By then the cache is full, and each shape, an evaluation and a save have been through.
    settled = [size for update, size in sizes.items() if update >= 200]
    print(
        f"from update 200 on, the largest is {max(settled) / min(settled) - 1:.1%} over the least"
    )


if __name__ == "__main__":
    main()
