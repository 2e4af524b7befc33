"""The public surface. A line of surface.txt is a promise: lines are added, and never removed."""

import argparse
import dataclasses
import inspect
import re
from importlib import import_module

import rexdet
from helpers import ROOT
from rexdet import config
from rexdet.config.settings.loading import shipped_configs
from rexdet.config.settings.section import Section
from rexdet.core.data import Batch
from rexdet.core.detection_module import BatchEndParam
from rexdet.tools.cli import COMMANDS
from rexdet.utils.lr_scheduler import get_registered_schedulers

# Modules whose `__all__` is public, and single names that the manual offers.
MODULES = """rexdet rexdet.config rexdet.core.data rexdet.core.detection_module rexdet.core.models
rexdet.core.predictor rexdet.core.spectral rexdet.utils.callback rexdet.utils.lr_scheduler"""
NAMES = """rexdet.core.evaluation.Evaluator rexdet.core.models.backbones.Backbone
rexdet.core.models.backbones.ResNet rexdet.core.models.backbones.Tiny
rexdet.core.models.boxes.cell_centres rexdet.core.models.boxes.select_detections
rexdet.core.models.rexdet.RexDet rexdet.core.models.detector.named_outputs
rexdet.core.data.shapes.demo_pictures"""
MEMBERS = {
    "rexdet.Instances": "above draw masks names to_supervision",
    "rexdet.Run": "detector",
    "rexdet.TrainedDetector": "__call__",
    "rexdet.config.BackboneSettings": "build",
    "rexdet.config.ModelSettings": "build",
    "rexdet.core.data.TrainLoader": "batches close",
    "rexdet.core.detection_module.DetModule": "fit get_params save_checkpoint snapshot",
    "rexdet.core.models.backbones.Backbone": "frozen_part has_frozen_part trained_part",
    "rexdet.core.models.Detector": "class_rows losses predict",
}


def find(path):
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)


def describe(path, thing):
    """A line for the name, and one for each argument, with its position if it has one."""
    yield path
    if isinstance(thing, type) and issubclass(thing, Section):
        yield from (f"{path} setting {key}" for key, _ in thing().leaves())
    elif inspect.isfunction(thing) or "__init__" in vars(thing if isinstance(thing, type) else int):
        for position, one in enumerate(inspect.signature(thing).parameters.values()):
            if one.name != "self" and not one.name.startswith("_"):
                by_position = f" at {position}" * (one.kind == one.POSITIONAL_OR_KEYWORD)
                required = one.default is one.empty and one.kind != one.VAR_KEYWORD
                yield f"{path} takes {one.name}{by_position}{', required' * required}"
    if dataclasses.is_dataclass(thing):
        yield from (f"{path}.{f.name}" for f in dataclasses.fields(thing) if f.name[0] != "_")


def surface():
    paths = [f"{module}.{n}" for module in MODULES.split() for n in import_module(module).__all__]
    for path in [*paths, *NAMES.split()]:
        yield from describe(path, find(path))
    for path, members in MEMBERS.items():
        for name in members.split():
            yield from describe(f"{path}.{name}", getattr(find(path), name))
    for kind in (Batch, BatchEndParam):
        yield from (f"{kind.__name__} has {name} at {n}" for n, name in enumerate(kind._fields))
    for command in COMMANDS:
        parser = argparse.ArgumentParser(add_help=False)
        import_module(f"rexdet.tools.{command}").add_arguments(parser)
        yield f"command {command}"
        for action in parser._actions:
            for flag in action.option_strings or [action.metavar]:
                yield f"command {command} {flag}{', required' * action.required}"
    yield from (f"config {name}" for name in shipped_configs())
    yield from (f"schedule {name}" for name in get_registered_schedulers())


PINNED = set((ROOT / "tests/surface.txt").read_text().splitlines())
MANUAL = "\n".join(path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")])


def test_all_that_was_released_is_there_and_all_that_is_there_was_meant():
    found = set(surface())
    assert sorted(PINNED - found) == [], "released, so it must stay"
    assert sorted(found - PINNED) == [], "if it is meant to be public, add it to surface.txt"


def test_every_import_and_function_in_the_manual_is_pinned():
    imports = re.findall(r"(?m)^from (rexdet\S*) import (.*)", MANUAL)
    offered = {f"{module}.{name}" for module, names in imports for name in names.split(", ")}
    offered |= set(re.findall(r"\b(rexdet(?:\.\w+)+)\(", MANUAL))
    assert len(offered) > 25
    assert offered - PINNED == set()


def test_the_manual_names_every_flag_and_function():
    flags = {word for line in PINNED for word in re.findall(r"--[\w-]+", line)}
    names = {*flags, *rexdet.__all__, *config.__all__}
    assert {name for name in names if not re.search(rf"{name}\b", MANUAL)} == set()
