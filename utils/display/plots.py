"""Plots, drawn with no screen and no global state."""

import io
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from ...core.errors import InputError
from ...core.files import write_output
from ...core.outputs.kinds import signature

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


def plot_range_test(
    rates: Sequence[float], losses: Sequence[float], smoothed: Sequence[float], suggested: float
) -> Figure:
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(rates, losses, ".", color="C0", alpha=0.3, label="each update")
    axes.plot(rates, smoothed, color="C0", label="smoothed")
    axes.axvline(suggested, color="C1", label=f"suggested: {suggested:g}")
    axes.set(xlabel="learning rate", ylabel="loss", xscale="log", ylim=(0, 1.6 * smoothed[0]))
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def plot_format(path: Path) -> str:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in _FORMATS:
        raise InputError(f"{path} must end in one of .{', .'.join(_FORMATS)}")
    return kind


def save_plot(figure: Figure, path: Path, command: str) -> None:
    """Write the figure in the format that the name says, signed as the output of `command`."""
    encoded = io.BytesIO()
    metadata = {"Creator": signature(command)}
    figure.savefig(encoded, format=plot_format(path), dpi=120, metadata=metadata)
    write_output(path, encoded.getvalue())
