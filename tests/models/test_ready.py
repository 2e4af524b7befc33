"""DETR, and the ready detector that `--checkpoint coco` names."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub
import pytest

from rexdet.core.errors import InputError
from rexdet.core.models.backbones import Tiny
from rexdet.core.models.detector import named_parameters, trace
from rexdet.core.models.detr import DETR
from rexdet.core.preprocessing import Preprocessing
from rexdet.core.storage import coco
from rexdet.core.storage.checkpoint import Checkpoint, read_checkpoint
from rexdet.core.storage.weights import initialise
from rexdet.core.training.state import Snapshot, TrainState
from rexdet.tools.workflows.ready import checkpoint_path, refuse_as_start

CLASSES = ["circle", "square", "triangle"]


@pytest.fixture(scope="module")
def tiny():
    detector = DETR(3, Tiny(4), other_rows=2, width=16, heads=2, depth=1, queries=6)
    initialise(detector)
    # Fresh linear layers are so small that all queries would give nearly the same.
    weights = {
        name: p.data().asnumpy() * (12 if len(p.shape) == 2 and "slots" not in name else 1)
        for name, p in named_parameters(detector).items()
    }
    how = Preprocessing(70, longer_limit=120).as_json()
    settings = {"model": {"detector": "DETR"}}
    return Checkpoint(CLASSES, settings, how, {}, trace(detector), Snapshot(TrainState(), weights))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def builds(tiny, empty_cache, monkeypatch):
    """The tiny detector stands in for the real one. This lists each time that it is built."""
    calls = []
    monkeypatch.setattr(coco, "build_coco_detector", lambda advice: calls.append(advice) or tiny)
    return calls


def test_it_is_made_once_and_again_if_damaged(builds, empty_cache, caplog):
    path = checkpoint_path("coco")
    assert path.is_relative_to(empty_cache)
    assert (checkpoint_path(Path("coco")), len(builds)) == (path, 1)
    whole = path.read_bytes()
    for count, damaged in enumerate([whole[:-9], whole[:-9] + b"?" * 9], 2):
        path.write_bytes(damaged)
        assert read_checkpoint(checkpoint_path("coco")).classes == CLASSES
        assert len(builds) == count
    assert caplog.text.count("is damaged, and is made again") == 2


def test_of_two_that_ask_at_once_one_makes_it(tiny, builds, monkeypatch):
    both = threading.Barrier(2)

    def build(advice):
        builds.append(advice)
        with pytest.raises(threading.BrokenBarrierError):
            both.wait(0.5)
        return tiny

    monkeypatch.setattr(coco, "build_coco_detector", build)
    with ThreadPoolExecutor(2) as pool:  # flock tells open files apart, as it does processes
        first, second = pool.map(checkpoint_path, ["coco"] * 2)
    assert (first, len(builds)) == (second, 1)


def test_a_path_of_that_name_wins(builds):
    Path("coco").mkdir()
    with pytest.raises(InputError, match="hides the ready detector"):
        checkpoint_path("coco")
    Path("coco/last.safetensors").touch()
    refuse_as_start("coco")
    assert checkpoint_path("coco") == Path("coco")
    assert checkpoint_path("runs/coco") == Path("runs/coco")
    assert not builds


def test_with_no_network_it_says_what_to_do_and_stores_nothing(empty_cache, monkeypatch):
    def unreachable(url):
        raise ConnectionError("Network is unreachable")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", unreachable)
    with pytest.raises(InputError, match=r"detr-resnet-50 .* unreachable\n`coco` needs the net"):
        checkpoint_path("coco")
    assert not list(empty_cache.rglob("*.safetensors*"))
