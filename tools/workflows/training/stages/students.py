"""The stage in which a student trains its own teacher."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .....config import Config, RexDetSettings, load_config
from .....config.settings.adapting import object_size_seen
from .....config.settings.build import build_callbacks
from .....config.settings.resolving import Request
from .....core.errors import InputError
from .....core.storage.checkpoint import open_checkpoint
from .....core.training.weights import initialise
from .....utils.run_folder import STAGES
from ..setup import Setup, set_up
from .sequence import Stages

logger = logging.getLogger(__name__)

_TEACHER, _SHARE = "teacher", 0.35  # its folder, and its share of `minutes`
# The student's settings that its teacher takes. It is to see the student's samples, so it learns on
# such ones: one that had learnt from mirrored arrows would teach that left is right.
_SHARED = (
    "image_size",
    "object_size",
    "canvas_size",
    "canvas_holds",
    "canvas_room",
    "augment.flip",
    "augment.flip_vertical",
    "augment.turn",
    "augment.quarter_turn",
    "augment.scale",
    "augment.hue",
    "augment.saturation",
    "augment.brightness",
    "batch_size",  # these three are lowered when memory runs out
    "accumulate",
    "cache_mb",
    "checkpoint_every",
)


def train_teacher(
    stages: Stages, given: Path | None, settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Train the run's own teacher, if it has one, and return the settings that learn from it.

    `given` is the teacher that this command names, and `settings` are those of earlier stages.
    """
    config, own = stages.config, stages.folder.path / _TEACHER
    is_begun = own.exists() and (stages.folder.path / STAGES).exists()
    if not (recipe := config.teacher_recipe) or (config.teacher and not is_begun):
        return {}
    if given and not Path(os.path.realpath(given.expanduser())).is_relative_to(own.resolve()):
        raise InputError(
            f"cannot resume {stages.folder.path} with the teacher {given}, as it has its own in "
            f"{own}. Leave --teacher out, or give another --out"
        )
    stages.refuse_in_a_job()
    source = recipe if stages.finished(_TEACHER) else _prepare(stages, recipe, settings)
    run = stages.train(_TEACHER, source, _SHARE, **settings)
    taken: dict[str, Any] = {"teacher": run.folder}
    if config.minutes:  # of which the teacher had only a part, so its pictures may be smaller
        size = open_checkpoint(run).settings["image_size"]
        taken |= {"image_size": size, "object_size": config.object_size}
    return taken


def _prepare(stages: Stages, recipe: str, settings: Mapping[str, Any]) -> Config:
    """Return the teacher's config. Refuse now what would else be refused once it has trained."""
    teacher, student = load_config(recipe), stages.config.duplicate()
    teacher.model.settle()  # it teaches only boxes
    leaves = dict(student.leaves())
    for key, (section, name) in teacher.leaves():
        if key in _SHARED:
            section.put(name, getattr(*leaves[key]))

    student.put("teacher", None)
    build_callbacks(student)
    with _quietly():  # the student says it all when its turn comes
        setup = set_up(Request.of(student, [], settings))
    _check_fit(teacher, recipe, setup)
    if teacher.object_size and setup.config.model.fine_masks:  # thin outlines need more pixels
        seen = object_size_seen(setup.config, setup.data.split("train"))
        teacher.put("object_size", max(teacher.object_size, seen))
    logger.info(
        "The teacher, %s, trains first, and then the student. Each says how long it takes. "
        "--epochs is the student's alone",
        recipe,
    )
    return teacher


def _check_fit(teacher: Config, recipe: str, student: Setup) -> None:
    """Refuse a teacher that the student could not learn from, by trying an untrained one."""
    if not (model := RexDetSettings.of_stored(teacher.as_stored())):
        raise InputError(
            f"teacher_recipe={recipe} cannot teach: a teacher is a RexDet on one of rexdet's own "
            "backbones, such as rexdet_dino"
        )
    initialise(untrained := model.build(len(student.data.classes)))
    try:
        student.module.detector.learn_from(untrained)
    except InputError as error:
        raise InputError(f"teacher_recipe={recipe} does not suit: {error}") from None


@contextmanager
def _quietly() -> Iterator[None]:
    ours = logging.getLogger("rexdet")
    level = ours.level
    ours.setLevel(max(ours.getEffectiveLevel(), logging.WARNING))
    try:
        yield
    finally:
        ours.setLevel(level)
