"""A video's frames with their detections."""

import logging
import pickle
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryFile, gettempdir

import numpy as np
from rich.markup import escape

from ....core.data.reading.tree import Tree
from ....core.errors import InputError, some_of
from ....core.files import replacing, staged_output, writing
from ....core.inference.pipeline import in_order
from ....core.inference.tracking.tracker import Tracker
from ....core.media.video.addresses import Address
from ....core.media.video.connecting import connect, is_recording
from ....core.media.video.frames import Frame
from ....core.media.video.given import GivenFrames
from ....core.media.video.live import LiveVideo
from ....core.media.video.numbered import NumberedFrames, Series, find_series
from ....core.media.video.reading import Video
from ....core.media.video.writing import VideoWriter
from ....core.names import printable
from ....core.predictor import Predictor
from ....core.problems import DataError
from ....utils.display.bar import Bar
from ..calling import workflow
from .borders import Borders
from .results import Result, count_classes, describe_counts

logger = logging.getLogger(__name__)

_MANY_STRAYS = 0.25  # the share of the detections that are in no track, past which that is said


Source = Video | NumberedFrames | LiveVideo | GivenFrames


def check_every(every: int) -> None:
    if not isinstance(every, Integral) or every < 1:
        raise InputError(f"--every: {every!r} is not a whole number of 1 or more")


def open_video(video: Path | Series | Address, every: int) -> Source:
    """Open a file, a series of pictures, a folder that holds one series, a camera or a stream."""
    if isinstance(video, Address):
        container = connect(video)
        if is_recording(container):
            return Video(video, every, container)
        return LiveVideo(video, container, every)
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
    """A video's frames with their detections. It keeps none, and reads ahead unless it is live."""

    def __init__(
        self,
        predictor: Predictor,
        source: Source,
        track: bool,
        borders: Borders,
        first_track: int = 1,
    ) -> None:
        self.classes, self.source, self.borders = predictor.classes, source, borders
        self.lines, self.zones = borders.lines, borders.zones
        self.is_live = isinstance(source, LiveVideo)
        self.tracker = Tracker(predictor.thresholds(), first_number=first_track) if track else None
        self._frames = self._detect(predictor)

    def __enter__(self) -> "VideoPredictions":
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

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
        return dict.fromkeys(self.classes, 0) | self.tracker.counts if self.tracker else None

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
        # A live frame waits for no later one: neither beside it in a thread, nor in the tracker.
        one_by_one = (detect(frame) for frame in self.source) if self.is_live else None
        with closing(self.source), closing(one_by_one or in_order(detect, self.source)) as frames:
            for frame in tracker.follow(frames, look_ahead=not self.is_live) if tracker else frames:
                self.borders.update(frame)
                yield frame
        self.borders.finish()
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


def detect_in_video(
    video: VideoPredictions, drawing: Path | None, at_once: bool
) -> Generator[Result, None, None]:
    """Yield each frame's result, and draw the video into `drawing` if that is given.

    Results that are wanted `at_once` have each track's class as it was voted so far.
    """
    with video, closing(_watch(video, drawing)) as results:
        may_wait = video.tracker and not (at_once or video.is_live)
        yield from _with_final_classes(results, video) if may_wait else results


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
                picture = frame.found.draw(frame.image)
                video.borders.draw(picture)
                with replacing(drawing):
                    writer.write(np.asarray(picture), frame.seconds)
            counts = count_classes(frame.found)
            looked_at, most = looked_at + 1, np.maximum(most, counts)
            done = frame.number + 1
            now = describe_counts(video.classes, counts) if video.is_live else ""
            bar.show("frames", done, max(source.stated_frames, done), escape(printable(now)))
            image = frame.file or str(source.path)
            yield Result(image, frame.found, None, frame.number, frame.seconds, frame.time)
        if not looked_at:
            raise DataError(name, "it was stopped before its first frame")
        if drawing:
            with replacing(drawing):
                writer.finish()
    frames = (
        f"{looked_at} of {source.frames_read}" if source.every > 1 or video.is_live else looked_at
    )
    what = "distinct objects" if video.counts else "the most in one frame"
    seen = describe_counts(video.classes, video.counts.values() if video.counts else most)
    logger.info("%s: %s frames; %s: %s", name, frames, what, seen)
    for text in video.borders.describe():
        logger.info("%s: %s", name, text)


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
