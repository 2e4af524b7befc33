"""Which pictures to label next: varied ones, and never a duplicate. It needs no model."""

import random
import threading
from contextlib import suppress
from typing import Any

from ....core.files import WriteError
from ....core.labelling.choosing import PictureSummary, choose, summarise
from ....core.problems import DataError
from .pictures import shrunk
from .store import Entry, Store

_AHEAD = 4  # pictures that are chosen before they are needed
_FIRST_CANDIDATES, _MOST_CANDIDATES = 16, 256  # to choose among; the first choice must be quick
_FIRST_EARLIER = 100  # labelled pictures, the latest, that a choice waits for if none is left
_SIDE = 256  # of the pixels that a summary is made from


class Queue:
    """Chooses in a thread, among a random sample of the pictures that is refilled as it is used.

    The store remembers the last choices, so the next start has pictures to go on with while it
    looks at all the labelled ones again.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        todo = (entry for entry in store.entries.values() if entry.status == "todo")
        self._unseen = [entry for entry in todo if entry.id not in store.notes.chosen]
        random.Random(0).shuffle(self._unseen)
        earlier = (entry for entry in store.entries.values() if entry.status != "todo")
        self._earlier = sorted(earlier, key=lambda entry: entry.order)  # yet to be summarised
        self._summaries: dict[str, PictureSummary | None] = {}  # None if it cannot be read
        self._candidates: list[Entry] = []
        self._chosen = [store.entries[one] for one in store.notes.chosen if one in store.entries]
        self._opened: dict[str, Entry] = {}  # the latest last
        self._duplicates: set[str] = set()
        self._is_idle = self._has_ended = False
        self._lock, self._wake = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def upcoming(self, opened: Entry | None) -> dict[str, Any]:
        """Note the open picture, and tell the next ones. Those that were skipped come last."""
        with self._lock:
            if opened:
                self._opened.pop(opened.id, None)
                self._opened[opened.id] = opened
            is_complete = self._is_idle and not self._unseen and not self._candidates
            begun = (e for e in self._store.entries.values() if e.status == "begun")
            later = [*(e for e in begun if e.id not in self._opened), *self._opened.values()]
            waiting = self._waiting() + (later if is_complete else [])
        self._wake.set()
        todo = [e.id for e in waiting if e.status in ("todo", "begun") and e is not opened]
        duplicates = sum(
            self._store.entries[one].status == "todo" for one in list(self._duplicates)
        )
        return {"next": todo[: 2 * _AHEAD], "complete": is_complete, "duplicates": duplicates}

    def close(self) -> None:
        self._has_ended = True
        self._wake.set()
        self._thread.join()

    def _waiting(self) -> list[Entry]:
        return [entry for entry in self._chosen if self._is_new(entry)]

    def _is_new(self, entry: Entry) -> bool:
        return entry.status == "todo" and entry.id not in self._opened

    def _work(self) -> None:
        while not self._has_ended:
            self._wake.clear()
            self._is_idle = not self._step()
            if self._is_idle:
                self._wake.wait()

    def _step(self) -> bool:
        """Summarise some pictures, or choose some. Return False if there is nothing to do."""
        self._candidates = [entry for entry in self._candidates if self._is_new(entry)]
        if not self._unseen and not self._candidates:
            return False
        is_short = len(self._waiting()) < _AHEAD
        if self._earlier and (self._waiting() or len(self._summaries) < _FIRST_EARLIER):
            self._summary(self._earlier.pop())
        elif is_short and (len(self._candidates) >= _FIRST_CANDIDATES or not self._unseen):
            self._choose()
        elif self._unseen and len(self._candidates) < _MOST_CANDIDATES:
            if self._summary(self._unseen[-1]):
                self._candidates.append(self._unseen[-1])
            self._unseen.pop()
        else:
            return False
        return True

    def _choose(self) -> None:
        taken = {entry for entry in self._store.entries.values() if not self._is_new(entry)}
        taken = (taken | set(self._chosen)) - set(self._earlier)
        in_order = sorted(taken, key=lambda entry: entry.id)
        known = [one for entry in in_order if (one := self._summary(entry))]
        pool = [one for entry in self._candidates if (one := self._summary(entry))]
        picks = [self._candidates[index] for index, _ in choose(pool, known, _AHEAD)]
        rest = [entry for entry in self._candidates if entry not in picks]
        with self._lock:
            self._chosen += picks
            if len(picks) < _AHEAD:
                self._duplicates.update(entry.id for entry in rest)
            self._candidates = rest if len(picks) == _AHEAD else []
        with suppress(WriteError):  # on a full disk the next start chooses anew
            self._store.remember(chosen=[entry.id for entry in self._chosen[-2 * _AHEAD :]])

    def _summary(self, entry: Entry) -> PictureSummary | None:
        if entry.id not in self._summaries:
            try:
                self._summaries[entry.id] = summarise(shrunk(entry.image, _SIDE))
            except DataError:
                self._summaries[entry.id] = None
        return self._summaries[entry.id]
