"""What several test files need."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from safetensors.numpy import load_file

ROOT = Path(__file__).parents[1]


def shared(*parts):
    """A path in the folder of real data and reference values beside the checkout."""
    path = ROOT.parent.joinpath("shared", *parts)
    if not path.exists():
        pytest.skip(f"../shared/{'/'.join(parts)} is not beside this checkout")
    return path


# A detector and pictures so small that an update takes a few milliseconds.
TINY_CONFIG = """\
from rexdet.config import BackboneSettings, Config, RexDetSettings

backbone = BackboneSettings(name="tiny", width=4)
model = RexDetSettings(backbone=backbone, channels=8, head_depth=1, candidates=50)
config = Config(model=model, image_size=64, batch_size=4, epochs=2, loader_workers=0)
"""


# The changes that make each shipped detector as small.
_SMALL = ["model.backbone.name=tiny", "model.backbone.width=8", "model.backbone.weights=none"]
_SMALL += ["model.channels=16", "freeze=", "image_size=64", "loader_workers=0"]
_FEW_REGIONS = ["model.hidden=32", "model.regions=32", "model.proposals=32"]
_FEW_REGIONS += ["model.proposal_candidates=100", "model.anchors.scale=2"]
SMALL_FAMILY = {
    "rexdet_r18": _SMALL,
    "retinanet_r18_fpn": [*_SMALL, "model.anchors.scale=1.5"],
    "fcos_r18_fpn": _SMALL,
    "faster_rcnn_r18_fpn": [*_SMALL, *_FEW_REGIONS],
    "cascade_rcnn_r18_fpn": [*_SMALL, *_FEW_REGIONS],
    "ssd_r18": [*_SMALL, "model.anchor_scale=1.5"],
    "yolov3_r18": [*_SMALL, "model.channels=32"],
    "centernet_r18": _SMALL,
}
SMALL_DINO = ["model.backbone.width=64", "model.backbone.blocks=1", "model.backbone.channels=16"]
SMALL_DINO += ["model.backbone.weights=none", "model.backbone.detail_weights=none"]
SMALL_DINO += ["model.channels=16", "model.candidates=50", "image_size=96", "canvas_size=64"]
SMALL_DINO += ["batch_size=4", "epochs=2", "tensorboard=false"]


@dataclass
class Result:
    status: int
    out: str
    err: str

    def ok(self):
        assert self.status == 0, self.err
        return self

    def refused(self, *words):
        """A mistake ends with one message, status 2 and no traceback."""
        assert self.status == 2, self.err
        assert self.err.count("error: ") == 1
        assert "Traceback" not in self.err
        for word in words:
            assert str(word) in self.err


def start(command, *arguments, **options):
    """A command in a process of its own, as a clone's user runs it."""
    line = [sys.executable, ROOT / "tools" / f"{command}.py", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(list(map(str, line)), **{**pipes, **options})


def run(*line, **options):
    line = list(map(str, line))
    return subprocess.run(line, capture_output=True, text=True, **{"check": True, **options})


def finish(process):
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    return Result(process.returncode, out, err)


def rows(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def updates(run):
    return [row for row in rows(run) if "loss" in row]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_same_run(run, unbroken):
    """To the bit: the weights, their average, the optimiser's state and every logged value."""
    for name in ("last.safetensors", "best.safetensors"):
        found, expected = load_file(run / name), load_file(unbroken / name)
        assert found.keys() == expected.keys()
        assert [key for key in found if found[key].tobytes() != expected[key].tobytes()] == []
    assert rows(run) == rows(unbroken)


def manual_example(page, marker):
    """The block of Python in a page of the manual that holds `marker`."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    [block] = [block for block in blocks if marker in block]
    return block


def children(pid):
    """The processes that `pid` has started and that still exist."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) == pid:
                found.append(int(stat.parent.name))
    return found


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def assert_learnt(score, floor):
    """A trained score moves with the seed and the CPU. `make test-seeds` shows by how much."""
    print(f"{os.environ['PYTEST_CURRENT_TEST']}: {score:.3f} against {floor}", file=sys.__stdout__)
    assert score > floor


def load_from_hub(network, name):
    from rexdet.core.errors import InputError
    from rexdet.core.training.weights import load_pretrained

    try:
        load_pretrained(network, name)
    except InputError as error:
        if "cannot get" not in str(error):
            raise
        pytest.skip("the Hugging Face Hub cannot be reached")
