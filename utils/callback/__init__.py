"""The built-in callbacks, a file for each kind. docs/callbacks.md says how to write one."""

from .loggers import JsonlLogger, TensorBoardLogger
from .mlflow_logger import MLflowLogger
from .rates import LRMonitor
from .speed import Speedometer
from .stopping import EarlyStopping

__all__ = [
    "EarlyStopping",
    "JsonlLogger",
    "LRMonitor",
    "MLflowLogger",
    "Speedometer",
    "TensorBoardLogger",
]
