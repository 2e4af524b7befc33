"""The callback with which race.py learns when a run made its first update and each evaluation."""

import json
import os
import time
from pathlib import Path
from typing import Any


class Moments:
    def __init__(self) -> None:
        self._moments: list[list[float]] = []

    def __call__(self, param: Any) -> None:
        if param.iter == 0:
            self._moments.append([time.time(), 0, 0])

    def eval_end(self, param: Any) -> None:
        figures = param.locals["scores"].figures
        self._moments.append([time.time(), figures["AP"], figures["AP50"]])
        Path(os.environ["MOMENTS"]).write_text(json.dumps(self._moments))
