"""What a run folder's logs and settings tell."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.evaluation import Scores
from ...core.storage.checkpoint import LAST
from ...core.structures.kinds import KINDS, leading_ap
from ..run_folder import METRICS, SETTINGS, Row, flatten, read_rows, read_speeds
from .charts import Chart, Series, chart

_APS = ("AP", "AP50", "AP75")
_ABSENT = "\N{EN DASH}"
_MEND = "its `train` command with --resume writes that anew"


@dataclass
class History:
    name: str
    settings: dict[str, Any]  # by dotted key
    updates: list[Row]
    evaluations: list[Row]
    speeds: list[Row]
    shown_iter: int | None = None  # the last update in the weights that the page tells of

    @property
    def best(self) -> Row:
        """The evaluation of the page's weights: the log's best, unless those weights are lost."""
        rows = [row for row in self.evaluations if self.shown_iter in (None, row["iter"])]
        return max(rows, key=lambda row: row[leading_ap(row)] or 0, default={})

    def epochs(self, rows: Sequence[Row]) -> np.ndarray:
        """Return how many epochs had been done at each row's update, with fractions."""
        if not self.updates:
            return np.array([row.get("epoch", 0) + 1 for row in rows], float)
        iters, epochs = (np.array([row[key] for row in self.updates]) for key in ("iter", "epoch"))
        _, firsts, which = np.unique(epochs, return_index=True, return_inverse=True)
        done = iters - iters[firsts][which] + 1  # within its epoch
        return np.interp([row["iter"] for row in rows], iters, epochs + done / max(done.max(), 1))


def read_history(folder: Path, name: str) -> History:
    """Read a run folder's settings and logs, or raise an `InputError` that says what is lost."""
    try:
        settings = dict(flatten(json.loads((folder / SETTINGS).read_bytes())))
        rows = list(read_rows(folder / METRICS))
    except (FileNotFoundError, NotADirectoryError) as error:
        missing = Path(error.filename).name
        if (folder / LAST).exists():
            raise InputError(f"the run {folder} has lost its {missing}; {_MEND}") from None
        raise InputError(f"{folder} is no run folder: it has no {missing}") from None
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    except (ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{folder / SETTINGS} is damaged ({error}); {_MEND}") from None
    return History(
        name,
        settings,
        [row for row in rows if "loss" in row],
        [row for row in rows if "loss" not in row and row.get("AP") is not None],
        read_speeds(folder),
    )


def curves(runs: Sequence[History], with_scores: bool) -> list[Chart]:
    """Return the charts: for one run with a line for each value, for several one for each run."""

    def of(title: str, rows: str, keys: Mapping[str, str], shares: bool = False) -> Chart | None:
        series = [
            Series(
                run.name if len(runs) > 1 else name,
                run.epochs(getattr(run, rows)),
                [row.get(key) for row in getattr(run, rows)],
            )
            for run in runs
            for key, name in list(keys.items())[: 1 if len(runs) > 1 else None]
        ]
        return chart(title, "epoch", series, shares)

    first = runs[0].updates[0] if runs[0].updates else {}
    parts = {key: key.removeprefix("loss_") for key in first if key.startswith("loss_")}
    scores = [
        of("Validation AP", "evaluations", {key: key for key in _APS}, True),
        *(
            of(
                f"Validation {kind.word} AP",
                "evaluations",
                {f"{kind.key}_{k}": k for k in _APS},
                True,
            )
            for kind in KINDS
        ),
    ]
    charts = [
        *(scores if with_scores else []),
        of("Loss", "updates", {"loss": "total", **parts}),
        of("Learning rate", "updates", {"lr": "rate"}),
        of("Speed, in pictures a second", "speeds", {"speed": "speed"}),
    ]
    return [one for one in charts if one]


def settings_table(runs: Sequence[History]) -> list[list[str]]:
    """Return all of one run's settings, or those in which several runs differ."""
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    rows = [[key, *(str(run.settings.get(key, _ABSENT)) for run in runs)] for key in keys]
    return [row for row in rows if len(runs) == 1 or (len(set(row[1:])) > 1 and row[0] != "out")]


def as_row(scores: Scores) -> Row:
    """Return scores as an evaluation's row has them, with the interval of the headline figure."""
    pictures = len(scores.review.pictures) if scores.review else 0
    return scores.scalars() | {"interval": scores.leading.interval, "pictures": pictures}


def class_table(figures: Sequence[Row]) -> list[tuple[str, list[float | None]]]:
    """Return each class's AP in each run's row."""
    keys = dict.fromkeys(key for row in figures for key in row if key.startswith("AP/"))
    return [(key.removeprefix("AP/"), [row.get(key) for row in figures]) for key in keys]
