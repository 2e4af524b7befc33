"""Tables for the terminal."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from ...core.names import printable
from ...core.problems import Problem
from ...core.structures.kinds import kinds_in, remarks

_FIGURE = re.compile(r"A[PR](?!_interval).*")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. Cells are shown as they are, and never read as rich's markup."""
    columns = (
        Column(Text(name), justify="right" if number else "left", overflow="fold")
        for number, name in enumerate(header)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    Console().print(table)


def print_scores(scores: dict[str, Any]) -> None:
    """Print what `evaluate` returns."""
    kinds = kinds_in(scores)
    parts = [scores, *(scores[kind.key] for kind in kinds)]
    names = dict.fromkeys(name for part in parts for name in part if _FIGURE.fullmatch(name))
    print_table(
        ["figure", "boxes" if kinds else "value", *(kind.plural for kind in kinds)],
        ([name, *(part.get(name, "") for part in parts)] for name in names),
    )
    columns = [part[key] for part in parts for key in ("per_class", "per_class_AP50")]
    print_table(
        ["class", "AP", "AP50", *(f"{kind.word} {ap}" for kind in kinds for ap in ("AP", "AP50"))],
        ([name, *(column[name] for column in columns)] for name in scores["per_class"]),
    )
    print(*summarise_scores(scores), sep="\n")


def summarise_scores(scores: dict[str, Any]) -> list[str]:
    """Return sentences on AP with its interval, and on precision and recall."""

    def tell(name: str, kind: dict[str, Any]) -> str:
        low, high = kind["AP_interval"]
        return f"{name} is {kind['AP']:.3f} (95% interval: {low:.3f} to {high:.3f})"

    aps = [tell(f"{kind.word} AP", scores[kind.key]) for kind in kinds_in(scores)]
    aps.append(tell("box AP" if aps else "AP", scores))
    precision, recall = (_cell(scores[key]) for key in ("precision", "recall"))
    return [
        f"On {scores['pictures']} pictures, {' and '.join(aps)}.",
        f"At the threshold {scores['min_score']:g}, precision is {precision} and recall {recall}.",
        *remarks(scores),
    ]


def print_description(description: dict[str, Any]) -> None:
    """Print what `inspection.describe` says of a data set."""
    splits, sizes = description["splits"], description["box_sizes"]
    print(f"{description['format']}, {len(description['classes'])} classes")
    counts = [key for key in splits["train"] if key != "per_class"]
    print_table(
        ["", *splits],
        ([key.replace("_", " "), *(split[key] for split in splits.values())] for key in counts),
    )
    print_table(
        ["class", *(f"{name} {what}" for name in splits for what in ("images", "boxes"))],
        (
            [name, *(n for split in splits.values() for n in split["per_class"][name].values())]
            for name in description["classes"]
        ),
    )
    ranges = [f"under {edge}" for edge in list(sizes["shorter_side_from"])[1:]] + ["larger"]
    tile = f" and tile={sizes['tile']}" if sizes["tile"] else ""
    print_table(
        [f"shorter side in px, at image_size={sizes['image_size']}{tile}", "boxes"],
        zip(ranges, sizes["shorter_side_from"].values(), strict=True),
    )
    if description.get("rotated"):
        print("The boxes are often turned, so they are learnt as rotated boxes.")
    if keypoints := description.get("keypoints"):
        print_table(
            ["class", "keypoint", "labelled", "of which hidden", "in a mirror"],
            (
                [name, point, one["labelled"], one["hidden"], one["mirrored"] or "unknown"]
                for name, points in keypoints.items()
                for point, one in points.items()
            ),
        )
    for problem in description["problems"]:
        print(f"{problem['severity']}:", printable(Problem(**problem), keep="\n"))
    if not description["problems"]:
        print("No problems were found.")


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if value >= 0 else "n/a"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(value))
