"""What the page asks of the server. A picture goes by its id, so no caller ever names a path."""

import secrets
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, HTTPException, Response
from fastapi import Path as InPath
from fastapi.responses import FileResponse, JSONResponse
from pydantic import BaseModel, FiniteFloat

from ....core.media.images import read_header
from ....core.names import as_utf8
from ....core.sam import Click
from ....utils.run_folder import REPORT
from ....utils.web.answers import add_page, new_app
from . import pictures
from .annotations import Annotation, Box, ClassName, Shape
from .assistant import Assistant
from .ordering import Queue
from .outlining import Outliner
from .runs import ONNX, Review, Training
from .store import ConflictError, Entry, Store

_CACHED = {"cache-control": "private, max-age=86400"}  # the address changes with the picture
_REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MOST_CLICKS = 64  # on one object


class _Click(BaseModel):
    x: FiniteFloat
    y: FiniteFloat
    adds: bool


@dataclass
class Session:
    """All that stands behind one page."""

    store: Store
    queue: Queue
    assistant: Assistant
    training: Training
    review: Review
    outliner: Outliner
    id: str = field(default_factory=lambda: secrets.token_hex(4))  # tells a page of a restart


def make_app(session: Session) -> FastAPI:
    app = new_app(openapi_url=None)
    add_page(app, Path(__file__).with_name("page"))
    _add_state(app, session)
    _add_pictures(app, session)
    _add_classes(app, session.store)
    _add_runs(app, session)
    return app


def _add_state(app: FastAPI, session: Session) -> None:
    store = session.store

    @app.post("/api/state")
    def state(
        session_id: Annotated[str, Body(alias="session")] = "",
        since: Annotated[int, Body()] = 0,
        wanted: Annotated[list[str], Body(max_length=8)] = [],  # noqa: B006 (FastAPI copies it)
    ) -> Response:
        """Take note of the open picture and the next ones, and tell what has changed."""
        entries = [store.entries[one] for one in wanted if one in store.entries]
        session.assistant.want(entries)
        session.outliner.want(entries)
        clock, since = store.clock, since if session_id == session.id else 0
        changed = (one for one in store.entries.values() if not since or one.stamp > since)
        answer = {
            "session": session.id,
            "clock": clock,
            "folder": as_utf8(str(store.folder)),
            "name": as_utf8(store.photos.name),
            "classes": store.classes,
            "skeletons": [(name, asdict(one)) for name, one in store.notes.skeletons.items()],
            "pictures": [_summary(entry) for entry in changed],
            "queue": session.queue.upcoming(entries[0] if entries else None),
            "assistant": session.assistant.state(),
            "training": session.training.state(),
            "review": session.review.state(),
        }
        return JSONResponse(answer)  # FastAPI's own encoding takes long over 10,000 pictures


