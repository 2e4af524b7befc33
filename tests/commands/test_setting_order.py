"""The order of settings does not matter, wherever they are given."""

from itertools import permutations

import pytest

from rexdet.config import Config, RexDetSettings, load_config
from rexdet.config.settings.resolving import configure
from rexdet.core.errors import InputError

CONFLICTS = [
    {"epochs": 10, "minutes": 5},
    {"epochs": 10, "updates": 50},
    {"updates": 50, "minutes": 5},
    {"schedule.warmup_steps": 0, "schedule.warmup_epochs": 1},
    {"schedule.steps": [5], "schedule.step_epochs": [1]},
]
COMPANIONS = [
    {"epochs": 10, "min_updates": 50},
    {"image_size": 640, "object_size": 50},
    {"canvas_size": 256, "canvas_holds": 0.5},
    {"minutes": 5, "updates": None},
    {"schedule.warmup_steps": 5, "schedule.warmup_epochs": None},
    {"schedule.steps": [5], "schedule.step_epochs": []},
]


def in_each_order(pairs):
    return [dict(order) for pair in pairs for order in permutations(pair.items())]


def value(config, key):
    return getattr(*dict(config.leaves())[key])


@pytest.fixture
def file_with(tmp_path):
    def write(settings, base="rexdet_dino"):
        lines = [f"config.{key} = {given}" for key, given in settings.items()]
        path = tmp_path / f"after_{len(list(tmp_path.iterdir()))}.py"
        start = ["from rexdet.config import based_on", f"config = based_on({str(base)!r})"]
        path.write_text("\n".join([*start, *lines]))
        return path

    return write


@pytest.fixture(params=["--set", "keywords", "a file", "--set and a keyword"])
def given(request, file_with):
    """Return a function that gives settings in one of the ways, on top of a recipe."""

    def configured(settings):
        texts = [f"{key}={one}" for key, one in settings.items()]
        source, overrides, keywords = {
            "--set": ("rexdet_dino", texts, {}),
            "keywords": ("rexdet_dino", [], settings),
            "a file": (file_with(settings), [], {}),
            "--set and a keyword": ("rexdet_dino", texts[:1], dict([*settings.items()][1:])),
        }[request.param]
        return configure(source, overrides, keywords)

    return configured


def test_two_units_for_one_thing_are_refused(given):
    for settings in in_each_order(CONFLICTS):
        with pytest.raises(InputError, match="give only one") as refusal:
            given(settings)
        assert all(key.rpartition(".")[2] in str(refusal.value) for key in settings)


def test_settings_that_work_together_are_both_kept(given):
    for settings in in_each_order(COMPANIONS):
        config = given(settings)
        assert {key: value(config, key) for key in settings} == settings


def test_a_recipes_rules_and_length_give_way(given):
    config = given({"minutes": 5, "image_size": 640, "canvas_size": 256})
    assert (config.minutes, config.object_size, config.canvas_holds) == (5, None, 0)
    assert given({"epochs": 3}).min_updates == 0


def test_a_higher_layer_replaces_the_unit_of_a_lower_one(file_with):
    file = file_with({"minutes": 5, "schedule.warmup_steps": 5})
    higher = {"epochs": 10, "schedule.warmup_epochs": 1}
    for config in (configure(file, [], higher), load_config(file_with(higher, base=file))):
        assert (config.minutes, config.epochs) == (None, 10)
        assert (config.schedule.warmup_steps, config.schedule.warmup_epochs) == (None, 1)


def test_a_constructors_conflict_is_refused_with_its_line(tmp_path):
    (file := tmp_path / "mine.py").write_text(
        "from rexdet.config import Config\nconfig = Config(minutes=5, epochs=10)"
    )
    with pytest.raises(InputError, match=r"mine\.py:2: epochs and minutes both set"):
        load_config(file)


def test_a_config_that_has_been_used_may_get_another_length():
    configure(config := Config(epochs=10), [], {})
    config.minutes = 5
    assert configure(config, [], {}).minutes == 5


def test_a_whole_group_does_not_undo_one_of_its_settings():
    for keywords in in_each_order([{"model.channels": 8, "model": RexDetSettings(bins=4)}]):
        model = configure("rexdet_r18", [], keywords).model
        assert (model.channels, model.bins) == (8, 4)
