"""Keeps the libraries that rexdet uses from reporting to their makers."""

import os
import sys

from .environment import variable

SWITCHES = {
    "onnxruntime": "ORT_DISABLE_TELEMETRY",
    "huggingface_hub": "HF_HUB_DISABLE_TELEMETRY",
    "mlflow": "MLFLOW_DISABLE_TELEMETRY",
}


def turn_off_telemetry(library: str) -> None:
    """Turn off the telemetry of one of `SWITCHES`, also in child processes.

    Each reads its variable when it is imported, so one that the program has already imported is
    told in its own way. A user who sets a variable to 0 keeps that library's telemetry.
    """
    if variable(SWITCHES[library]).lower() in ("0", "false"):
        return
    os.environ[SWITCHES[library]] = "1"  # the one spelling that all three understand
    if library == "onnxruntime" and hasattr(sys.modules.get(library), "InferenceSession"):
        sys.modules[library].disable_telemetry_events()
    if library == "huggingface_hub" and (constants := sys.modules.get("huggingface_hub.constants")):
        vars(constants)["HF_HUB_DISABLE_TELEMETRY"] = True
    if library == "mlflow" and (telemetry := sys.modules.get("mlflow.telemetry")):
        telemetry.set_telemetry_client()  # which reads the variable again, and drops the client
