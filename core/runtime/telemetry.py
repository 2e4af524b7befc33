"""Keeps the libraries that rexdet uses from reporting to their makers."""

import os
import sys

from .environment import set_default

_OFF = "1"


def turn_off_telemetry() -> None:
    """Turn off the telemetry of onnxruntime, the Hub's client and MLflow, also in child processes.

    Each reads its variable when it is imported, so one that the program has already imported is
    told in its own way. A user who sets a variable to 0 keeps that library's telemetry.
    """
    if _turn_off("ORT_DISABLE_TELEMETRY") and (onnxruntime := sys.modules.get("onnxruntime")):
        onnxruntime.disable_telemetry_events()
    if _turn_off("HF_HUB_DISABLE_TELEMETRY") and (
        constants := sys.modules.get("huggingface_hub.constants")
    ):
        vars(constants)["HF_HUB_DISABLE_TELEMETRY"] = True
    if _turn_off("MLFLOW_DISABLE_TELEMETRY") and (mlflow := sys.modules.get("mlflow.telemetry")):
        mlflow.set_telemetry_client()  # which reads the variable again, and drops the client


def _turn_off(name: str) -> bool:
    """Set the variable, and return whether it now turns telemetry off."""
    set_default(name, _OFF)
    if os.environ[name].lower() in ("0", "false"):
        return False
    os.environ[name] = _OFF  # the one spelling that all three libraries understand
    return True
