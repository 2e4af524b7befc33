"""Prediction from Python, and on many pictures and videos, of which some may be unreadable."""

import logging
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import groupby
from typing import Any, cast

import numpy as np
from typing_extensions import Unpack

from ....core.data.inputs import file_inputs
from ....core.errors import InputError
from ....core.inference.options import PER_CLASS, MinScore, Options
from ....core.media.images import PictureLike
from ....core.media.video import USUAL_RATE, WEAK_SCORE
from ....core.media.video.given import GivenFrames
from ....core.media.video.live import LiveVideo
from ....core.names import printable
from ....core.outputs import kinds
from ....core.outputs.rule import Output, check_outputs
from ....core.predictor import Predictor
from ....core.problems import DataError
from ....utils.launch.signals import on_stop_signals
from ..calling import PathLike, as_path, check_range, workflow
from ..ready import checkpoint_inputs, open_predictor
from .borders import Borders, Named
from .labels import LabelFiles
from .pictures import detect_in_pictures
from .results import Result
from .sources import Sources, as_sources, is_video
from .tables import counts_table, is_json_lines, json_lines, json_table
from .videos import Source, VideoPredictions, check_every, detect_in_video, open_video

logger = logging.getLogger(__name__)


@workflow
def load(
    checkpoint: PathLike, *, min_score: MinScore | None = None, **options: Unpack[Options]
) -> Predictor:
    """Open a checkpoint, a run folder's best or an exported file, to call on pictures."""
    return open_predictor(checkpoint, min_score=min_score, **options)


@workflow
def predict_video(
    checkpoint: PathLike,
    video: PathLike | int | Iterable[PictureLike],
    *,
    min_score: MinScore | None = None,
    every: int = 1,
    track: bool = False,
    line: Named | None = None,
    zone: Named | None = None,
    fps: float | None = None,
    bgr: bool = False,
    **options: Unpack[Options],
) -> VideoPredictions:
    """Return an iterator over a video's frames, each with what was found in it.

    `video` is a file, a folder of numbered frames, a camera's number, a stream's address, or any
    iterable of pictures. Those come `fps` a second, and with `bgr` are OpenCV's arrays.
    """
    check_every(every)
    borders = Borders(line, zone)
    track = track or bool(borders)
    predictor = _open(checkpoint, min_score, track, options)
    if isinstance(video, Iterable) and not isinstance(video, str | bytes):
        if isinstance(video, np.ndarray) and video.ndim == 3 and video.shape[2] == 3:
            raise InputError("this array is one picture, and a video is several")
        check_range("fps", fps, 1e-6, 1e6)
        source: Source = GivenFrames(video, fps or USUAL_RATE, bgr, every)
    elif fps is not None or bgr:
        raise InputError("fps and bgr are for frames that you hand over; a video states its own")
    else:
        source = open_video(as_sources([cast(PathLike, video)])[0], every)
    return VideoPredictions(predictor, source, track, borders)


