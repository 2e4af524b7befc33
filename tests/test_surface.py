"""The public surface. A line of surface.txt promises something that the manual shows."""

import dataclasses
import inspect
import re
from importlib import import_module
from typing import get_args

import rexdet
from helpers import ROOT
from rexdet import config
from rexdet.config.settings.loading import shipped_configs
from rexdet.config.settings.section import Section
from rexdet.core.data import Batch
from rexdet.core.detection_module import BatchEndParam
from rexdet.tools.commands import COMMANDS
from rexdet.tools.flags import command_signature
from rexdet.tools.workflows.calling import named_parameters
from rexdet.utils.lr_scheduler import get_registered_schedulers

# Modules whose `__all__` is public, and single names that the manual offers.
MODULES = """rexdet rexdet.config rexdet.core.data rexdet.core.detection_module rexdet.core.models
rexdet.core.predictor rexdet.core.spectral rexdet.utils.callback rexdet.utils.lr_scheduler"""
NAMES = """rexdet.core.evaluation.Evaluator rexdet.core.models.backbones.Backbone
rexdet.core.models.backbones.ResNet rexdet.core.models.backbones.Tiny
rexdet.core.models.boxes.cell_centres rexdet.core.models.boxes.select_detections
rexdet.core.models.rexdet.RexDet rexdet.core.models.detector.named_outputs
rexdet.core.data.shapes.demo_pictures rexdet.core.owl.Owl rexdet.core.owl.Head"""
MEMBERS = {
    "rexdet.Instances": "above draw masks names to_rows to_supervision",
    "rexdet.LineCounter": "counts finish total update",
    "rexdet.Run": "detector",
    "rexdet.Tracker": "counts update",
    "rexdet.TrainedDetector": "__call__",
    "rexdet.ZoneCounter": "counts total update",
    "rexdet.config.BackboneSettings": "build",
    "rexdet.config.ModelSettings": "build",
    "rexdet.core.data.TrainLoader": "batches close",
    "rexdet.core.detection_module.DetModule": "fit get_params save_checkpoint snapshot",
    "rexdet.core.models.backbones.Backbone": "frozen_part has_frozen_part trained_part",
    "rexdet.core.models.Detector": "class_rows losses predict",
    "rexdet.core.owl.Head": "detect select",
    "rexdet.core.owl.Owl": "features fit open",
}


def find(path):
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)


def describe(path, thing):
    """Yield a line for the name, and one for each argument, with its position if it has one."""
    yield path
    if isinstance(thing, type) and issubclass(thing, Section):
        yield from (f"{path} setting {key}" for key, _ in thing().leaves())
    elif inspect.isfunction(thing) or "__init__" in vars(thing if isinstance(thing, type) else int):
        if "settings" in inspect.signature(thing).parameters:
            yield f"{path} takes settings"
        for position, one in enumerate(named_parameters(thing).values()):
            if one.name != "self":
                place = f" at {position}" if one.kind == one.POSITIONAL_OR_KEYWORD else ""
                yield f"{path} takes {one.name}{place}{_required(one)}"
    if dataclasses.is_dataclass(thing):
        yield from (f"{path}.{f.name}" for f in dataclasses.fields(thing) if f.name[0] != "_")


def _required(parameter):
    return ", required" if parameter.default is parameter.empty else ""


def surface():
    paths = [f"{module}.{n}" for module in MODULES.split() for n in import_module(module).__all__]
    for path in [*paths, *NAMES.split()]:
        yield from describe(path, find(path))
    for path, members in MEMBERS.items():
        for name in members.split():
            yield from describe(f"{path}.{name}", getattr(find(path), name))
    for kind in (Batch, BatchEndParam):
        yield from (f"{kind.__name__} has {name} at {n}" for n, name in enumerate(kind._fields))
    for name, command in COMMANDS.items():
        yield f"command {name}"
        signature = command_signature(name, getattr(rexdet, name), command.defaults)
        for one in signature.parameters.values():
            yield f"command {name} {get_args(one.annotation)[1].name[0]}{_required(one)}"
    yield from (f"config {name}" for name in shipped_configs())
    yield from (f"schedule {name}" for name in get_registered_schedulers())


PINNED = set((ROOT / "tests/surface.txt").read_text().splitlines())
MANUAL = "\n".join(path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
CODE = " ".join(re.findall(r"(?ms)```.*?```|`[^`]+`|^    [^\n]+", MANUAL))
CODE_WORDS = set(re.findall(r"--[\w-]+|\w+", CODE))


def is_shown(line):
    """Return whether the manual has the line's names, and for an argument a call to go with it."""
    path, *rest = line.removesuffix(", required").split()
    name = path.rpartition(".")[2]
    if path in ("command", "config", "schedule"):
        words = [word for word in rest if not word.isupper()]
    elif rest:
        words = [name.replace("__call__", "detector"), rest[1].rpartition(".")[2]]
        if rest[0] == "takes" and name not in COMMANDS and f"{words[0]}(" not in MANUAL:
            return False
        if line.endswith(", required"):  # so the call shows it, if not by its name
            words.pop()
    else:
        words = [word for word in path.split(".")[-2:] if word[0].isupper() or word == name]
    unnamed = ("__call__", "Dataset", "Record")  # the last two are what `load_dataset` returns
    return all(word in CODE_WORDS for word in words if word not in unnamed)


def test_all_that_was_promised_is_there():
    assert sorted(PINNED - set(surface())) == []


def test_nothing_is_pinned_that_the_manual_does_not_show():
    assert sorted(line for line in PINNED if not is_shown(line)) == []


def test_every_import_and_function_in_the_manual_is_pinned():
    imports = re.findall(r"(?m)^from (rexdet\S*) import (.*)", MANUAL)
    offered = {f"{module}.{name}" for module, names in imports for name in names.split(", ")}
    offered |= set(re.findall(r"\b(rexdet(?:\.\w+)+)\(", MANUAL))
    assert len(offered) > 25
    assert offered - PINNED == set()


def test_the_manual_names_every_flag_and_function():
    flags = {word for line in surface() for word in re.findall(r"--[\w-]+", line)}
    names = {*flags, *rexdet.__all__, *config.__all__}
    assert {name for name in names if not re.search(rf"{name}\b", MANUAL)} == set()
