"""The server's routes. The event loop only moves bytes, so it answers however busy it is."""

import json
from collections import Counter
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import FastAPI, HTTPException, Query, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ...core.errors import InputError, nearest
from ...core.inference.options import MinScore, check_min_score
from ...core.media.images import InMemory, TooLargeError, read_header, read_image
from ...core.names import printable
from ...core.predictor import Predictor
from ...core.problems import DataError
from ..web.answers import add_page, new_app
from ..web.site import Site
from .metrics import Metrics
from .schema import PICTURE_BODY, REFUSALS, Keypoints, Limits, Model, Prediction
from .uploads import Uploads
from .work_queue import WorkQueue

_PATHS = ("/", "/predict", "/model", "/health", "/metrics", "/openapi.json")
_PARAMETERS = ("min_score", "classes")
_LONGEST_SIDE = 65_535  # JPEG's own. A strip one pixel high would make a great many tiles.
_MinScore = Annotated[
    str | None, Query(description="the lowest score, from 0 to 1, or per-class; default: /model's")
]
_Classes = Annotated[
    list[str] | None, Query(description="look only for these: repeat it, or use commas")
]


class DetectorServer:
    """A predictor behind HTTP. It keeps nothing of a request but counts."""

    def __init__(self, predictor: Predictor, name: str, limits: Limits) -> None:
        self._predictor, self._name, self._limits = predictor, printable(name), limits
        self._uploads, self._queue = Uploads(limits.bytes), WorkQueue(limits.queue)
        self._metrics = Metrics(lambda: self._queue.length, lambda: self._uploads.held_bytes)

    def run(self, site: Site, announcement: str) -> None:
        """Serve until the site is stopped. /health needs no token, as few probes can send one."""
        with closing(self._queue):
            site.run(
                self._app(needs_token=bool(site.token)),
                announcement,
                most_bytes=self._limits.bytes,
                open_paths=["/health"],
                around=partial(self._metrics.counting, paths=_PATHS),
            )

    async def predict(
        self, request: Request, min_score: _MinScore = None, classes: _Classes = None
    ) -> Response:
        """Find the objects in one picture."""
        _refuse_unknown(request.query_params)
        try:
            threshold = _threshold(min_score)
            predictor = self._predictor.only(classes[0] if classes and not classes[1:] else classes)
        except InputError as error:  # which names the command's flag
            flag, _, cause = str(error).partition(":")
            raise InputError(f"{flag.lstrip('-').replace('-', '_')}:{cause}") from None
        self._queue.check_room()  # before the upload, and again after it
        async with self._uploads.picture_of(request) as content:
            job = partial(self._detect, predictor, content, threshold)
            return Response(await self._queue.run(job, request), media_type="application/json")

    async def model(self) -> Model:
        """Describe the detector, and the limits on a request."""
        predictor = self._predictor
        thresholds = dict(zip(predictor.classes, predictor.class_min_scores, strict=True))
        return Model(
            name=self._name,
            classes=predictor.wanted_classes,
            min_score=predictor.min_score,
            class_min_scores={name: thresholds[name] for name in predictor.wanted_classes},
            image_size=predictor.preprocessing.image_size,
            tile=predictor.preprocessing.tile,
            masks=predictor.gives_masks,
            rotated=predictor.gives_corners,
            keypoints={
                name: Keypoints(names=list(one.names), links=list(one.links))
                for name, one in zip(predictor.classes, predictor.skeletons, strict=False)
                if one and name in predictor.wanted_classes
            },
            limits=self._limits,
        )

    async def health(self) -> dict[str, str]:
        """Answer as long as the server runs, even if its queue is full. It needs no token."""
        return {"status": "ok"}

    async def metrics(self) -> Response:
        """Give counts and times in Prometheus's text format."""
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST)

    def _app(self, needs_token: bool) -> FastAPI:
        app = new_app(
            title="rexdet",
            version="1",  # of the HTTP interface
            generate_unique_id_function=lambda route: route.name,
        )
        app.post(
            "/predict", response_model=Prediction, responses=REFUSALS, openapi_extra=PICTURE_BODY
        )(self.predict)
        app.get("/model")(self.model)
        app.get("/health", openapi_extra={"security": []})(self.health)
        app.head("/health", include_in_schema=False)(self.health)
        app.get("/metrics", response_class=Response)(self.metrics)
        add_page(app, Path(__file__).with_name("page"))
        if needs_token:
            document = app.openapi()  # which FastAPI keeps
            bearer = {"type": "http", "scheme": "bearer"}
            document["components"]["securitySchemes"] = {"token": bearer}
            document["security"] = [{"token": []}]
        return app

    def _detect(self, predictor: Predictor, content: bytes, min_score: MinScore | None) -> bytes:
        """Return the answer's JSON. This runs in one of the queue's threads."""
        with self._metrics.picture_seconds.time():
            found = predictor(_decode(content, self._limits.pixels), min_score)
        for name, count in Counter(found.names).items():
            self._metrics.detections.labels(printable(name)).inc(count)
        answer = {"width": found.width, "height": found.height, "detections": found.to_rows()}
        return json.dumps(answer, separators=(",", ":")).encode()


def _decode(content: bytes, most_pixels: int) -> np.ndarray:
    """Return a picture file's pixels, once its header has shown that it is within the limits."""
    picture = InMemory(content, "upload")
    try:
        header = read_header(picture, most_pixels)
        if max(header.width, header.height) > _LONGEST_SIDE:
            raise TooLargeError(picture, f"a side has over {_LONGEST_SIDE:,} pixels")
        return read_image(picture, header)
    except DataError as error:
        status = 413 if isinstance(error, TooLargeError) else 400
        raise HTTPException(status, error.problem.message) from None


def _refuse_unknown(parameters: Iterable[str]) -> None:
    for name in parameters:
        if name not in (*_PARAMETERS, "token"):
            hint = nearest(name, _PARAMETERS) or f"; it takes {' and '.join(_PARAMETERS)}"
            raise InputError(f"/predict has no parameter {name!r}{hint}")


def _threshold(text: str | None) -> MinScore | None:
    value: Any = text
    if text is not None:
        with suppress(ValueError):
            value = float(text)
        check_min_score(value)
    return value
