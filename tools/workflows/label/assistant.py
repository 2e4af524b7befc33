"""Decides what the models do next, in a thread, and holds their latest results for the page."""

import threading
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ....core.data import Record
from ....core.errors import RexdetError
from ....core.problems import DataError
from .annotations import Shape
from .children import Remote
from .models import Models, Standing
from .runs import Trials
from .store import Entry, Store

MOST_LEARNED = 200  # pictures that OWL-ViT is refitted to: the latest
_FIRST_LEARNED, _FIRST_STUDY = 40, 4.0  # the most pictures, and seconds, before any proposal
_MOST_UNSCORED = 5  # refits, after which the score comes before the next one
_PAUSE = 1.0  # seconds between looks at a trial


class Assistant:
    """Keeps proposals ready for the pictures that the page wants, from the best model so far.

    It takes one short step at a time, the most urgent first: proposals where there are none, a
    trial's start or end, the refit, better proposals for the pictures to come, and the score.
    """

    def __init__(self, store: Store, checkpoint: Path | None, trials: Trials) -> None:
        self._store, self._checkpoint, self._trials = store, checkpoint, trials
        self._models = Remote(Models)
        self._wanted: list[Entry] = []
        self._proposals: dict[str, tuple[int, list[Shape]]] = {}  # each with its edition
        self._edition = 0  # rises with each refit
        self._scored_edition = 0
        self._lesson: object = None  # what the last refit was given
        self._studied: dict[str, bool] = {}  # False for a picture that the models cannot read
        self._has_owl: bool | None = None  # None until it is first needed
        self._has_checkpoint = False
        self._model: str | None = None
        self._activity: str | None = "Starting"
        self._troubles: dict[str, str] = {}
        self._standing: Standing | None = None
        self._has_ended = False
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def want(self, entries: list[Entry]) -> None:
        """Name the open picture and those that come next."""
        self._wanted = entries
        self._wake.set()

    def proposals(self, entry: Entry) -> list[Shape] | None:
        """Return a picture's proposals, or None if there are none yet."""
        if not (ready := self._proposals.get(entry.id)):
            return None
        named = (s.model_copy(update={"label": self._store.todays_name(s.label)}) for s in ready[1])
        return [shape for shape in named if shape.label in self._store.notes.classes]

    def state(self) -> dict[str, Any]:
        can_propose = self._has_owl is not False or self._has_checkpoint
        return {
            "model": self._model,
            "activity": self._activity,
            "available": can_propose and not self._has_ended,
            "troubles": [*self._troubles.values(), *filter(None, [self._trials.trouble])],
            "ready": [entry.id for entry in self._wanted if entry.id in self._proposals],
            "standing": self._standing and asdict(self._standing),
            "trial": self._trials.state(),
        }

    def close(self) -> None:
        self._has_ended = True
        self._wake.set()
        self._models.kill()
        self._thread.join()
        self._models.close()
        self._trials.stop()

    def _work(self) -> None:
        try:
            if self._checkpoint:
                self._open_checkpoint(self._checkpoint)
            while not self._has_ended:
                self._wake.clear()
                if not self._step():
                    self._activity = None
                    self._wake.wait(_PAUSE)
        except (ChildProcessError, RexdetError) as error:
            self._troubles["process"] = f"Proposals have stopped until the next start: {error}"
        finally:
            self._has_ended, self._activity = True, None

    def _step(self) -> bool:
        """Do the most urgent piece of work. Return False if there is none."""
        prompts, finished = self._store.notes.classes, self._store.finished()
        if not prompts or all(
            e.status == "done" and not e.order for e in self._store.entries.values()
        ):
            return False  # nothing to look for, or a data set that is only being reviewed
        if self._has_owl is None and not self._has_checkpoint:
            return self._open_owl()
        if not self._edition and (self._has_owl or self._has_checkpoint):
            return self._catch_up(finished, prompts)
        if self._propose(older_than=1):
            return True
        if self._has_owl is None and finished:
            return self._open_owl()
        # Somebody who labels quickly always leaves a refit to do, so nothing may wait for the last.
        return (
            self._try_stronger(finished)
            or self._score(behind=_MOST_UNSCORED)
            or self._learn(finished[-MOST_LEARNED:], prompts)
            or self._propose(self._edition)
            or self._score(behind=1)
        )

    def _try_stronger(self, finished: list[Entry]) -> bool:
        """Start a trial if it is time, or let one that has ended compete."""
        if not (trial := self._trials.advance(finished)):
            return False
        run, pictures = trial
        name = f"{self._trials.recipe}, trained on {pictures}"
        if self._call("Opening the stronger model", "add_checkpoint", run, name, pictures):
            self._has_checkpoint, self._lesson, self._studied = True, None, {}
        return True

    def _score(self, behind: int) -> bool:
        """Score the proposing model, if the last score is that many refits old."""
        if not self._model or self._edition - self._scored_edition < behind:
            return False
        self._scored_edition = self._edition
        self._standing = self._call("Scoring", "standing")
        return True

    def _open_checkpoint(self, path: Path) -> None:
        classes = self._call("Opening the checkpoint", "add_checkpoint", path, path.name)
        if classes and not self._store.classes:
            self._store.add_classes(dict.fromkeys(classes, ""))
        if classes and (skeletons := self._call("Opening the checkpoint", "skeletons")):
            self._store.adopt_skeletons(classes, skeletons)
        known = {*self._store.classes, *self._store.notes.renamed}
        if classes and known.isdisjoint(classes):
            self._troubles["classes"] = f"{path.name} knows none of these classes."
        self._has_checkpoint = bool(classes)

    def _open_owl(self) -> bool:
        self._call("Opening OWL-ViT, which is downloaded once", "open_owl")
        self._has_owl, self._lesson, self._studied = "open_owl" not in self._troubles, None, {}
        return True

    def _propose(self, older_than: int) -> bool:
        """Make proposals for the first wanted picture that has none of this edition or a later."""
        for entry in self._wanted if self._model else []:
            if entry.status != "done" and self._proposals.get(entry.id, (0,))[0] < older_than:
                shapes = self._call("Proposing", "propose", entry.image)
                self._proposals[entry.id] = self._edition, shapes or []
                return True
        return False

    def _learn(self, finished: list[Entry], prompts: dict[str, str]) -> bool:
        lesson = [entry.stamp for entry in finished], prompts
        if lesson == self._lesson or not (self._has_owl or self._has_checkpoint):
            return False
        if not (new := [entry for entry in finished if entry.id not in self._studied]):
            return self._refit(finished, prompts)
        self._study(new[0], prompts, f"Learning from pictures, {len(new)} to go")
        return True

    def _catch_up(self, finished: list[Entry], prompts: dict[str, str]) -> bool:
        """Fit the first model on the latest pictures, whose features an earlier start has kept."""
        end, studied = time.monotonic() + _FIRST_STUDY, []
        for entry in finished[::-1][:_FIRST_LEARNED] if self._has_owl else []:
            if time.monotonic() < end:
                self._study(entry, prompts, "Learning from pictures")
                studied.append(entry)
        return self._refit(studied[::-1], prompts)

    def _study(self, entry: Entry, prompts: dict[str, str], activity: str) -> None:
        self._studied[entry.id] = False
        for record in self._records([entry], prompts):
            self._call(activity, "study", record)
            self._studied[entry.id] = "study" not in self._troubles

    def _refit(self, finished: list[Entry], prompts: dict[str, str]) -> bool:
        self._lesson = [entry.stamp for entry in finished], prompts
        readable = [entry for entry in finished if self._studied.get(entry.id)]
        records, renamed = self._records(readable, prompts), self._store.notes.renamed
        self._model = self._call("Refitting", "refit", records, prompts, renamed) or self._model
        self._edition += 1
        wanted = {entry.id for entry in self._wanted}
        self._proposals = {key: one for key, one in self._proposals.items() if key in wanted}
        return True

    def _records(self, entries: list[Entry], prompts: dict[str, str]) -> list[Record]:
        """Return the labels of those pictures whose files can still be read."""
        records = []
        for entry in entries:
            try:
                if entry.image.is_file():
                    records.append(self._store.record(entry, list(prompts)))
            except DataError:
                continue  # the page says so when that picture is opened
        return records

    def _call(self, activity: str, method: str, *arguments: object) -> Any:
        """Return what a method of `Models` does. If it fails, note why, and return None."""
        self._activity = activity
        try:
            result = self._models.call(method, *arguments)
        except RexdetError as error:
            self._troubles[method] = f"{activity.partition(',')[0]} failed: {error}"
            return None
        self._troubles.pop(method, None)
        return result
