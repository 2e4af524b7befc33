"""Outlines for the page: SAM turns a box, and clicks on its object, into polygons.

Pictures are encoded in a process of their own, which starts when a person first asks for an
outline. A mask takes only a moment, so it is made in the server and never waits for an encoding.
"""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from ....core.errors import InputError, RexdetError
from ....core.media.images import read_header, read_image
from ....core.sam import Click, Crop, Decoder, Encoding, Sam, crop_for, plan_crops
from ....core.structures.outlines import Patch, traced
from .children import Remote
from .pictures import version
from .store import Entry, Store

KEPT = 12  # encodings, of 16 MB each
_PICTURES_AHEAD, _CROPS_AHEAD = 3, 3  # the open picture and the next ones; crops of each
_SPECK = 0.005  # of a mask's area
_LOADING = "Loading SAM. The first time, that downloads 156 MB"


class _View(NamedTuple):
    """What is encoded: a crop of one version of a picture."""

    image: Path
    version: str
    crop: Crop


class Encoder:
    """The end in the other process."""

    @cached_property
    def _sam(self) -> Sam:
        return Sam()

    def open(self) -> tuple[int, bytes]:
        """Return the canvas's side and the decoder's model."""
        return self._sam.canvas_side, self._sam.decoder_model()

    def encode(self, image: Path, crop: Crop) -> Encoding:
        return self._sam.encode(read_image(image), crop)


