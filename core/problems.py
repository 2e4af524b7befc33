"""What was wrong with a data set, or was decided for the user while reading it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from .errors import InputError

Severity = Literal["note", "warning", "error"]


@dataclass(frozen=True)
class Problem:
    """One finding: an `error` refuses the data, a `warning` is a fault, a `note` a choice."""

    severity: Severity
    kind: str  # a stable name for scripts, such as "empty-box"
    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''}: {self.message}"


class DataError(InputError):
    """A fault at one place in a data set's files."""

    def __init__(self, file: object, message: str, line: int | None = None) -> None:
        self.problem = Problem("error", "unreadable", str(file), line, message)
        super().__init__(str(self.problem))


class Problems(list[Problem]):
    def note(self, kind: str, file: object, message: str) -> None:
        self.append(Problem("note", kind, str(file), None, message))

    def warn(self, kind: str, file: object, message: str, line: int | None = None) -> None:
        self.append(Problem("warning", kind, str(file), line, message))

    def error(self, kind: str, file: object, message: str, line: int | None = None) -> None:
        self.append(Problem("error", kind, str(file), line, message))

    def errors(self) -> list[Problem]:
        return [problem for problem in self if problem.severity == "error"]

    def raise_errors(self) -> None:
        if errors := self.errors():
            raise InputError("\n".join(summarise(errors)))


def summarise(problems: Iterable[Problem], examples: int = 3) -> list[str]:
    """Return a line for the first few problems of each kind, with a count of the rest."""
    by_kind = defaultdict(list)
    for problem in problems:
        by_kind[problem.kind].append(problem)
    lines = []
    for kind, alike in by_kind.items():
        lines += [str(problem) for problem in alike[:examples]]
        if len(alike) > examples:
            lines[-1] += f" (and {len(alike) - examples} more {kind}; `rexdet check` lists them)"
    return lines
