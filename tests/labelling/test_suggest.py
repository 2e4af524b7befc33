"""Choosing the pictures to label next."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from helpers import ROOT
from rexdet import suggest
from rexdet.core.data.shapes import draw_shapes
from rexdet.core.labelling.choosing import choose, summarise
from rexdet.core.labelling.likeness import DuplicateIndex, thumbnail
from rexdet.tools.workflows.labelling.suggesting import _labelled_sets


def scene(seed, size=(320, 240)):
    return draw_shapes(*size, np.random.default_rng(seed))[0]


def seen(seed, direction):
    return summarise(
        scene(seed), np.eye(8)[direction] + np.random.default_rng(seed).normal(0, 0.02, 8)
    )


def chosen(pool, labelled, count):
    return [index for index, _ in choose(pool, labelled, count)]


def test_it_takes_one_of_each_kind_of_picture_that_is_not_labelled():
    pool = [seen(n, n // 4) for n in range(16)]
    assert {index // 4 for index in chosen(pool, [seen(99, 0)], 3)} == {1, 2, 3}


def test_with_no_embedding_a_few_pictures_cover_each_look():
    tints = [(180, 40, 40)] * 5 + [(40, 180, 40)] * 5 + [(40, 40, 180)] * 5
    pool = [summarise(np.uint8(scene(n) / 8 + tint)) for n, tint in enumerate(tints)]
    assert len({tints[index] for index in chosen(pool, [], 4)}) == 3


def test_a_videos_frames_are_saved_once_for_each_scene(rexdet, tmp_path):
    scenes = [scene(seed, (96, 64)) for seed in range(3)]
    writer = cv2.VideoWriter("clip.avi", cv2.VideoWriter_fourcc(*"MJPG"), 4, (96, 64))
    for one in np.repeat(scenes, 8, axis=0):
        writer.write(one[..., ::-1].copy())
    writer.release()
    for _ in range(2):
        assert (
            "only 3" in rexdet("suggest", "clip.avi", "--copy", "next", "--json", "a.json").ok().err
        )
    frames = sorted(row["frame"] for row in json.loads(Path("a.json").read_text()))
    assert [(frame // 8, frame % 4) for frame in frames] == [(0, 0), (1, 0), (2, 0)]
    saved = sorted(Path("next").iterdir())
    assert [path.name for path in saved] == [f"clip_{frame:06}.jpg" for frame in frames]
    for path, one in zip(saved, scenes, strict=True):
        assert abs(np.float32(Image.open(path)) - one).mean() < 10
    Path("broken.mp4").write_text("no video")
    rexdet("suggest", "clip.avi", "broken.mp4").refused("3 are suggested", "broken.mp4")


def test_the_index_knows_altered_copies_but_not_a_scene_in_which_something_has_changed():
    originals = [scene(seed) for seed in range(12)]
    index = DuplicateIndex([thumbnail(one) for one in originals], 0)
    for one in originals[:4]:
        jpeg = cv2.imdecode(cv2.imencode(".jpg", one, (cv2.IMWRITE_JPEG_QUALITY, 40))[1], 1)
        darker, shifted = (one * 0.8).astype(np.uint8), np.roll(one, (3, 7), (0, 1))
        for copy in (
            jpeg,
            cv2.resize(one, (160, 120)),
            darker,
            shifted,
            one[:, ::-1],
            one[9:-9, 9:-9],
        ):
            assert thumbnail(copy) in index
        changed = one.copy()
        changed[110:126, 150:166] += 128
        assert thumbnail(changed) not in index
    assert not any(thumbnail(scene(seed)) in index for seed in range(12, 24))


@pytest.fixture
def pool(tmp_path, shapes):
    """Five new pictures, two under one name; a copy of one; and copies of labelled ones."""
    (folder := tmp_path / "pool/more").mkdir(parents=True)
    for seed in range(4):
        Image.fromarray(scene(100 + seed, (64, 64))).save(folder.parent / f"new{seed}.png")
    Image.fromarray(scene(104, (64, 64))).save(folder / "new0.png")
    Image.open(folder.parent / "new1.png").resize((128, 128)).save(folder / "new1.jpg", quality=95)
    shutil.copy(shapes / "train/train_0003.png", folder / "renamed.png")
    Image.open(shapes / "val/val_0000.png").save(folder / "compressed.jpg", quality=95)
    return folder.parent


def test_the_command_passes_over_what_is_labelled_and_copies_the_rest(
    rexdet, trained, shapes, pool
):
    given = [
        "suggest",
        "--checkpoint",
        trained,
        pool,
        shapes,
        "--count",
        9,
        "--copy",
        pool / "next",
    ]
    assert "only 5" in rexdet(*given, "--json", "next.json").ok().err
    rows = json.loads(Path("next.json").read_text())
    assert sorted(Path(row["image"]).stem[-1] for row in rows) == list("00123")
    assert all(row["why"] for row in rows)
    wanted = sorted(Path(row["image"]).read_bytes() for row in rows)
    (pool / "broken.png").write_text("no picture")
    rexdet(*given, "--json", "again.json").refused("broken.png")
    assert json.loads(Path("again.json").read_text()) == rows
    assert sorted(path.read_bytes() for path in (pool / "next").iterdir()) == wanted


def test_a_run_whose_data_has_moved_must_be_told_where_it_is(rexdet, pool):
    old = ROOT / "tests/format_1"
    rexdet("suggest", "--checkpoint", old / "run", pool, "--count", 2).refused("--data")
    assert suggest(old / "run", old / "data", 2, data=old / "data") == []
    assert len(suggest(old / "run", pool, 2, data=old / "data")) == 2
    with pytest.raises(ValueError, match="phtos does not exist"):
        suggest(old / "run", [pool, "phtos"], 2)
    with pytest.raises(ValueError, match="--count"):
        suggest(old / "run", pool, 0)


@pytest.mark.parametrize("command", ["suggest", "audit"])
def test_json_replaces_only_an_earlier_list_of_the_command(rexdet, command):
    old = ROOT / "tests/format_1"
    Image.fromarray(scene(0)).save('a "b".png')
    given = [command, "--checkpoint", old / "run", "--data", old / "data", "--json", "list.json"]
    given += ['a "b".png', "--count", 1] if command == "suggest" else ["--folds", 0]
    Path("list.json").write_text(labels := '[{"image": "a.png", "annotations": []}]')
    rexdet(*given).refused("another file")
    assert Path("list.json").read_text() == labels
    Path("list.json").write_text("")
    for _ in range(2):
        rexdet(*given).ok()
        assert json.loads(Path("list.json").read_text())


def test_labels_that_have_stayed_still_count_when_others_have_moved(shapes):
    settings = {"data": [str(shapes / "train"), str(shapes / "gone")], "images": None}
    checkpoint = SimpleNamespace(settings=settings, provenance=None)
    [data] = _labelled_sets(checkpoint, shapes / "val", None)
    assert {record.image for record in data.records} == set(shapes.glob("*/*.png"))
