"""Plots, drawn with no screen and no global state."""

import io
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from ..core.errors import InputError
from ..core.files import write_output

_FORMATS = ("png", "svg", "pdf")


def plot_schedule(rates: Sequence[float], updates_per_epoch: int, name: str) -> Figure:
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(rates)
    axes.set(xlabel="update", ylabel="learning rate", xlim=(0, len(rates)), ylim=(0, None))
    axes.set_title(name, parse_math=False)
    axes.grid(alpha=0.3)
    in_epochs = (lambda n: n / updates_per_epoch, lambda n: n * updates_per_epoch)
    axes.secondary_xaxis("top", functions=in_epochs).set_xlabel("epoch")
    return figure


def save_plot(figure: Figure, path: Path) -> None:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in _FORMATS:
        raise InputError(f"{path} must end in one of .{', .'.join(_FORMATS)}")
    encoded = io.BytesIO()
    figure.savefig(encoded, format=kind, dpi=120)
    write_output(path, encoded.getvalue())
