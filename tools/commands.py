"""The commands: what each is for, and what it prints of its workflow's result."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..core.errors import RexdetError
from ..core.names import printable
from ..core.problems import Problem, Problems
from ..utils.display.tables import print_description, print_scores, print_table

Arguments = dict[str, Any]


@dataclass(frozen=True)
class Command:
    """A command. Its workflow is the function of the same name in `rexdet`."""

    summary: str
    show: Callable[[Any, Arguments], None] | None = None  # gets the result and the arguments
    defaults: Arguments = field(default_factory=dict)  # where they differ from the function's


def _show_findings(findings: dict[str, Any], arguments: Arguments) -> None:
    print_description(findings)
    if findings["sheet"]:
        print(f"Sample pictures with their boxes are in {printable(findings['sheet'])}")
    Problems(Problem(**one) for one in findings["problems"]).raise_errors()


def _show_rates(rates: list[float], arguments: Arguments) -> None:
    shown = sorted({(len(rates) - 1) * tenth // 10 for tenth in range(11)})
    print_table(["update", "rate"], ((n, f"{rates[n]:.3g}") for n in shown))
    print(f"The curve is in {printable(arguments['plot'])}")


def _show_suggested_rate(found: dict[str, Any], arguments: Arguments) -> None:
    print(f"The loss against the rate is in {printable(arguments['plot'])}")
    print(f"Suggested: --set optimizer.lr={found['suggested_lr']:g}")


def _show_diagnosis(findings: list[tuple[str, str, str]], arguments: Arguments) -> None:
    for state, subject, text in findings:
        print(f"{state:7}{subject}: {text}")
    if broken := [subject for state, subject, _ in findings if state == "broken"]:
        raise RexdetError(f"rexdet cannot work until this is mended: {', '.join(broken)}")


def _end_with(status: int, arguments: Arguments) -> None:
    if status:
        sys.exit(status)


COMMANDS = {
    "train": Command("Train a detector."),
    "predict": Command(
        "Detect objects in pictures, videos and live streams.", defaults={"return_rows": False}
    ),
    "evaluate": Command(
        "Score a detector on pictures that it has not seen: AP, precision and recall.",
        lambda scores, arguments: print_scores(scores),
    ),
    "export": Command("Write an ONNX file that takes a picture and gives boxes."),
    "serve": Command("Put a detector behind HTTP, with a page to try it on."),
    "check": Command("Show what a data set holds, and what is wrong with it.", _show_findings),
    "convert": Command("Write a data set in another layout, or bring in old weights and data."),
    "label": Command("Label photos in a page that learns to propose the boxes, and train there."),
    "suggest": Command("Choose varied pictures or frames to label next, with no duplicates."),
    "audit": Command(
        "List the labels that are probably wrong, the likeliest first.",
        defaults={"out": "audit.html"},
    ),
    "outline": Command("Give a model-labelled mask to each object that has only a box."),
    "report": Command("Write one HTML page for a run, or for several side by side."),
    "schedule": Command(
        "Plot the learning rate that a run would follow, without training.",
        _show_rates,
        {"plot": "schedule.png"},
    ),
    "find_lr": Command(
        "Train briefly at a rising learning rate, and suggest one. It changes no run.",
        _show_suggested_rate,
        {"plot": "find_lr.png"},
    ),
    "launch": Command("Train in several processes, on one machine or more.", _end_with),
    "doctor": Command(
        "Say what is installed and usable, and how to mend what is not.", _show_diagnosis
    ),
}
