"""Reading a video as a stream of frames, each as a player shows it.

PyAV does it, as OpenCV cannot tell a video that is cut short from one that has ended.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from ... import limits
from ...names import printable
from ...problems import DataError
from . import USUAL_RATE
from .addresses import Address
from .colours import is_approximated, to_rgb
from .frames import Frame

logger = logging.getLogger(__name__)

# FFmpeg goes by a file's content, and some of its formats are lists of other files or addresses.
FORMATS = "mov,matroska,avi,asf,flv,ogg,mpeg,mpegvideo,mpegts,mxf,h264,hevc,mjpeg,jpeg_pipe"
LIKELY_RATE = 240  # at most. Where a file states no rate, FFmpeg gives its clock's, such as 1000
_TIMED_FRAMES = 50


class Video:
    """A recorded video, to be iterated once. `damage` then says what could not be read."""

    def __init__(
        self,
        path: Path | Address,
        every: int = 1,
        container: av.container.InputContainer | None = None,
    ) -> None:
        """Open a file, or take over the `container` that was opened at an address."""
        self.path, self.every = path, every
        self.damage: str | None = None
        self.frames_read = 0
        self._container = container or _open(Path(str(path)))
        try:
            self._stream = moving_pictures(self._container, path)
        except DataError:
            self.close()
            raise
        self._stream.thread_type = "AUTO"
        self.rate = Fraction(self._stream.guessed_rate or self._stream.average_rate or USUAL_RATE)
        if self.rate > LIKELY_RATE and isinstance(path, Path) and path.is_file():
            self.rate = _measured_rate(path, self._stream.index) or self.rate
        self.stated_frames = self._stream.frames or round(self._stated_seconds() * self.rate)
        self._faults = 0
        self._reached = 0.0  # seconds, on the container's clock

    def __iter__(self) -> Iterator[Frame]:
        try:
            yield from self._frames()
        finally:
            self.close()

    def close(self) -> None:
        self._container.close()

    def _frames(self) -> Iterator[Frame]:
        display, start, seconds = None, 0.0, 0.0
        for number, frame in enumerate(self._decoded()):
            # Not `frame.time`: the frames that the decoder held back may lack a time base.
            time = None if frame.pts is None else float(frame.pts * (self._stream.time_base or 0))
            if display is None:
                display = Display(frame, self._stream.sample_aspect_ratio, self.path)
                start = time or 0.0
            elif time is not None and time - start > seconds:
                seconds = time - start
            else:  # a bare stream has no clock, and that of joined recordings goes back
                seconds += float(1 / self.rate)
                start = start if time is None else time - seconds
            self.frames_read += 1
            self._faults += frame.is_corrupt
            if number % self.every == 0:
                yield Frame(number, seconds, display(frame))
        if not self.frames_read:
            raise DataError(self.path, "cannot read the video: none of its frames can be decoded")
        self.damage = self._describe_damage(seconds)

    def _decoded(self) -> Iterator[av.VideoFrame]:
        for packet in self._packets():
            try:
                yield from self._stream.decode(packet)
            except av.FFmpegError:
                self._faults += 1

    def _packets(self) -> Iterator[av.Packet | None]:
        """Yield the video's packets, and then None, which makes the decoder flush its frames."""
        try:
            for packet in self._container.demux(self._stream, *self._container.streams.audio):
                ours = packet.stream.index == self._stream.index
                stamp = packet.dts if packet.pts is None else packet.pts
                # Where only the whole file's length is stated, that may be the sound's.
                if stamp is not None and packet.time_base and (ours or not self._stream.duration):
                    end = float((stamp + (packet.duration or 0)) * packet.time_base)
                    self._reached = max(self._reached, end)
                if ours and packet.size:
                    self._faults += packet.is_corrupt
                    yield packet
        except av.FFmpegError:
            self._faults += 1
        yield None

    def _stated_seconds(self) -> float:
        stream = self._stream
        if self._container.format.name == "avi":  # FFmpeg shortens its duration to fit the file
            return float(stream.frames * (stream.time_base or 0))
        if stream.duration and stream.time_base:
            return float(stream.duration * stream.time_base)
        return (self._container.duration or 0) / av.time_base

    def _describe_damage(self, seconds: float) -> str | None:
        read = f"{self.frames_read} frames ({seconds + 1 / self.rate:.1f} s)"
        stated = self._stated_seconds()
        # Formats differ in whether their length counts from 0 or from the first frame.
        if self._reached < stated - max(0.1, 2.5 / self.rate):
            return f"it is cut short: only {read} of {stated:.1f} s could be read"
        if self._faults:
            return f"it is damaged or cut short: {read} were read, and some may be spoiled or lost"
        return None


