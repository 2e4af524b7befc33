"""Line charts, laid out for the page's SVG.

Matplotlib would add two seconds to every run, and its text neither reflows nor can be selected.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

WIDTH, HEIGHT = 400, 230
LEFT, RIGHT, TOP, BOTTOM = 48, 388, 10, 190  # of the area with the lines
_MOST_POINTS = 300
_MARKED = 30  # a line with no more points than this shows each one


@dataclass(frozen=True)
class Series:
    name: str
    x: Sequence[float] | np.ndarray
    y: Sequence[float | None] | np.ndarray
    colour: int | None = None  # None: its position among the others


@dataclass(frozen=True)
class Line:
    name: str
    colour: int
    points: str
    marks: list[tuple[float, float, str]]  # x, y and what to say of it


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def chart(title: str, x_label: str, series: Sequence[Series], shares: bool = False) -> Chart | None:
    """Lay out a chart, or return None if it is empty. With `shares`, y runs from 0 to 1."""
    tables = [(number, one, xy) for number, one in enumerate(series) if len(xy := _thinned(one))]
    if not tables:
        return None
    every = np.concatenate([xy for _, _, xy in tables])
    x_ticks = _ticks(0, every[:, 0].max())
    y_ticks = _ticks(0, 1) if shares else _ticks(min(0, every[:, 1].min()), every[:, 1].max())

    def across(x: np.ndarray) -> list[float]:
        return np.interp(x, x_ticks[[0, -1]], (LEFT, RIGHT)).round(1).tolist()

    def down(y: np.ndarray) -> list[float]:
        return np.interp(y, y_ticks[[0, -1]], (BOTTOM, TOP)).round(1).tolist()

    lines = []
    for number, one, xy in tables:
        points = list(zip(across(xy[:, 0]), down(xy[:, 1]), strict=True))
        told = (f"{one.name}: {y:.3g} at {x_label} {x:.4g}" for x, y in xy)
        marks = (
            [(*point, text) for point, text in zip(points, told, strict=True)]
            if len(xy) <= _MARKED
            else []
        )
        colour = number if one.colour is None else one.colour
        lines.append(Line(one.name, colour, " ".join(f"{x},{y}" for x, y in points), marks))
    return Chart(
        title,
        x_label,
        lines,
        list(zip(across(x_ticks), map(_label, x_ticks), strict=True)),
        list(zip(down(y_ticks), map(_label, y_ticks), strict=True)),
    )


def _thinned(series: Series) -> np.ndarray:
    """Return the finite points (N, 2), or if they are many, the means of stretches of them."""
    xy = np.array([series.x, series.y], float).T
    xy = xy[np.isfinite(xy).all(1)]
    if len(xy) <= _MOST_POINTS:
        return xy
    return np.array([stretch.mean(0) for stretch in np.array_split(xy, _MOST_POINTS)])


def _ticks(low: float, high: float) -> np.ndarray:
    """Return round numbers that enclose the range."""
    span = (high - low) or 1.0
    power = 10.0 ** math.floor(math.log10(span / 5))
    step = next(power * n for n in (1, 2, 5, 10) if power * n * 5.5 >= span)
    return np.arange(math.floor(low / step), math.ceil((low + span) / step - 1e-9) + 1) * step


def _label(value: float) -> str:
    return f"{value / 1000:g}k" if 10**4 <= value < 10**7 else f"{value:.4g}"
