"""Which picture comes next after a start on earlier labels."""

import shutil
import threading
from contextlib import closing

from helpers import wait_until
from labelling_server import write_photos
from rexdet.tools.workflows.label import ordering
from rexdet.tools.workflows.label.annotations import Annotation
from rexdet.tools.workflows.label.store import open_store


def go_on(store, queue, most):
    """Finish the pictures that the queue leads to, and return the names of their originals."""
    names = []
    while len(names) < most:
        wait_until(lambda: any(map(queue.upcoming(None).get, ("next", "complete"))))
        if not (upcoming := queue.upcoming(None)["next"]):
            break
        store.save(entry := store.entries[upcoming[0]], Annotation(finished=True), "")
        names.append(entry.name.removeprefix("copy"))
    return names


def test_a_later_start_goes_on_at_once_and_to_no_copy(tmp_path, monkeypatch):
    originals = list(write_photos(photos := tmp_path / "photos", 12))
    for name in originals:
        shutil.copy(photos / name, photos / f"copy{name}")
    arguments = tmp_path / "out", photos, sorted(photos.iterdir())
    with open_store(*arguments) as store, closing(ordering.Queue(store)) as queue:
        seen = go_on(store, queue, 6)
        wait_until(lambda: queue.upcoming(None)["next"])

    may_read, read, shrunk = threading.Event(), set(), ordering.shrunk

    def waiting(path, side):
        may_read.wait()
        read.add(path.name)
        return shrunk(path, side)

    monkeypatch.setattr(ordering, "shrunk", waiting)
    monkeypatch.setattr(ordering, "_FIRST_EARLIER", 1)  # as if there were very many
    with open_store(*arguments) as store, closing(ordering.Queue(store)) as queue:
        at_once = queue.upcoming(None)["next"]
        may_read.set()
        assert at_once
        wait_until(lambda: read >= {entry.name for entry in store.finished()})
        seen += go_on(store, queue, 24)
    assert sorted(seen) == originals
