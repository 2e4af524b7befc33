"""The time and memory of one epoch of rexdet_dino, on some pictures and on ten times as many.

The pictures are generated, and each run starts with an empty feature cache.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

from common import TRAIN, peak_memory, with_cache

from rexdet.core.data.shapes import write_shapes

SIZE = (512, 384)


def measure(pictures: int, folder: Path) -> str:
    data = write_shapes(folder / "data", {"train": pictures, "val": pictures // 10}, [SIZE])
    line = [*TRAIN, "--config", "rexdet_dino", "--data", str(data), "--out", str(folder / "run")]
    line += ["--set", "epochs=1", f"image_size={max(SIZE)}"]
    env = with_cache(folder / "cache")
    began = time.perf_counter()
    memory = peak_memory(line, env=env, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - began
    cached = sum(path.stat().st_size for path in folder.rglob("*.features")) / 2**30
    return f"{pictures} pictures: {seconds:.0f} s, {memory:.2f} GiB, {cached:.1f} GiB on the disk"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=int, default=100, help="in the smaller run")
    fewer = parser.parse_args().pictures
    for pictures in (fewer, 10 * fewer):
        with tempfile.TemporaryDirectory() as scratch:
            print(measure(pictures, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