class Outliner:
    """Answers the page's requests for outlines, and encodes ahead in a thread."""

    def __init__(self, store: Store) -> None:
        self._store, self._changed = store, threading.Condition()
        self._is_used = self._is_closed = False
        self._remote: Remote | None = None
        self._decoder: Decoder | None = None
        self._canvas_side = 0
        self._encodings: dict[_View, Encoding] = {}  # the least recently used first
        self._failures: dict[_View | None, str] = {}  # not yet told; None stands for the weights
        self._wanted: list[Entry] = []
        self._ahead: list[_View] | None = None  # None until it is planned for the wanted pictures
        self._awaited: _View | None = None
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def start(self) -> None:
        """Load SAM and encode ahead from now on. Whoever draws only boxes pays for neither."""
        with self._changed:
            self._is_used = True
            self._changed.notify()

    def want(self, entries: Sequence[Entry]) -> None:
        """Take note of the open picture and the next ones."""
        wanted = list(entries[:_PICTURES_AHEAD])
        with self._changed:
            if [one.id for one in wanted] != [one.id for one in self._wanted]:
                self._wanted, self._ahead = wanted, None
                self._changed.notify()

    def outline(
        self, entry: Entry, corners: Sequence[float], clicks: Sequence[Click]
    ) -> dict[str, Any]:
        """Return the `state` done with an `outline` and its `box`, or else waiting or failed."""
        header, picture = read_header(entry.image), (entry.image, version(entry.image))
        size = header.width, header.height
        clicks = [Click(np.clip(x, 0, size[0]), np.clip(y, 0, size[1]), on) for x, y, on in clicks]
        box = _grown(corners, clicks, size)
        with self._changed:
            view = None
            if decoder := self._decoder:
                at_hand = [one.crop for one in reversed(self._encodings) if one[:2] == picture]
                view = _View(*picture, crop_for(box, size, self._canvas_side, at_hand))
            if view in self._failures:
                return {"state": "failed", "note": self._failures.pop(view)}
            if not (decoder and view and view in self._encodings):
                self._awaited = view
                self.start()
                return {"state": "waiting", "note": "Looking at the picture" if view else _LOADING}
            encoding = self._encodings[view] = self._encodings.pop(view)
        tolerance = max(1, max(view.crop[2:]) / self._canvas_side)  # a pixel, as SAM sees it
        polygons = traced(without_specks(decoder.mask(encoding, box, clicks), clicks), tolerance)
        return {"state": "done", "outline": polygons, "box": box.tolist()}

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()
            if self._remote:
                self._remote.kill()
        self._thread.join()
        if self._remote:
            self._remote.close()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._is_closed or self._has_work())
                if self._is_closed:
                    return
                view, wanted = self._next_view(), self._wanted
            try:
                if not self._decoder:
                    self._open()
                elif view:
                    self._keep(view, self._call("encode", view.image, view.crop))
                else:
                    ahead = [one for entry in wanted for one in self._views_of(entry)]
                    with self._changed:
                        self._ahead = ahead if wanted is self._wanted else None
            except Exception as error:  # or the page would wait for ever
                self._give_up(view, error)

    def _has_work(self) -> bool:
        is_unready = not self._decoder or self._ahead is None
        return self._is_used and (is_unready or bool(self._next_view()))

    def _next_view(self) -> _View | None:
        views = filter(None, [self._awaited, *(self._ahead or ())])
        return next((one for one in views if one not in self._encodings | self._failures), None)

    def _open(self) -> None:
        self._canvas_side, model = self._call("open")
        # With one thread, a click does not wait for a core that an encoding has.
        self._decoder = Decoder(model, threads=1)
        self._failures.pop(None, None)

    def _call(self, method: str, *arguments: object) -> Any:
        with self._changed:
            if self._is_closed:
                raise ChildProcessError("the page is closed")
            remote = self._remote = self._remote or Remote(Encoder)
        return remote.call(method, *arguments)

    def _views_of(self, entry: Entry) -> list[_View]:
        """Return the whole picture, and the crops that most of its boxes without outlines need."""
        with suppress(RexdetError, OSError):  # the page tells of that when it opens the picture
            header = read_header(entry.image)
            size, shapes = (header.width, header.height), self._store.read(entry, header)[0].shapes
            boxes = np.reshape([one.box for one in shapes if not one.outline], (-1, 4))
            plan = plan_crops(boxes, size, self._canvas_side)
            crops = dict.fromkeys([Crop(0, 0, *size), *sorted(plan, key=lambda c: -len(plan[c]))])
            return [_View(entry.image, version(entry.image), c) for c in crops][:_CROPS_AHEAD]
        return []

    def _keep(self, view: _View, encoding: Encoding) -> None:
        with self._changed:
            self._encodings[view] = encoding
            if len(self._encodings) > KEPT:
                needed = {self._awaited, *(self._ahead or ())}
                del self._encodings[next(one for one in self._encodings if one not in needed)]

    def _give_up(self, view: _View | None, error: Exception) -> None:
        """Keep the cause for whoever asks. Only a request after that tries again."""
        with self._changed:
            self._failures[view] = str(error)
            self._ahead = self._ahead and [one for one in self._ahead if one != view]
            if view == self._awaited:
                self._awaited = None
            if not self._decoder:
                self._is_used = False
            elif not view:
                self._ahead = []
            if self._remote and isinstance(error, ChildProcessError):
                self._remote.close()
                self._remote = None


def without_specks(mask: Patch, clicks: Sequence[Click]) -> Patch:
    """Drop tiny pieces and fill tiny holes, which nobody could edit, unless they are clicked."""
    pixels, least = mask.pixels.astype(bool), _SPECK * np.count_nonzero(mask.pixels)
    if not least:
        return mask
    places = np.reshape([click[:2] for click in clicks], (-1, 2)) - (mask.x, mask.y)
    xs, ys = places[((places >= 0) & (places < pixels.shape[::-1])).all(1)].astype(int).T
    for kind in (True, False):
        _, parts, statistics, _ = cv2.connectedComponentsWithStats((pixels == kind).view(np.uint8))
        is_speck = statistics[:, cv2.CC_STAT_AREA] < least
        is_speck[[0, *parts[ys, xs]]] = False
        pixels ^= is_speck[parts]
    return Patch(mask.x, mask.y, pixels)


def _grown(corners: Sequence[float], clicks: Sequence[Click], size: Sequence[int]) -> np.ndarray:
    """Return the box within the picture, and around the clicks that add to its object."""
    points = np.reshape(corners, (2, 2)).clip(0, size)
    if (points[1] <= points[0]).any():
        raise InputError("that box has no area in the picture")
    points = np.vstack([points, *(click[:2] for click in clicks if click.adds)])
    return np.concatenate([points.min(0), points.max(0)])
