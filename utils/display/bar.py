"""A progress bar on a terminal or in a notebook. Elsewhere it shows nothing."""

import html
import sys
import time
from typing import IO, Any, cast

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from .console import is_quiet
from .streams import Tolerant

_PAUSE = 0.5  # seconds from one drawing to the next


class Bar:
    def __init__(self) -> None:
        self._in_notebook = Console().is_jupyter and not is_quiet()
        self._cell: Any = None  # the notebook's output, which is redrawn in place
        self._drawn_at = -_PAUSE
        self._terminal = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[after]}"),
            console=Console(file=cast(IO[str], Tolerant(sys.stdout))),
            refresh_per_second=1 / _PAUSE,
            transient=True,
            disable=self._in_notebook or is_quiet() or not sys.stdout.isatty(),
        )
        self._task = self._terminal.add_task("", after="")

    def show(self, before: str, done: int, total: int, after: str = "") -> None:
        self._terminal.update(
            self._task, description=before, completed=done, total=total, after=after
        )
        if not self._terminal.disable:
            self._terminal.start()
        elif self._in_notebook and (done == total or time.monotonic() > self._drawn_at + _PAUSE):
            bar = f'<progress value="{done}" max="{total}"></progress> {done}/{total}'
            self._draw(f"{html.escape(before)} {bar} {html.escape(after)}")

    def close(self) -> None:
        if not self._terminal.disable:
            self._terminal.stop()

    def _draw(self, markup: str) -> None:
        """Draw the bar in a notebook. rich's own would need ipywidgets, which many lack."""
        from IPython.display import HTML, display

        if self._cell is None:
            self._cell = display(HTML(markup), display_id=True)
        else:
            self._cell.update(HTML(markup))
        self._drawn_at = time.monotonic()
