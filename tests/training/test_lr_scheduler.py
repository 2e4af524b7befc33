import copy
import dataclasses
import enum
import json
from itertools import pairwise

import gluoncv.utils as theirs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import shared
from rexdet.utils.lr_scheduler import (
    LRScheduler,
    LRSequential,
    RexLR,
    ScheduleConfig,
    get_registered_schedulers,
    get_scheduler,
    register_scheduler,
)

WARM = ["linearWarmup", "cosineWarmup", "rexWarmup", "stepWarmup", "polyWarmup"]
rates = st.floats(0, 1)
arguments = st.fixed_dictionaries(
    {
        "mode": st.sampled_from(["constant", "linear", "poly", "cosine", "step"]),
        "step_iter": st.lists(st.integers(0, 30), max_size=3),
    },
    optional={
        "base_lr": rates,
        "target_lr": rates,
        "niters": st.integers(2, 30),
        "nepochs": st.integers(0, 4),
        "iters_per_epoch": st.integers(2, 6),
        "offset": st.integers(0, 9),
        "power": st.floats(0.5, 3),
        "step_epoch": st.lists(st.integers(0, 4), max_size=2),
        "step_factor": rates,
    },
)


def curve(schedule, length):
    return [schedule(update) for update in range(length)]


@given(arguments)
def test_a_schedule_has_gluoncvs_values(arguments):
    expected = curve(theirs.LRScheduler(**arguments), 45)
    assert curve(LRScheduler(**arguments), 45) == pytest.approx(expected, abs=1e-15)


@given(st.lists(arguments, min_size=1, max_size=3))
def test_a_sequence_has_gluoncvs_values_with_our_parts_or_theirs(parts):
    expected = curve(theirs.LRSequential([theirs.LRScheduler(**part) for part in parts]), 99)
    for kind in (LRScheduler, theirs.LRScheduler):
        made = [kind(**part) for part in parts]
        before = copy.deepcopy([vars(part) for part in made])
        assert curve(LRSequential(made), 99) == pytest.approx(expected, abs=1e-15)
        assert [vars(part) for part in made] == before


def test_rex_has_the_reference_values():
    for case in json.loads(shared("reference", "rex.json").read_text()):
        assert curve(RexLR(**case["args"]), len(case["rates"])) == pytest.approx(case["rates"])


def test_rex_at_half_way_is_as_published():
    assert RexLR(1, num_steps=100)(50) == pytest.approx(0.909, abs=1e-3)
    assert RexLR(1, num_steps=100, rex_alpha=0.5, rex_beta=0.5)(50) == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    "make",
    [
        lambda: RexLR(0.1, min_lr=0.2),
        lambda: RexLR(0.1, num_steps=3, num_warmup_steps=4),
        lambda: RexLR(0.1, rex_alpha=0, rex_beta=0),
        lambda: LRScheduler("sine"),
        lambda: LRScheduler("step"),
        lambda: LRSequential([]),
        lambda: LRSequential([abs]),
    ],
)
def test_impossible_schedules_are_refused(make):
    with pytest.raises(ValueError, match=r"\w"):
        make()


def test_sequences_nest_and_take_rex():
    ramp, rex = LRScheduler("linear", 0, 1, niters=3), RexLR(1, 0.25, num_steps=2)
    inner = theirs.LRSequential([theirs.LRScheduler("constant", 7, niters=2)])
    nested = LRSequential([LRSequential([ramp, inner]), rex])
    assert curve(nested, 9) == [0, 0.5, 1, 7, 7, 1, rex(1), 0.25, 0.25]


@given(st.sampled_from(["constant", "linear", "poly", "cosine"]), rates, rates)
def test_a_one_step_part_has_its_first_rate(mode, first, second):
    for kind in (LRScheduler, theirs.LRScheduler):
        parts = [kind(mode, first, second, niters=1), LRScheduler("constant", 2, niters=1)]
        assert curve(LRSequential(parts), 3) == pytest.approx([first, 2, 2])


def test_schedules_are_immutable():
    steps = [2]
    schedule = LRScheduler("step", 1, niters=5, step_iter=steps)
    steps.append(1)
    assert schedule(1) == 1
    for made in (schedule, RexLR(1), LRSequential([schedule])):
        with pytest.raises(dataclasses.FrozenInstanceError):
            made.base_lr = 2


@given(st.sampled_from(WARM), st.integers(0, 12), st.integers(0, 30))
def test_built_in_schedules_rise_to_the_peak_and_then_fall(name, warmup, rest):
    config = ScheduleConfig(name, 0.5, warmup, 0.001, min_lr=0.002, steps=[warmup + 2])
    schedule = get_scheduler(config, warmup + rest)
    values = curve(schedule, warmup + rest)
    assert isinstance(schedule, LRSequential)
    assert all(0.001 - 1e-12 <= value <= 0.5 + 1e-12 for value in values)
    assert all(a < b for a, b in pairwise(values[:warmup]))
    assert all(a >= b for a, b in pairwise(values[warmup:]))
    if warmup:
        assert values[0] == pytest.approx(0.001)
    if warmup > 1:
        assert values[warmup - 1] == pytest.approx(0.5)
    if rest:
        assert values[warmup] == pytest.approx(0.5)


def test_steps_count_from_update_zero():
    schedule = get_scheduler(ScheduleConfig("stepWarmup", 1, 3, steps=[5, 7]), 9)
    assert curve(schedule, 9) == pytest.approx([0, 0.5, 1, 1, 1, 0.1, 0.1, 0.01, 0.01])


def test_the_registry():
    assert set(get_registered_schedulers()) == {"constant", *WARM}
    names = enum.Enum("Names", {"MINE": "mine", "REX": "rexWarmup"})
    register_scheduler(names.MINE)(lambda *given: given)
    config = ScheduleConfig("mine", 1)
    assert get_scheduler(config, 7) == (config, 7)
    assert get_scheduler(ScheduleConfig(names.REX, 1), 10)(5) == RexLR(1, num_steps=10)(5)
    get_registered_schedulers().clear()
    with pytest.raises(ValueError, match="already"):
        register_scheduler("mine")(print)
    with pytest.raises(ValueError, match=r"'nope'.*cosineWarmup.*mine"):
        get_scheduler(ScheduleConfig("nope", 1), 7)
