"""Runs that have earlier stages, such as a teacher that is trained first."""

from typing import Any

from .....config import Config, load_config
from .....config.settings.adapting import object_size_seen
from .....config.settings.plan import preview
from .....config.settings.resolving import Request
from .....core.errors import InputError
from .....utils.run_folder import RunFolder
from ..results import Run
from .pooling import Pool
from .sequence import Stages

_TEACHER, _TEACHER_SHARE = "teacher", 0.35  # its folder, and its share of `minutes`


def train_in_stages(request: Request, folder: RunFolder, profile: bool, began: float) -> Run:
    """Train the earlier stages that the settings call for, if any, and then the run itself."""
    stages = Stages(request, folder, began)
    pool = Pool(stages) if stages.config.pool else None
    if stages.config.classes and not pool:
        raise InputError("--classes names what to find in a --pool. The labels name their own")
    settings: dict[str, Any] = pool.label() if pool else {}
    if recipe := _teacher_to_train(stages):
        teacher = load_config(recipe)
        teacher.model.settle()  # it teaches only boxes
        _suit_students_masks(teacher, stages.config, settings.get("data", stages.config.data))
        settings["teacher"] = stages.train(_TEACHER, teacher, _TEACHER_SHARE, **settings).folder
    run = stages.finish(profile, **settings)
    return pool.conclude(run) if pool else run


def _suit_students_masks(teacher: Config, student: Config, data: Any) -> None:
    """Train the teacher at the size that thin outlines give its student, whose samples it sees."""
    if not (teacher.object_size and student.object_size and student.model.switches(True, "auto")):
        return
    student = student.duplicate()
    student.put("data", data)
    student, collection = preview(student)
    if student.model.fine_masks:
        seen = object_size_seen(student, collection.split("train"))
        teacher.put("object_size", max(teacher.object_size, seen))


def _teacher_to_train(stages: Stages) -> str | None:
    """Return the recipe of the run's own teacher, or None if it has none or was given another."""
    is_begun = (stages.folder.path / _TEACHER).exists()  # so the stored path is that, if outdated
    return stages.config.teacher_recipe if is_begun or not stages.config.teacher else None
