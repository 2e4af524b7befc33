import json
import re
from pathlib import Path

import pytest

from helpers import ROOT, TINY_CONFIG, manual_example, updates
from rexdet.config import Config, load_config
from rexdet.config.settings.loading import shipped_configs
from rexdet.config.settings.overrides import apply_override
from rexdet.core.errors import InputError
from rexdet.utils import lr_scheduler


def value_of(*assignments):
    section, name = dict(load_config("rexdet_r18", assignments).leaves())[
        assignments[-1].partition("=")[0].strip()
    ]
    return getattr(section, name)


@pytest.mark.parametrize(
    ("key", "expected", "spellings"),
    [
        ("optimizer.lr", 0.001, ["0.001", "1e-3", "1E-03", ".001", "0,001", " 0.001\r", "'0.001'"]),
        ("epochs", 1000, ["1000", "1e3", "1000.0", "1_000", "\u201c1000\u201d", "\uff11000"]),
        ("tensorboard", False, ["false", "False", "FALSE", "no", "off", "0"]),
        ("optimizer.name", "sgd", ["sgd", "SGD", '"sgd"']),
        ("spectral.tau", None, ["none", "None", "null", ""]),
        ("schedule.steps", [60, 80], ["60,80", "[60, 80]", "(60,80,)", "60 80", "60;80"]),
        ("freeze", ["a.0", "7"], ["a.0,7", "['a.0', '7']", '"a.0","7"']),
        ("freeze", [], ["", "[]", "none"]),
        ("data", Path("007"), ["007", "'007'"]),
        ("data", Path("my set/a=b, c"), ["my set/a=b, c"]),
    ],
)
def test_values_as_people_type_them(key, expected, spellings):
    for spelling in spellings:
        assert value_of(f"{key}={spelling}") == expected
        assert value_of(f"{key} = {spelling}") == expected


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("epoch=3", "did you mean 'epochs'"),
        ("lr=0.1", "did you mean 'optimizer.lr'"),
        ("schedule.warmup_step=1", "did you mean 'schedule.warmup_steps'"),
        ("batch=8", "did you mean 'batch_size'"),
        ("lr0=0.1", "did you mean 'optimizer.lr'"),
        ("task=detect", "unknown setting 'task'$"),
        ("save=true", "unknown setting 'save'$"),
        ("epochs", "KEY=VALUE"),
        ("epochs=1,000", "epochs.*ambiguous"),
        ("epochs=1.000", "epochs.*ambiguous"),
        ("schedule.steps=60,000,80,000", "schedule.steps.*ambiguous"),
        ("epochs=2.5", "epochs.*integer"),
        ("epochs=0", "epochs.*greater than 0"),
        ("optimizer.lr=nan", "optimizer.lr.*finite"),
        ("optimizer.lr=fast", "optimizer.lr.*not a number"),
        ("optimizer.name=adam", "optimizer.name.*'sgd', 'adamw' or 'muon'"),
    ],
)
def test_a_bad_override_names_its_key_and_the_cause(assignment, message):
    with pytest.raises(InputError, match=message):
        load_config("rexdet_r18", [assignment])


START = 'from rexdet.config import *\nconfig = based_on("rexdet_r18")\n'


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("config.epoch = 3", "did you mean 'epochs'"),
        ("config.optimiser.lr = 3", "did you mean 'optimizer'"),
        ("config.optimizer.lr = -1", "lr cannot be"),
        ("config = Config(batchsize=3)", "did you mean 'batch_size'"),
        ("config.epochs = ", "not valid Python"),
        ("import nowhere", "ModuleNotFoundError"),
        ("based_on('mine.py')", "based on itself"),
    ],
)
def test_a_mistake_in_a_file_is_given_with_its_line(tmp_path, line, message):
    (tmp_path / "mine.py").write_text(START + line)
    with pytest.raises(InputError, match=rf"mine\.py:3: .*{message}"):
        load_config(tmp_path / "mine.py")


def test_a_file_from_notepad_builds_on_its_neighbour_and_leaves_the_shipped_alone(tmp_path):
    (tmp_path / "base.py").write_text(START + "config.epochs = 7")
    text = START.replace("rexdet_r18", "base") + "config.data = 'café'\n"
    (tmp_path / "mine.py").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    config = load_config(tmp_path / "mine.py")
    assert (config.epochs, config.data) == (7, Path("café"))
    assert load_config("rexdet_r18").epochs != 7


@pytest.mark.parametrize("name", sorted({*shipped_configs()} - {"rexdet_owl"}))
def test_shipped_configs_build_their_detectors(name):
    assert load_config(name) == load_config(ROOT / "config" / f"{name}.py")
    assert load_config(name).model.build(5).num_classes == 5


def test_the_manual_lists_every_setting_with_its_default():
    table = re.findall(r"(?m)^\| `([\w.]+)` \| (.*?) \|", (ROOT / "docs/settings.md").read_text())
    assert sorted(key for key, _ in table) == sorted(dict(Config().leaves()))
    stated = Config()
    for key, default in table:
        apply_override(stated, f"{key}={default}")
    assert stated.model_dump() == Config().model_dump()


def test_the_manuals_config_file_loads(tmp_path):
    (tmp_path / "mine.py").write_text(manual_example("settings.md", "based_on"))
    assert load_config(tmp_path / "mine.py").schedule.name == "rexWarmup"


@pytest.mark.parametrize("name", list(lr_scheduler.get_registered_schedulers()))
def test_a_run_follows_the_curve_that_schedule_draws(rexdet, train, tiny_config, shapes, name):
    given = [f"schedule.name={name}", "schedule.warmup_epochs=0.6"]
    rexdet(
        "schedule", "--config", tiny_config, "--data", shapes, "--set", *given, "--json", "r"
    ).ok()
    assert Path("schedule.png").read_bytes().startswith(b"\x89PNG")
    assert not Path("runs").exists()
    train(*given).ok()
    rates = [row["lr"] for row in updates(Path("run"))]
    assert rates == json.loads(Path("r").read_text())
    assert rates.index(max(rates)) == (0 if name == "constant" else 2)


def test_a_long_warm_up_is_an_error_only_if_the_user_set_it(train):
    train("schedule.warmup_steps=11").refused("schedule.warmup_steps", "longer than the run")
    train("epochs=1", "batch_size=18").ok()
    assert updates(Path("run"))[0]["lr"] == Config().optimizer.lr


def test_a_config_file_registers_a_schedule_of_its_own(train):
    Path("mine.py").write_text(TINY_CONFIG + manual_example("schedules.md", "@register_scheduler"))
    train("optimizer.lr=0.01", config="mine.py").ok()
    expected = [0.01 / (1 + update) ** 0.5 for update in range(10)]
    assert [row["lr"] for row in updates(Path("run"))] == pytest.approx(expected)
