"""rexdet trains and runs object detectors. Import it before MXNet or GluonCV, which it mends.

run = rexdet.train(data="my_data")
run.detector("photo.jpg").draw("photo.jpg")
"""

# This file is installed as rexdet/__init__.py (see setup.py).
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rexdet import core  # noqa: F401

if TYPE_CHECKING:
    from rexdet.core.errors import InputError as InputError
    from rexdet.core.errors import RexdetError as RexdetError
    from rexdet.core.inference.tracking.counting import LineCounter as LineCounter
    from rexdet.core.inference.tracking.counting import ZoneCounter as ZoneCounter
    from rexdet.core.inference.tracking.tracker import Tracker as Tracker
    from rexdet.core.predictor import TrainedDetector as TrainedDetector
    from rexdet.core.structures.instances import Instances as Instances
    from rexdet.tools.workflows.checking import check as check
    from rexdet.tools.workflows.converting import convert as convert
    from rexdet.tools.workflows.diagnosis import doctor as doctor
    from rexdet.tools.workflows.evaluation import evaluate as evaluate
    from rexdet.tools.workflows.evaluation import report as report
    from rexdet.tools.workflows.exporting import export as export
    from rexdet.tools.workflows.label import label as label
    from rexdet.tools.workflows.labelling.auditing import audit as audit
    from rexdet.tools.workflows.labelling.outlining import outline as outline
    from rexdet.tools.workflows.labelling.suggesting import suggest as suggest
    from rexdet.tools.workflows.launching import launch as launch
    from rexdet.tools.workflows.prediction import load as load
    from rexdet.tools.workflows.prediction import predict as predict
    from rexdet.tools.workflows.prediction import predict_video as predict_video
    from rexdet.tools.workflows.rates import find_lr as find_lr
    from rexdet.tools.workflows.rates import schedule as schedule
    from rexdet.tools.workflows.serving import serve as serve
    from rexdet.tools.workflows.training import train as train
    from rexdet.tools.workflows.training.results import Run as Run

__version__ = "0.3.0"

# Each name is imported when it is first used, so that `import rexdet` loads no library.
_HOMES = {
    "train": "tools.workflows.training",
    "Run": "tools.workflows.training.results",
    "evaluate": "tools.workflows.evaluation",
    "report": "tools.workflows.evaluation",
    "load": "tools.workflows.prediction",
    "predict": "tools.workflows.prediction",
    "predict_video": "tools.workflows.prediction",
    "serve": "tools.workflows.serving",
    "check": "tools.workflows.checking",
    "export": "tools.workflows.exporting",
    "convert": "tools.workflows.converting",
    "find_lr": "tools.workflows.rates",
    "schedule": "tools.workflows.rates",
    "launch": "tools.workflows.launching",
    "doctor": "tools.workflows.diagnosis",
    "label": "tools.workflows.label",
    "suggest": "tools.workflows.labelling.suggesting",
    "audit": "tools.workflows.labelling.auditing",
    "outline": "tools.workflows.labelling.outlining",
    "Instances": "core.structures.instances",
    "TrainedDetector": "core.predictor",
    "Tracker": "core.inference.tracking.tracker",
    "LineCounter": "core.inference.tracking.counting",
    "ZoneCounter": "core.inference.tracking.counting",
    "InputError": "core.errors",
    "RexdetError": "core.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rexdet' has no attribute {name!r}")
    return getattr(import_module(f"rexdet.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
