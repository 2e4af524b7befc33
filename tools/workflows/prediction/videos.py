"""A video's frames with their detections."""

import logging
import pickle
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryFile, gettempdir

import numpy as np

from ....core.data.reading.tree import Tree
from ....core.errors import InputError, some_of
from ....core.files import replacing, staged_output, writing
from ....core.inference.pipeline import in_order
from ....core.inference.tracking import Tracker
from ....core.media.video.frames import Frame
from ....core.media.video.numbered import NumberedFrames, Series, find_series
from ....core.media.video.reading import Video
from ....core.media.video.writing import VideoWriter
from ....core.names import printable
from ....core.predictor import Predictor
from ....utils.display.bar import Bar
from ..calling import workflow
from .results import Result, count_classes, describe_counts

logger = logging.getLogger(__name__)

_MANY_STRAYS = 0.25  # the share of the detections that are in no track, past which that is said


def check_every(every: int) -> None:
    if not isinstance(every, Integral) or every < 1:
        raise InputError(f"--every: {every!r} is not a whole number of 1 or more")


def _open(video: Path | Series, every: int) -> Video | NumberedFrames:
    """Open a file, a series of pictures, or a folder that holds one series."""
    if isinstance(video, Series):
        return NumberedFrames(video, every)
    if video.is_dir():
        found = find_series(map(Path, Tree(video).pictures))
        if len(found) != 1:
            held = some_of(printable(one.pattern) for one in found) or "none"
            raise InputError(
                f"{printable(video)} must hold one series of numbered frames: it has {held}"
            )
        return NumberedFrames(found[0], every)
    return Video(video, every)


class VideoPredictions(Iterator[Frame]):
    """A video's frames with their detections. It reads a few ahead, and keeps none."""

    def __init__(
        self,
        predictor: Predictor,
        video: Path | Series,
        every: int,
        track: bool,
        first_track: int = 1,
    ) -> None:
        self.classes = predictor.classes
        self.source = _open(video, every)
        self.tracker = Tracker(predictor.thresholds(), first_track) if track else None
        self._frames = self._detect(predictor)

    @workflow
    def __next__(self) -> Frame:
        return next(self._frames)

    @property
    def track_labels(self) -> dict[int, int]:
        """Each object's class so far, as an index, by its track's number."""
        return self.tracker.labels if self.tracker else {}

    @property
    def counts(self) -> dict[str, int] | None:
        """The distinct objects of each class so far. None without tracking."""
        votes = Counter(self.track_labels.values())
        return {name: votes[n] for n, name in enumerate(self.classes)} if self.tracker else None

    @property
    def damage(self) -> str | None:
        """What could not be read, if anything. It is known after the last frame."""
        return self.source.damage

    def close(self) -> None:
        """Stop reading before the last frame."""
        self._frames.close()
        self.source.close()

    def _detect(self, predictor: Predictor) -> Generator[Frame, None, None]:
        def detect(frame: Frame) -> Frame:
            found = predictor.candidates(frame.image)
            return replace(frame, found=found if tracker else predictor.select(found))

        tracker, name = self.tracker, printable(self.source.path)
        with closing(self.source), closing(in_order(detect, self.source)) as frames:
            yield from tracker.follow(frames) if tracker else frames
        if self.damage:
            logger.warning("%s: %s", name, self.damage)
        if tracker and tracker.strays > _MANY_STRAYS * tracker.detections:
            logger.warning(
                "%s: %d of %d detections are left out, as they could not be followed from frame to "
                "frame. %s",
                name,
                tracker.strays,
                tracker.detections,
                "Try a lower --every" if self.source.every > 1 else "Without --track all are kept",
            )


def detect_in_video(video: VideoPredictions, drawing: Path | None) -> Iterator[Result]:
    """Yield each frame's result, and draw the video into `drawing` if that is given."""
    with closing(video), closing(_watch(video, drawing)) as results:
        yield from _with_final_classes(results, video) if video.tracker else results


def _watch(video: VideoPredictions, drawing: Path | None) -> Generator[Result, None, None]:
    """Yield each frame's result. Draw the frames, show the progress, and log what was seen."""
    source, name = video.source, printable(video.source.path)
    looked_at, most = 0, np.zeros(len(video.classes), int)
    with ExitStack() as stack:
        bar = stack.enter_context(closing(Bar()))
        if drawing:
            staged = stack.enter_context(staged_output(drawing))
            writer = stack.enter_context(closing(VideoWriter(staged, source.rate / source.every)))
        for frame in video:
            if drawing:
                with replacing(drawing):
                    writer.write(np.asarray(frame.found.draw(frame.image)), frame.seconds)
            looked_at, most = looked_at + 1, np.maximum(most, count_classes(frame.found))
            bar.show("frames", frame.number + 1, max(source.stated_frames, frame.number + 1))
            yield Result(
                frame.file or source.path, frame.found, frame=frame.number, seconds=frame.seconds
            )
        if drawing:
            with replacing(drawing):
                writer.finish()
    frames = f"{looked_at} of {source.frames_read}" if source.every > 1 else looked_at
    what = "distinct objects" if video.counts else "the most in one frame"
    seen = describe_counts(video.classes, video.counts.values() if video.counts else most)
    logger.info("%s: %s frames; %s: %s", name, frames, what, seen)


def _with_final_classes(results: Iterable[Result], video: VideoPredictions) -> Iterator[Result]:
    """Yield the results with each track's final class. Until that is known, they wait in a file."""
    folder, count = Path(gettempdir()), 0
    with writing(folder), TemporaryFile() as waiting:
        for result in results:
            pickle.dump(result, waiting)
            count += 1
        waiting.seek(0)
        for _ in range(count):
            result = pickle.load(waiting)
            result.found.labels[:] = [video.track_labels[n] for n in result.found.tracks.tolist()]
            yield result
