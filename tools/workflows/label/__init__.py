"""`rexdet label`: a page in which one person labels pictures, while a model learns to help."""

import os
import threading
import webbrowser
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from ....config import load_config
from ....core.errors import InputError
from ....core.files import WriteError, absence
from ....core.names import printable
from ....core.owl.prompts import parse_classes
from ....utils.web.site import Site, new_token
from ..calling import PathLike, as_path, workflow
from ..ready import checkpoint_path, means_owl
from .api import Session, make_app
from .assistant import Assistant
from .ordering import Queue
from .outlining import Outliner
from .runs import Review, Training, Trials
from .sources import Sources, default_folder
from .store import MOST_BYTES, is_store, open_store, photos_of


@workflow
def label(
    photos: PathLike | None = None,
    *,
    classes: str | Sequence[str] | None = None,
    data: PathLike | None = None,
    checkpoint: PathLike | None = None,
    config: PathLike | None = None,
    out: PathLike | None = None,
    port: int | None = None,
    no_browser: bool = False,
) -> Path:
    """Serve the labelling page until Ctrl-C, and return the folder of labels, which `data=` takes.

    `data` is a data set to correct or extend; its files are only read. `checkpoint` makes the first
    proposals, which otherwise come from the names of `classes`. `config` is the recipe to train.
    """
    photos, data, out = (_absolute(path) for path in (photos, data, out))
    names, words = parse_classes(classes) if classes else ([], {})
    checkpoint = None if not checkpoint or means_owl(checkpoint) else checkpoint_path(checkpoint)
    if checkpoint and not os.path.exists(checkpoint):
        raise InputError(f"the checkpoint {checkpoint} {absence(checkpoint)}")
    recipe = None if config is None else os.fspath(config)
    if recipe:
        load_config(recipe)  # for its mistakes, now and not after hours of labelling
    if not (named := photos or data):
        raise InputError("label needs a folder of pictures, or a data set as --data")
    if data and not out and is_store(data):
        out = data
    folder = out or Path(os.path.abspath(default_folder(named)))
    if data == folder and is_store(folder):
        photos, data = photos or photos_of(folder), None
    sources = Sources.read(photos, data)
    sources.check_output(folder)
    with ExitStack() as stack:
        store = stack.enter_context(open_store(folder, sources.photos, sources.pictures))
        site = stack.enter_context(_site(port, store.notes.port))
        with suppress(WriteError):  # on a full disk the page still opens, and says so on a save
            store.remember(port=site.port)
        store.add_classes({name: words.get(name, "") for name in names})
        sources.import_into(store)
        training = stack.enter_context(closing(Training(store, recipe)))
        review = stack.enter_context(closing(Review(store, checkpoint, recipe)))
        queue = stack.enter_context(closing(Queue(store)))
        trials = Trials(store, recipe, training)
        assistant = stack.enter_context(closing(Assistant(store, checkpoint, trials)))
        outliner = stack.enter_context(closing(Outliner(store)))
        if data and checkpoint and store.notes.findings is None:
            review.start(by_folds=False)
        if not no_browser:  # in a thread, as some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=(site.page_url,), daemon=True).start()
        announcement = (
            f"Labelling {len(store.entries):,} pictures into {printable(folder)}. Ctrl-C ends it.\n"
            f"Open {site.page_url}"
        )
        app = make_app(Session(store, queue, assistant, training, review, outliner))
        site.run(app, announcement, most_bytes=MOST_BYTES)
    return folder


def _absolute(given: PathLike | None) -> Path | None:
    return None if given is None else Path(os.path.abspath(as_path(given)))


def _site(port: int | None, last_port: int) -> Site:
    """Listen on the given port, or else on the last one, where a page may wait with its changes."""
    if port is None:
        with suppress(InputError):
            return Site(port=last_port, token=new_token())
    return Site(port=port or 0, token=new_token())
