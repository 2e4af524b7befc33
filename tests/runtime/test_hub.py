"""Pretrained weights are held to their checksums. A folder stands in for the Hub."""

import hashlib
from pathlib import Path

import huggingface_hub
import pytest

from rexdet.config import load_config
from rexdet.config.settings.loading import shipped_configs
from rexdet.core.errors import InputError
from rexdet.core.owl import model as owl
from rexdet.core.sam import model as sam
from rexdet.core.storage import hub
from rexdet.core.storage import ready_detector as coco

NAME, CONTENT = "timm/resnet18.a1_in1k", b"weights"


@pytest.fixture(params=["cached", "downloaded"])
def file(request, tmp_path, monkeypatch):
    """Return the file that the Hub's client gives for any name."""
    (path := tmp_path / "blob").write_bytes(CONTENT)
    cached = str(path) if request.param == "cached" else None
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: cached)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda _: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_: str(path))
    return path


def test_other_bytes_under_a_pinned_name_are_refused_before_anything_is_written(file, train):
    found = hashlib.sha256(CONTENT).hexdigest()
    train(config="rexdet_r18").refused(NAME, found, hub.CHECKSUMS[NAME], f"delete {file}")
    assert not Path("run").exists()
    with pytest.raises(InputError, match="SHA-256"):
        hub.find_weights(NAME.upper(), "")  # which the Hub takes for the same name


def test_the_pinned_bytes_and_the_users_own_choices_are_taken(file, monkeypatch):
    assert hub.find_weights("somebody/else", "") == hub.find_weights(str(file), "") == file
    monkeypatch.setitem(hub.CHECKSUMS, NAME, hashlib.sha256(CONTENT).hexdigest())
    assert hub.find_weights(NAME, "") == file


def test_all_weights_that_rexdet_names_are_pinned():
    named = {
        getattr(*leaf)
        for config in shipped_configs()
        for key, leaf in load_config(config).leaves()
        if key.endswith("weights")
    }
    of_owl = {owl.SOURCE, f"{owl.SOURCE}/vocab.json", f"{owl.SOURCE}/merges.txt"}
    of_sam = {sam.HUB_NAME, f"{sam.HUB_NAME}/config.json"}
    assert named - {None} | {coco.SOURCE} | of_owl | of_sam == set(hub.CHECKSUMS)
