"""The labels decide which branches a detector has."""

import json
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rexdet as package
from helpers import updates
from rexdet.config import load_config
from rexdet.config.settings.branches import choose_branches
from rexdet.core.data import Dataset, Record
from rexdet.core.data.reading.formats.common.geometry import ellipse, rectangle
from rexdet.core.data.shapes import write_shapes
from rexdet.core.errors import InputError

WEDGE, MASK = [[10, 10, 50, 10, 10, 40]], {"size": [64, 64], "counts": "0PP4"}
KITE = [[10, 20, 30, 10, 50, 20, 30, 40]]
BOX = [[10, 10, 50, 10, 50, 40, 10, 40, 10, 10]]
TURNED = [np.round(rectangle([10, 10, 50, 40], 25).outline[0]).tolist()]
ROUND = [np.round(ellipse(30, 25, 20, 15, 30).outline[0], 2).tolist()]


def record(*outlines, **more):
    count = len(outlines)
    return Record(
        boxes=np.tile(np.float32([10, 10, 50, 40]), (count, 1)),
        labels=np.zeros(count, int),
        classes=["a"],
        width=64,
        height=64,
        segmentations=np.fromiter(outlines, object, count),
        image=Path("a.png"),
        **more,
    )


def chosen(*records, recipe="rexdet_dino", given=()):
    model = load_config(recipe, given).model
    choose_branches(model, Dataset(["a"], list(records)))
    assert not model.switches("auto")
    return model.masks


@pytest.mark.parametrize("recipe", ["rexdet_dino", "rexdet_student", "rexdet_fast", "rexdet_r18"])
def test_each_recipe_learns_masks_where_most_objects_have_them(recipe):
    assert chosen(record(WEDGE, None), record(MASK, KITE), recipe=recipe) is True
    assert chosen(record(WEDGE), recipe=recipe, given=["model.masks=false"]) is False


def test_a_few_outlines_are_left_out_and_the_run_says_how_to_learn_them(caplog):
    caplog.set_level(logging.INFO, "rexdet")
    assert chosen(record(WEDGE, None, None, None)) is False
    assert "25%" in caplog.text
    assert "model.masks=true" in caplog.text


@pytest.mark.parametrize("outline", [BOX, TURNED, ROUND])
def test_boxes_and_ellipses_are_no_reason_for_masks(outline):
    assert chosen(record(outline, outline)) is False


def test_neither_a_pool_nor_ignored_regions_outvote_a_persons_outlines():
    bare = record(None, None, None)
    assert chosen(record(WEDGE), replace(bare, labelled_by="model")) is True
    assert chosen(record(WEDGE), replace(bare, ignore=np.ones(3, bool))) is True
    assert chosen(record(WEDGE, labelled_by="model")) is True


def test_a_switch_takes_three_values():
    assert load_config("rexdet_masks", ["model.masks=AUTO"]).model.masks == "auto"
    with pytest.raises(InputError, match=r"model\.masks cannot be 'some': .* auto, true or false"):
        load_config("rexdet_dino", ["model.masks=some"])


def test_a_run_says_what_it_chose_and_a_resume_keeps_what_was_chosen(train, tmp_path):
    data = write_shapes(tmp_path / "data", {"train": 4, "val": 1}, [(64, 64)], masks=True)
    said = train("updates=1", data=data).ok()
    assert "polygons or masks" in said.out + said.err
    assert json.loads(Path("run/config.json").read_text())["model"]["masks"] is True
    assert updates(tmp_path / "run")[0]["loss_mask"] > 0
    assert package.load("run").gives_masks

    train("updates=1", "model.masks=false", data=data, out="boxes").ok()
    train("updates=2", "--resume", data=data, out="boxes").ok()
    assert "loss_mask" not in updates(tmp_path / "boxes")[-1]
    train("model.masks=true", out="bare").refused("only boxes", "model.masks=false")
