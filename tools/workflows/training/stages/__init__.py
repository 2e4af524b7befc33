"""Runs that have earlier stages, such as a teacher that is trained first."""

from .....config.settings.resolving import Request
from .....utils.run_folder import RunFolder
from ..results import Run
from .sequence import Stages


def train_in_stages(request: Request, folder: RunFolder, profile: bool, began: float) -> Run:
    """Train the earlier stages that the settings call for, if any, and then the run itself."""
    stages = Stages(request, folder, began)
    return stages.finish(profile)
