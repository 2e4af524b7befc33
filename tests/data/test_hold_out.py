"""Nothing that is scored on is trained on, and the hold-out follows the pictures' content."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exports import problems, write
from helpers import shared
from rexdet.core.data import load_dataset
from rexdet.core.data.comparing.descriptors import nearest
from rexdet.core.data.reading.datasets import read_collection
from rexdet.core.data.reading.locating import ReadOptions
from scenes import COPIES, belt, chess, clip, ground, named, noisy, save, scenes

MODEL = "Model-labelled by a detector"
FIXED_CAMERAS = {
    "belt": lambda: belt(40),
    "tiny parts": lambda: belt(40, radius=2, size=(640, 480)),
    "chess": lambda: chess(40),
}


def splits(paths):
    data = read_collection(paths, ReadOptions(verify=True))
    every = data.splits | {"spare": data.spare}
    return {name: {record.image.stem for record in records} for name, records in every.items()}


def prefixes(names):
    return {name.partition("_")[0] for name in names}


def numbers(names):
    return {int(name.rpartition("_")[2]) for name in names}


@pytest.mark.parametrize("kind", COPIES)
def test_a_picture_and_its_copy_stay_on_one_side(tmp_path, kind):
    originals = scenes(30)
    found = splits(save(tmp_path, named("a", originals) | named("b", map(COPIES[kind], originals))))
    assert numbers(found["train"]).isdisjoint(numbers(found["val"]))
    assert len(found["train"]) + len(found["val"]) == 60
    assert 4 <= len(found["val"]) <= 24


@pytest.mark.parametrize(("speed", "background"), [(1, None), (5, None), (3, ground(0))])
def test_clips_are_held_out_whole_whatever_their_frames_are_called(tmp_path, speed, background):
    frames = {}
    for seed in range(4):
        frames |= named(f"clip{seed}", clip(30, seed, speed, background))
    found = splits(save(tmp_path / "a", frames, suffix=".jpg"))
    assert len(found["val"]) in (30, 60)
    assert prefixes(found["train"]).isdisjoint(prefixes(found["val"]))
    assert "of 4 groups" in problems(tmp_path / "a")["hold-out"]

    shuffled = dict(zip(map(str, np.random.default_rng(0).permutation(120)), frames, strict=True))
    save(tmp_path / "b", {new: frames[old] for new, old in shuffled.items()}, suffix=".jpg")
    assert {shuffled[name] for name in splits(tmp_path / "b")["val"]} == found["val"]


def test_a_clip_that_pauses_is_one_group(tmp_path):
    frames = {}
    for seed in range(4):
        moments = clip(5, seed, speed=4)
        frames |= named(f"clip{seed}", [noisy(one, n) for one in moments for n in range(9)])
    assert "of 4 groups" in problems(save(tmp_path, frames))["hold-out"]


def test_a_belt_of_many_scenes_is_no_clip_though_each_has_a_look_alike(tmp_path):
    found = splits(save(tmp_path, belt(200)))
    assert not found["spare"]
    assert 20 <= len(found["val"]) <= 60


def test_roboflows_namesakes_in_two_splits_are_copies_only_if_they_resemble_each_other(tmp_path):
    first, second, third = scenes(3)
    turned = np.rot90(first[0]).copy(), []
    namesakes = {"1_jpg.rf.a": turned, "2_jpg.rf.b": third}
    save(tmp_path / "train", named("a", scenes(6, 1)) | namesakes)
    save(tmp_path / "val", {"1_jpg.rf.c": first, "2_jpg.rf.d": second})
    assert splits(tmp_path)["spare"] == {"1_jpg.rf.a"}


@pytest.mark.parametrize("clips", [1, 2])
def test_with_too_few_clips_their_ends_validate_behind_a_gap(tmp_path, clips):
    frames = {}
    for seed in range(clips):
        frames |= named(f"clip{seed}", clip(30, seed))
    found = splits(save(tmp_path, frames))
    for prefix in prefixes(frames):
        parts = [numbers(n for n in found[s] if n.startswith(prefix)) for s in ("val", "spare")]
        assert parts in ([{*range(24, 30)}, {21, 22, 23}], [{*range(6)}, {6, 7, 8}])
    assert "left out as a gap" in problems(tmp_path)["hold-out"]
    assert len(load_dataset(tmp_path, "all", verify=True)) == 30 * clips


def test_a_video_that_the_labels_name_is_one_group_though_its_frames_differ(tmp_path):
    def video(name, seed):
        (tmp_path / name / "img1").mkdir(parents=True)
        for number, (pixels, _) in enumerate(scenes(10, seed), 1):
            cv2.imwrite(str(tmp_path / name / f"img1/{number:06}.jpg"), pixels)
        write(tmp_path / name / "gt/gt.txt", "\n".join(f"{n},1,9,9,20,20,1,1,1" for n in (1, 10)))

    video("a", 0)
    assert [r.image.stem for r in load_dataset(tmp_path, "val").records] == ["000009", "000010"]
    assert len(load_dataset(tmp_path, "train")) == 7
    for seed, name in enumerate("bcd", 1):
        video(name, seed)
    train, val = (
        {r.image.parts[-3] for r in load_dataset(tmp_path, s).records} for s in ("train", "val")
    )
    assert val
    assert train == set("abcd") - val


@pytest.mark.parametrize("camera", FIXED_CAMERAS)
def test_the_scenes_of_a_fixed_camera_stay_different(tmp_path, camera):
    pictures = FIXED_CAMERAS[camera]()
    found = splits(save(tmp_path / "one", pictures))
    assert not found["spare"]
    assert 2 <= len(found["val"]) <= 16
    save(tmp_path / "two/train", pictures[::2])
    save(tmp_path / "two/val", pictures[1::2])
    assert {name: len(one) for name, one in splits(tmp_path / "two").items()} == {
        "train": 20,
        "val": 20,
        "spare": 0,
    }


@pytest.mark.parametrize("camera", FIXED_CAMERAS)
def test_a_copy_is_found_among_the_scenes_of_a_fixed_camera(tmp_path, camera):
    pictures = FIXED_CAMERAS[camera]()
    save(tmp_path / "train", named("a", pictures[:30]) | {"copy": COPIES["lighter"](pictures[35])})
    save(tmp_path / "val", pictures[30:])
    assert splits(tmp_path)["spare"] == {"copy"}


@settings(max_examples=5)
@given(seed=st.integers(0, 1000))
def test_the_hold_out_stays_put_as_pictures_sets_clips_and_copies_come(tmp_path_factory, seed):
    root, first = tmp_path_factory.mktemp("sets"), named("a", scenes(40, seed, 64))
    held = splits(save(root / "a", first))["val"]
    assert 2 <= len(held) <= 16

    more = named("b", scenes(20, seed + 1, 64)) | named("clip", clip(15, seed))
    more |= named("small", map(COPIES["resized"], list(first.values())[:9]))
    other = save(root / "b", more)
    for paths in (save(root / "both", first | more), [root / "a", other]):
        assert splits(paths)["val"] & set(first) == held
    assert {r.image.stem for r in load_dataset(root / "a", "val").records} == held


@pytest.mark.parametrize("name", ["{}_jpg.rf.{}", "{}_mp4-{}_jpg.rf.0"])
def test_roboflows_augmented_copies_and_frames_stay_together(tmp_path, name):
    pictures = {name.format(n // 4, n): picture for n, picture in enumerate(scenes(60, side=64))}
    found = splits(save(tmp_path, pictures))
    assert found["val"]
    assert prefixes(found["train"]).isdisjoint(prefixes(found["val"]))


@pytest.mark.parametrize("split", ["val", "test"])
def test_training_copies_of_a_given_splits_pictures_are_left_out_and_counted(rexdet, split):
    scored = scenes(len(COPIES), 1)
    copies = {kind: COPIES[kind](one) for kind, one in zip(COPIES, scored, strict=True)}
    save(Path("set/train"), named("a", scenes(12)) | copies)
    save(Path("set/val"), scenes(3, 2))
    save(Path("set", split), scored)
    assert splits("set")["spare"] == set(COPIES)
    assert len(load_dataset("set", "train")) == 12
    assert len(load_dataset("set", split)) == len(COPIES)
    assert "copies of them: 5" in rexdet("check", "--data", "set", "--json", "a.json").ok().out
    assert len(json.loads(Path("a.json").read_text())["in_two_splits"]) == 5

    rexdet("convert", "set", "--out", "all.json").ok()
    assert len(load_dataset("all.json", "all")) == len(load_dataset("set", "all"))
    assert splits("all.json") == splits("set")


def yolo(folder, pictures):
    (folder / "images").mkdir(parents=True)
    for name, (pixels, objects) in pictures.items():
        cv2.imwrite(str(folder / f"images/{name}.png"), pixels)
        side = len(pixels)
        rows = [
            (c, (x + w / 2) / side, (y + h / 2) / side, w / side, h / side)
            for c, (x, y, w, h) in objects
        ]
        if rows:
            write(folder / f"labels/{name}.txt", "\n".join(" ".join(map(str, r)) for r in rows))
    return folder


def test_splits_that_name_one_folder_give_way_to_a_hold_out(tmp_path):
    pictures = named("a", scenes(30))
    own = splits(yolo(tmp_path / "set", pictures))
    write(tmp_path / "set/data.yaml", "train: images\nval: images\ntest: images\nnames: [a, b, c]")
    assert splits(tmp_path / "set") == own
    told = [p.message for p in load_dataset(tmp_path / "set").problems]
    assert any("makes its own hold-out" in message for message in told)

    taught = save(tmp_path / "taught", pictures | named("b", scenes(9, 1)), by=MODEL)
    assert splits([tmp_path / "set", taught])["val"] == own["val"]


def test_a_validation_split_of_compressed_training_pictures_gives_way_too(tmp_path):
    save(tmp_path / "train", named("a", scenes(30)))
    save(tmp_path / "val", named("b", map(COPIES["compressed"], scenes(30))))
    found = splits(tmp_path)
    assert len(found["train"]) > len(found["val"]) > 0
    assert numbers(found["train"]).isdisjoint(numbers(found["val"]))


@pytest.mark.parametrize("kind", COPIES)
def test_a_labelled_pictures_unlabelled_copy_is_no_background(tmp_path, kind):
    pictures = named("a", scenes(6))
    bare = {"copy": (COPIES[kind](pictures["a_002"])[0], []), "empty": (ground(1), [])}
    yolo(tmp_path, pictures | bare)
    assert {r.image.stem for r in load_dataset(tmp_path, "all").records} == {*pictures, "empty"}
    assert "a_002.png with no labels" in problems(tmp_path)["unlabelled-copy"]


def test_an_empty_belt_is_no_copy_of_one_with_tiny_parts(tmp_path):
    pictures = named("a", belt(6, radius=2, size=(512, 512)))
    yolo(tmp_path, pictures | {"empty": (ground(99, 512, 512), [])})
    assert len(load_dataset(tmp_path, "all")) == 7


def test_a_student_trains_on_no_copy_or_frame_of_what_a_person_labelled_for_validation(tmp_path):
    clips = {f"clip{seed}": clip(24, seed) for seed in range(5)}
    labelled = named("still", scenes(20))
    for name, frames in clips.items():
        labelled |= named(name, frames[:6])
    own = splits(save(tmp_path / "round1", labelled))
    assert any(name.startswith("clip") for name in own["val"])

    pool = {name: COPIES["compressed"](picture) for name, picture in labelled.items()}
    for name, frames in clips.items():
        pool = named(name, frames) | pool
    save(tmp_path / "photos", pool | named("new", scenes(10, 1)), by=MODEL)
    paths = [tmp_path / "round1", tmp_path / "photos"]
    found = splits(paths)
    assert found["val"] == own["val"]
    assert prefixes(found["train"]) & prefixes(found["val"]) == {"still"}
    guessed = {r.image.stem for r in load_dataset(paths).records if r.labelled_by == "model"}
    assert guessed.isdisjoint(labelled)
    assert len([name for name in guessed if name.startswith("new")]) == 10


@pytest.mark.parametrize("name", ["maritime", "nuclei", "thermal_vehicles", "mouse"])
def test_real_splits_with_no_copies_stay_as_they_are(name):
    assert not splits(shared("data", name))["spare"]


def test_the_search_among_many_finds_the_near_ones_that_trying_all_would():
    rng = np.random.default_rng(0)
    references = rng.normal(size=(6000, 32)).astype(np.float32)
    queries = references[:300] + rng.normal(0, 0.1, (300, 32)).astype(np.float32)
    found = nearest(queries, references, 3)
    assert found.indices[:, 0].tolist() == list(range(300))
    assert (found.indices[:, 0] != found.indices[:, 1]).all()
    exact = np.linalg.norm(queries[:, None] - references[found.indices], axis=2)
    np.testing.assert_allclose(found.distances, exact, atol=1e-3)
