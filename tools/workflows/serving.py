"""`rexdet serve`: a detector behind HTTP."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from typing_extensions import Unpack

from ...core.inference.options import MinScore, Options
from ...core.limits import MB, PICTURE_BYTES, PICTURE_PIXELS
from ...core.media.images import PAD_VALUE
from ...core.runtime.environment import variable
from ...utils.serving.app import DetectorServer
from ...utils.serving.schema import Limits
from ...utils.web.site import LOOPBACK, Site
from .calling import PathLike, as_path, check_range, workflow
from .prediction import load

_TOKEN = "REXDET_TOKEN"


@workflow
def serve(
    checkpoint: PathLike,
    *,
    host: str = LOOPBACK,
    port: int = 8000,
    min_score: MinScore | None = None,
    queue: int = 32,
    max_megabytes: int = 32,
    max_megapixels: int = 64,
    **options: Unpack[Options],
) -> None:
    """Answer HTTP requests with the objects in their pictures, until Ctrl-C or SIGTERM.

    Callers need a token if the variable REXDET_TOKEN is set, or if `host` is not loopback.
    """
    check_range("--queue", queue, 1, 10_000)
    check_range("--max-megabytes", max_megabytes, 1, PICTURE_BYTES // MB)
    check_range("--max-megapixels", max_megapixels, 1, PICTURE_PIXELS // 10**6)
    limits = Limits(max_megabytes * MB, max_megapixels * 10**6, queue)
    predictor = load(checkpoint, min_score=min_score, **options)
    predictor(np.full((64, 64, 3), PAD_VALUE, np.uint8))  # a broken one fails before it listens
    name = as_path(checkpoint).absolute().name
    with Site(host, port, variable(_TOKEN) or None) as site, _short_collections():
        DetectorServer(predictor, name, limits).run(site, _announcement(site, name))


@contextmanager
def _short_collections() -> Iterator[None]:
    """Keep what has been loaded out of garbage collections, which stop the event loop too."""
    gc.collect()
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _announcement(site: Site, name: str) -> str:
    """Say where the server is. A token of the user's own is kept out of the log."""
    where = f"Serving {name} at {site.url} until Ctrl-C"
    if not site.token:
        return where
    if variable(_TOKEN):
        return f"{where}\nCallers need the token that is in {_TOKEN}."
    return (
        f"{where}\nCallers need this header, or set {_TOKEN} to choose the token:\n"
        f"Authorization: Bearer {site.token}\nThe page is at {site.page_url}"
    )