@workflow
def predict(
    checkpoint: PathLike,
    pictures: PathLike | int | Iterable[PathLike | int],
    *,
    min_score: MinScore | None = None,
    json: PathLike | None = None,
    csv: PathLike | None = None,
    coco: PathLike | None = None,
    draw: PathLike | None = None,
    label_studio: PathLike | None = None,
    cvat: PathLike | None = None,
    yolo: PathLike | None = None,
    every: int = 1,
    track: bool = False,
    line: Named | None = None,
    zone: Named | None = None,
    counts: PathLike | None = None,
    return_rows: bool = True,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> list[dict[str, Any]]:
    """Detect objects in pictures, videos and folders of them, and return the JSON's rows.

    A camera or a live stream is read until Ctrl-C or SIGTERM, which leave the outputs whole.
    If a file is unreadable, the outputs are written for the rest before that is raised.
    Without `return_rows` the list stays empty, and memory does not grow with a video's length.
    """
    check_every(every)
    json, csv, counts = as_path(json), as_path(csv), as_path(counts)
    borders = Borders(line, zone)
    if counts and not borders:
        raise InputError("--counts is for the counts of a --line or a --zone, and none was given")
    track = track or bool(borders)
    labels = LabelFiles(coco=coco, label_studio=label_studio, cvat=cvat, yolo=yolo)
    sources = Sources(as_sources(pictures), as_path(draw), as_path(yolo), track or every > 1)
    if sources.videos and labels.outputs:
        flag, name = labels.outputs[0].flag, printable(sources.address or sources.videos[0])
        raise InputError(f"{flag} writes labels for pictures, and {name} is a video")
    if not sources.videos and (track or every > 1):
        flag = "--line" if line else "--zone" if zone else "--track" if track else "--every"
        raise InputError(f"{flag} is for videos and numbered frames, and none were given")
    if min_score is None and labels.are_for_a_tool and not (json or csv or coco):
        min_score = PER_CLASS  # so that what is printed and drawn is what was written
    predictor = _open(checkpoint, min_score, track, options)
    detections = Output("--json", json, kinds.is_detections)
    growing = [detections] if is_json_lines(json) else []
    editable = [
        *([] if growing else [detections]),
        Output("--csv", csv, kinds.is_detections),
        Output("--counts", counts, kinds.is_counts),
        *labels.outputs,
    ]
    drawings = [
        Output("--draw", path, kinds.is_drawn_video if is_video(path) else kinds.picture("predict"))
        for path in sources.drawings.values()
    ]
    inputs = [checkpoint_inputs(checkpoint), file_inputs(sources.inputs)]
    check_outputs([*growing, *editable, *drawings], inputs, overwrite)
    labels.check_names(predictor.classes, list(sources.files))
    rows: list[dict[str, Any]] = []
    with ExitStack() as stack:
        if sources.address:
            video = VideoPredictions(predictor, open_video(sources.address, every), track, borders)
            stack.enter_context(_until_stopped(video))
            results = detect_in_video(video, sources.drawings.get(sources.videos[0]), bool(growing))
        else:
            results = _detect(predictor, sources, every, track, borders, bool(growing))
        add_rows = json and stack.enter_context((json_lines if growing else json_table)(json))
        add_counts = csv and stack.enter_context(counts_table(csv, predictor, bool(sources.videos)))
        for result in stack.enter_context(closing(results)):
            labels.add(result)
            if add_counts:
                add_counts(result)
            new = result.rows() if add_rows or return_rows else []
            if add_rows:
                add_rows(new)
            if return_rows:
                rows += new
            if counts and result.time:
                borders.keep_current(counts)
        if not sources.done:  # a mistyped name must not empty the earlier outputs
            sources.raise_for_unreadable()
        check_outputs(editable, inputs, overwrite)  # again, as a long run leaves time for edits
        if counts:
            borders.write(counts)
    labels.write(predictor, PER_CLASS if min_score is None else min_score)
    sources.raise_for_unreadable()
    return rows


def _open(
    checkpoint: PathLike, min_score: MinScore | None, track: bool, options: Options
) -> Predictor:
    """Open a predictor whose threshold stays fixed, so that its engine may drop weaker boxes."""
    least = WEAK_SCORE if track else 1
    return open_predictor(checkpoint, min_score=min_score, least_score=least, **options)


@contextmanager
def _until_stopped(video: VideoPredictions) -> Iterator[None]:
    """Close the video afterwards. Meanwhile a signal ends a live one as its last frame would."""
    with ExitStack() as stack:
        if isinstance(video.source, LiveVideo):
            stack.enter_context(on_stop_signals(video.source.stop))
            logger.info("%s: reading until Ctrl-C", video.source.path)
        stack.enter_context(video)
        yield


def _detect(
    predictor: Predictor, sources: Sources, every: int, track: bool, totals: Borders, at_once: bool
) -> Generator[Result, None, None]:
    """Yield the results in the order given. Each file is logged, and drawn if that was asked."""
    unused = totals.copy()
    objects = 0  # so far; no two videos share a track's number
    for are_videos, paths in groupby(sources.files, lambda path: is_video(sources.files[path])):
        if not are_videos:
            yield from detect_in_pictures(predictor, list(paths), sources)
            continue
        for path in paths:
            try:
                source = open_video(sources.series.get(path, path), every)
                video = VideoPredictions(predictor, source, track, unused.copy(), objects + 1)
                yield from detect_in_video(video, sources.drawings.get(path), at_once)
                objects += len(video.track_labels)
                totals.include(video.borders)
            except DataError as error:
                sources.skip(path, error)