def moving_pictures(container: av.container.InputContainer, name: object) -> av.VideoStream:
    """Return the container's video, or raise a `DataError` about `name`."""
    for stream in container.streams.video:
        if stream.disposition & av.stream.Disposition.attached_pic:  # a cover
            continue
        if (codec := stream.codec_context) is None:
            raise DataError(name, "cannot read the video: its codec is not a known one")
        if codec.width * codec.height > limits.PICTURE_PIXELS:
            size = f"{codec.width} x {codec.height} pixels"
            raise DataError(name, f"{size} are over the limit of {limits.PICTURE_PIXELS:,}")
        return stream
    raise DataError(name, "cannot read the video: it has no pictures")


def _open(path: Path) -> av.container.InputContainer:
    try:
        return av.open(
            f"file:{os.path.abspath(path)}",  # or a name with a colon would be an address
            container_options={"format_whitelist": FORMATS},
            metadata_errors="replace",  # or a tag that is not UTF-8 would make it unreadable
        )
    except OSError as error:
        raise DataError(path, f"cannot read the video: {error.strerror}") from None
    except av.FFmpegError:
        raise DataError(
            path,
            "cannot read the video: it is damaged, cut short before its index, "
            "or not in a known format",
        ) from None


def _measured_rate(path: Path, stream: int) -> Fraction | None:
    """Return the rate that the first frames' times show, if they have times."""
    times: set[Fraction] = set()
    with _open(path) as container, suppress(av.FFmpegError):
        for packet in islice(container.demux(container.streams[stream]), _TIMED_FRAMES):
            if packet.pts is not None and packet.time_base:
                times.add(packet.pts * packet.time_base)
    return (len(times) - 1) / (max(times) - min(times)) if len(times) > 1 else None


class Display:
    """Makes pixels square and pictures upright. All frames get the first one's size."""

    def __init__(self, first: av.VideoFrame, pixel_shape: Fraction | None, name: object) -> None:
        self._reformatter, self._name = VideoReformatter(), printable(name)
        if is_approximated(first):
            logger.warning("%s: its colour matrix is a rare one, so colours may be off", self._name)
        stretch = pixel_shape if pixel_shape and 0.25 <= pixel_shape <= 4 else 1
        self._size = max(1, round(first.width * stretch)), first.height
        matrix = first.side_data.get("DISPLAYMATRIX")
        # A player shows the point (x, y) at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5] if matrix else (1, 0, 0, 0, 1)
        self._transposed = abs(b) > abs(a)
        self._signs = (c, b) if self._transposed else (a, d)

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        try:
            pixels = to_rgb(frame, self._size, self._reformatter)
        except av.FFmpegError as error:
            cause = f"its pixels ({frame.format.name}) cannot be made RGB: {error.strerror}"
            raise DataError(self._name, f"cannot read the video: {cause}") from None
        if self._transposed:
            pixels = cv2.transpose(pixels)
        for sign, flip_code in zip(self._signs, (1, 0), strict=True):
            if sign < 0:
                pixels = cv2.flip(pixels, flip_code)
        return np.ascontiguousarray(pixels)