def _add_pictures(app: FastAPI, session: Session) -> None:
    store, tiles = session.store, pictures.Tiles()

    async def listed(picture: str) -> Entry:
        if picture not in store.entries:
            raise HTTPException(404, "there is no such picture")
        return store.entries[picture]

    Listed = Annotated[Entry, Depends(listed)]
    Index = Annotated[int, InPath(ge=0, le=2**16)]

    @app.get("/api/pictures/{picture}")
    def picture(entry: Listed) -> dict[str, Any]:
        header = read_header(entry.image)
        annotation, revision = store.read(entry, header)
        annotation.shapes = [
            one
            for one in annotation.shapes
            if one.score is None or one.label in store.notes.classes
        ]
        return {
            "width": header.width,
            "height": header.height,
            "version": pictures.version(entry.image),
            "preview": pictures.PREVIEW,
            "tile": pictures.TILE,
            "annotation": annotation,
            "revision": revision,
            "proposals": session.assistant.proposals(entry),
        }

    @app.put("/api/pictures/{picture}")
    def save(
        entry: Listed, annotation: Annotation, revision: Annotated[str, Body()]
    ) -> dict[str, Any]:
        try:
            return {"revision": store.save(entry, annotation, revision)}
        except ConflictError as error:
            raise HTTPException(409, str(error)) from None

    @app.get("/api/pictures/{picture}/proposals")
    def proposals(entry: Listed) -> list[Shape] | None:
        return session.assistant.proposals(entry)

    @app.post("/api/pictures/{picture}/outline")
    def outline(
        entry: Listed,
        box: Annotated[Box, Body()],
        clicks: Annotated[list[_Click], Body(max_length=_MOST_CLICKS)] = [],  # noqa: B006
    ) -> dict[str, Any]:
        return session.outliner.outline(entry, box, [Click(c.x, c.y, c.adds) for c in clicks])

    @app.post("/api/outlining/start")
    def encode_ahead() -> None:
        session.outliner.start()

    @app.get("/api/pictures/{picture}/thumbnail")
    def thumbnail(entry: Listed) -> Response:
        content = pictures.as_jpeg(pictures.shrunk(entry.image, pictures.THUMBNAIL))
        return Response(content, 200, {"cache-control": "private, max-age=600"}, "image/jpeg")

    @app.get("/api/pictures/{picture}/preview")
    def preview(entry: Listed) -> Response:
        content = pictures.as_jpeg(pictures.shrunk(entry.image, pictures.PREVIEW))
        return Response(content, 200, _CACHED, "image/jpeg")

    @app.get("/api/pictures/{picture}/tiles/{level}/{column}/{row}")
    def tile(
        entry: Listed, level: Annotated[int, InPath(ge=0, le=8)], column: Index, row: Index
    ) -> Response:
        content = pictures.as_jpeg(tiles.cut(entry.image, level, column, row))
        return Response(content, 200, _CACHED, "image/jpeg")


def _add_classes(app: FastAPI, store: Store) -> None:
    Name = Annotated[ClassName, Body(embed=True)]

    @app.post("/api/classes/add")
    def add(name: Name) -> None:
        store.add_classes({name: ""})

    @app.post("/api/classes/rename")
    def rename(name: Name, to: Name) -> None:
        store.rename_class(name, to)

    @app.post("/api/classes/remove")
    def remove(name: Name) -> None:
        store.remove_class(name)

    @app.post("/api/classes/keypoints/add")
    def add_keypoints(name: Name, points: Annotated[list[ClassName], Body()]) -> None:
        store.add_keypoints(name, points)

    @app.post("/api/classes/keypoints/remove")
    def remove_keypoint(name: Name, point: Annotated[str, Body()]) -> None:
        store.remove_keypoint(name, point)


def _add_runs(app: FastAPI, session: Session) -> None:
    def result(name: str) -> Path:
        if not (path := session.training.result(name)):
            raise HTTPException(404, f"no training has written its {name}")
        return path

    @app.post("/api/training/start")
    def train(minutes: Annotated[float | None, Body(embed=True, gt=0, le=10**5)] = None) -> None:
        session.training.start(minutes)

    @app.post("/api/training/stop")
    def stop() -> None:
        session.training.stop()

    @app.get("/report")
    def report() -> Response:
        headers = {"content-security-policy": _REPORT_POLICY}
        return FileResponse(result(REPORT), 200, headers, "text/html")

    @app.get("/onnx")
    def onnx() -> Response:
        path = result(ONNX)
        return FileResponse(path, filename=f"{as_utf8(path.parent.name)}.onnx")

    @app.post("/api/review/start")
    def audit(folds: Annotated[bool, Body(embed=True)]) -> None:
        session.review.start(folds)

    @app.post("/api/review/settle")
    def settle(finding: Annotated[int, Body(embed=True)]) -> None:
        session.review.settle(finding)


def _summary(entry: Entry) -> dict[str, Any]:
    return {
        "id": entry.id,
        "name": entry.name,
        "status": entry.status,
        "counts": list(entry.counts.items()),
        "order": entry.order,
        "accepted": entry.accepted,
        "corrected": entry.corrected,
    }
