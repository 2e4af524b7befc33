"""Prediction from Python, and on many pictures and videos, of which some may be unreadable."""

from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from itertools import groupby
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from ....core.data.inputs import file_inputs, run_inputs
from ....core.errors import InputError
from ....core.inference.options import PER_CLASS, MinScore, Options
from ....core.media.video import WEAK_SCORE
from ....core.names import printable
from ....core.outputs import kinds
from ....core.outputs.rule import Output, check_outputs
from ....core.predictor import Predictor
from ....core.problems import DataError
from ..calling import PathLike, as_path, as_paths, workflow
from ..ready import checkpoint_path
from .labels import LabelFiles
from .pictures import detect_in_pictures
from .results import Result
from .sources import Sources, is_video
from .tables import counts_table, json_table
from .videos import VideoPredictions, check_every, detect_in_video


@workflow
def load(
    checkpoint: PathLike, *, min_score: MinScore | None = None, **options: Unpack[Options]
) -> Predictor:
    """Open a checkpoint, a run folder's best or an exported file, to call on pictures."""
    return Predictor(checkpoint_path(checkpoint), min_score=min_score, **options)


@workflow
def predict_video(
    checkpoint: PathLike,
    video: PathLike,
    *,
    min_score: MinScore | None = None,
    every: int = 1,
    track: bool = False,
    **options: Unpack[Options],
) -> VideoPredictions:
    """Return an iterator over a video's frames, each with what was found in it."""
    check_every(every)
    predictor = _open(checkpoint_path(checkpoint), min_score, track, options)
    return VideoPredictions(predictor, as_path(video), every, track)


@workflow
def predict(
    checkpoint: PathLike,
    pictures: PathLike | Iterable[PathLike],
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
    return_rows: bool = True,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> list[dict[str, Any]]:
    """Detect objects in pictures, videos and folders of them, and return the JSON's rows.

    If a file is unreadable, the outputs are written for the rest before that is raised.
    Without `return_rows` the list stays empty, and memory does not grow with a video's length.
    """
    check_every(every)
    json, csv = as_path(json), as_path(csv)
    labels = LabelFiles(coco=coco, label_studio=label_studio, cvat=cvat, yolo=yolo)
    sources = Sources(as_paths(pictures), as_path(draw), as_path(yolo), track or every > 1)
    if sources.videos and labels.outputs:
        flag, video = labels.outputs[0].flag, printable(sources.videos[0])
        raise InputError(f"{flag} writes labels for pictures, and {video} is a video")
    if not sources.videos and (track or every > 1):
        flag = "--track" if track else "--every"
        raise InputError(f"{flag} is for videos and numbered frames, and none were given")
    if min_score is None and labels.are_for_a_tool and not (json or csv or coco):
        min_score = PER_CLASS  # so that what is printed and drawn is what was written
    checkpoint = checkpoint_path(checkpoint)
    predictor = _open(checkpoint, min_score, track, options)
    editable = [
        Output("--json", json, kinds.is_detections),
        Output("--csv", csv, kinds.is_detections),
        *labels.outputs,
    ]
    drawings = [
        Output("--draw", path, kinds.is_drawn_video if is_video(path) else kinds.picture("predict"))
        for path in sources.drawings.values()
    ]
    inputs = [run_inputs(checkpoint), file_inputs(sources.inputs)]
    check_outputs([*editable, *drawings], inputs, overwrite)
    labels.check_names(predictor.classes, list(sources.files))
    rows: list[dict[str, Any]] = []
    with ExitStack() as stack:
        add_rows = json and stack.enter_context(json_table(json))
        add_counts = csv and stack.enter_context(counts_table(csv, predictor, bool(sources.videos)))
        for result in stack.enter_context(closing(_detect(predictor, sources, every, track))):
            labels.add(result)
            if add_counts:
                add_counts(result)
            new = result.found.to_rows(result.path, result.frame) if add_rows or return_rows else []
            if add_rows:
                add_rows(new)
            if return_rows:
                rows += new
        if not sources.done:  # a mistyped name must not empty the earlier outputs
            sources.raise_for_unreadable()
        check_outputs(editable, inputs, overwrite)  # again, as a long run leaves time for edits
    labels.write(predictor, PER_CLASS if min_score is None else min_score)
    sources.raise_for_unreadable()
    return rows


def _open(path: Path, min_score: MinScore | None, track: bool, options: Options) -> Predictor:
    """Open a predictor whose threshold stays fixed, so that its engine may drop weaker boxes."""
    return Predictor(path, min_score=min_score, least_score=WEAK_SCORE if track else 1, **options)


def _detect(
    predictor: Predictor, sources: Sources, every: int, track: bool
) -> Generator[Result, None, None]:
    """Yield the results in the order given. Each file is logged, and drawn if that was asked."""
    objects = 0  # so far; no two videos share a track's number
    for are_videos, paths in groupby(sources.files, lambda path: is_video(sources.files[path])):
        if not are_videos:
            yield from detect_in_pictures(predictor, list(paths), sources)
            continue
        for path in paths:
            try:
                source = sources.series.get(path, path)
                video = VideoPredictions(predictor, source, every, track, objects + 1)
                yield from detect_in_video(video, sources.drawings.get(path))
                objects += len(video.track_labels)
            except DataError as error:
                sources.skip(path, error)
