"""Runs that have earlier stages, such as a teacher that is trained first."""

from typing import Any

from .....config.settings.resolving import Request
from .....core.errors import InputError
from .....utils.run_folder import RunFolder
from ..results import Run
from .pooling import Pool
from .sequence import Stages
from .students import train_teacher


def train_in_stages(request: Request, folder: RunFolder, profile: bool, began: float) -> Run:
    """Train the earlier stages that the settings call for, if any, and then the run itself."""
    stages = Stages(request, folder, began)
    pool = Pool(stages) if stages.config.pool else None
    if stages.config.classes and not pool:
        raise InputError("--classes names what to find in a --pool. The labels name their own")
    settings: dict[str, Any] = pool.label() if pool else {}
    settings |= train_teacher(stages, request.config().teacher, settings)
    run = stages.finish(profile, **settings)
    return pool.conclude(run) if pool else run
