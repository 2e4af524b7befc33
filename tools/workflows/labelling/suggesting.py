"""Which pictures of a pool to label next."""

import io
import logging
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ....core.data.inputs import data_inputs, file_inputs, run_inputs
from ....core.data.reading.datasets import Collection, DataPaths, data_paths
from ....core.errors import InputError, some_of
from ....core.files import absence, write_json, write_output
from ....core.labelling.choosing import PictureSummary, choose, summarise
from ....core.media.video.reading import Video
from ....core.names import printable
from ....core.outputs.kinds import is_suggestions
from ....core.outputs.rule import Output, check_outputs
from ....core.problems import DataError
from ....core.storage.checkpoint import Checkpoint, open_checkpoint
from ....utils.looking import look_at
from ....utils.scoring import moved_data, read_run_data
from ..calling import PathLike, as_path, as_paths, workflow
from ..prediction.sources import Sources, is_video
from ..ready import checkpoint_path

logger = logging.getLogger(__name__)

_QUALITY = 95  # of a saved frame's JPEG


class _Candidate(NamedTuple):
    path: Path
    frame: int | None = None  # in a video, from 0


@workflow
def suggest(
    checkpoint: PathLike | None = None,
    pool: PathLike | Iterable[PathLike] = (),
    count: int = 20,
    *,
    json: PathLike | None = None,
    copy: PathLike | None = None,
    data: DataPaths | None = None,
    images: PathLike | None = None,
    every: int | None = None,
    overwrite: bool = False,
) -> list[dict[str, Any]]:
    """Return `count` varied pictures or frames to label: `image`, `why`, and a video's `frame`.

    None is one that a person has labelled in `data` or in the checkpoint's data, or a
    near-duplicate. If a file is unreadable, the rest are written before that is raised.
    """
    for flag, number in (("--count", count), ("--every", 1 if every is None else every)):
        if not isinstance(number, int | np.integer) or number < 1:
            raise InputError(f"{flag}: {number!r} is no whole number from 1 up")
    json, copy, given = as_path(json), as_path(copy), as_paths(pool)
    if not given:
        raise InputError("suggest needs a pool: pictures, videos, or folders of them")
    runs = [] if checkpoint is None else [checkpoint_path(checkpoint)]
    if runs and runs[0].suffix.lower() == ".onnx":
        raise InputError(f"{runs[0]} does not name its data: give that as --data, or give the run")
    if missing := [one for one in given if not os.path.lexists(one)]:
        raise InputError(f"the pool {some_of(map(printable, missing))} {absence(missing[0])}")
    sources = Sources(given, draw=None, yolo=None, with_videos=True)
    files, unreadable = _without_copies(sources.inputs, copy, given), sources.unreadable
    sets = _labelled_sets(open_checkpoint(runs[0]) if runs else None, data, as_path(images))
    inputs = [run_inputs(*runs), file_inputs(sources.inputs), *map(data_inputs, sets)]
    check_outputs([Output("--json", json, is_suggestions)], inputs, overwrite)

    done = list({r.image: r for one in sets for r in one.records if r.labelled_by == "person"})
    labelled = [one for _, one in look_at(done, summarise, "Labelled pictures", unreadable)]
    real = set(map(os.path.realpath, done))
    waiting = [one for one in files if os.path.realpath(one) not in real]
    summaries = dict(_summaries(waiting, every, unreadable))
    logger.info("Choosing among %d pictures; %d are labelled", len(summaries), len(done))
    candidates = list(summaries)
    chosen = {candidates[n]: why for n, why in choose(list(summaries.values()), labelled, count)}
    rows = []
    for (path, frame), why in chosen.items():
        place = {} if frame is None else {"frame": frame}
        rows.append({"image": str(path), **place, "why": why})
        logger.info("%s%s: %s", printable(path), f", frame {frame}" if place else "", why)
    if len(chosen) < count:
        rest = "the rest are labelled, or near-duplicates"
        logger.warning("there are only %d pictures to suggest: %s", len(chosen), rest)
    if json and (summaries or not unreadable):
        write_json(json, rows)
    if copy and chosen:
        _copy(list(chosen), copy)
    if unreadable:
        left = some_of(map(printable, unreadable))
        raise InputError(f"{len(chosen)} are suggested, but these could not be read: {left}")
    return rows


def _summaries(
    files: list[Path], every: int | None, unreadable: list[Path]
) -> Iterator[tuple[_Candidate, PictureSummary]]:
    """Summarise each picture, and of each video every `every`th frame, or else one a second."""
    pictures = [path for path in files if not is_video(path)]
    for path, summary in look_at(pictures, summarise, "The pool", unreadable):
        yield _Candidate(path), summary
    for path in filter(is_video, files):
        try:
            video = Video(path)
            video.every = every or max(round(video.rate), 1)
            for frame in video:
                yield _Candidate(path, frame.number), summarise(frame.image)
            if video.damage:
                raise DataError(path, video.damage)
        except DataError as error:
            logger.warning("%s", printable(error))
            unreadable.append(path)


def _without_copies(files: list[Path], copies: Path | None, pool: list[Path]) -> list[Path]:
    """Leave out the copies that an earlier call has put inside the pool."""
    if copies and any(folder.resolve() in copies.resolve().parents for folder in pool):
        return [one for one in files if not one.resolve().is_relative_to(copies.resolve())]
    return files


def _labelled_sets(
    checkpoint: Checkpoint | None, data: DataPaths | None, images: Path | None
) -> list[Collection]:
    """Read the run's own data sets and `data`, which also stands in for those that have moved."""
    settings = checkpoint.settings if checkpoint else {}
    own = data_paths(settings["data"]) if settings.get("data") else []
    if data is None:
        sets = [read_run_data(checkpoint, None, images)] if own else []
    elif own and (moved := moved_data(settings)):
        # As one set, since labels that have stayed may be of pictures that have moved.
        stayed = [path for path in own if path not in moved]
        sets = [read_run_data(checkpoint, [*stayed, *data_paths(data)], images)]
    else:
        sets = [read_run_data(checkpoint, data, images)]
        sets += [read_run_data(checkpoint, None, None)] if own else []
    return sets


def _copy(chosen: list[_Candidate], folder: Path) -> None:
    """Copy the pictures under their own names, and save the frames as VIDEO_NUMBER.jpg."""
    for path in dict.fromkeys(one.path for one in chosen):
        if is_video(path):
            _save_frames(path, {one.frame or 0 for one in chosen if one.path == path}, folder)
        else:
            _write_anew(folder / path.name, path.read_bytes())
    logger.info("Their copies are in %s", folder)


def _save_frames(path: Path, numbers: set[int], folder: Path) -> None:
    with closing(Video(path, math.gcd(*numbers) or 1)) as video:
        for frame in video:
            if frame.number in numbers:
                Image.fromarray(frame.image).save(content := io.BytesIO(), "JPEG", quality=_QUALITY)
                _write_anew(folder / f"{path.stem}_{frame.number:06}.jpg", content.getvalue())
            if frame.number >= max(numbers):
                return


def _write_anew(wanted: Path, content: bytes) -> None:
    """Write the file unless it is there. No other is replaced: a taken name gets a number."""
    target, number = wanted, 1
    while os.path.lexists(target):
        if target.is_file() and target.read_bytes() == content:
            return
        number += 1
        target = wanted.with_stem(f"{wanted.stem}-{number}")
    write_output(target, content)
