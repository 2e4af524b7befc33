"""Reading a camera or a stream, which does not wait for its reader.

A thread takes in the packets as they come, and connects again after a break. The reader decodes
those that have come meanwhile, and gets only the newest frame.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from fractions import Fraction
from itertools import count
from typing import Any

import av

from ...problems import DataError
from . import USUAL_RATE
from .addresses import Address
from .connecting import PATIENCE, connect
from .frames import Frame
from .reading import LIKELY_RATE, Display, moving_pictures

logger = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4.0  # seconds between two attempts to connect
_LONGEST_WAIT = 0.5  # seconds for which a packet waits; after that a key frame replaces it
_MOST_PACKETS = 3000  # that wait, in a stream with no key frames
_NO_TIME_STAMPS: Any = av.format.Flags.no_timestamps.value
_GLANCE = 0.1  # seconds between two looks at whether to stop


@dataclass(frozen=True, eq=False)
class _Connection:
    """What decoding needs to know of a connection. It outlives the container."""

    decoder: av.VideoCodecContext
    pixel_shape: Fraction | None
    tick: Fraction | None  # of its time stamps, in seconds; None if FFmpeg makes them up


@dataclass(frozen=True)
class _Arrival:
    packet: av.Packet
    connection: _Connection
    number: int  # from 0, through all connections
    clock: float  # `time.monotonic()` when it came


class LiveVideo:
    """A camera or a stream, to be iterated once. It ends only with `stop` or `close`."""

    def __init__(
        self, address: Address, container: av.container.InputContainer, every: int = 1
    ) -> None:
        self.path, self.every = address, every
        self.damage: str | None = None
        self.frames_read = self.stated_frames = 0
        try:
            stated = moving_pictures(container, address).guessed_rate
        except DataError:
            container.close()
            raise
        self.rate = Fraction(stated if stated and stated <= LIKELY_RATE else USUAL_RATE)
        self._waiting: deque[_Arrival] = deque(maxlen=_MOST_PACKETS)
        self._arrived = threading.Condition()
        self._numbers = count()
        self._is_stopped = False
        self._failure: Exception | None = None
        # A daemon, as it may be waiting for a silent source when the program ends.
        self._receiver = threading.Thread(target=self._receive, args=[container], daemon=True)
        self._receiver.start()

    def __iter__(self) -> Iterator[Frame]:
        try:
            yield from self._frames()
        finally:
            self.close()

    def stop(self) -> None:
        """End the iteration. It takes no lock, so a signal handler may call it."""
        self._is_stopped = True

    def close(self) -> None:
        self.stop()
        self._receiver.join(5 * _GLANCE)

    def _frames(self) -> Iterator[Frame]:
        display, seconds = None, 0.0
        last: tuple[_Arrival, int | None] | None = None  # with its frame's time stamp
        for arrival, frame in self._newest():
            if last and arrival.number < last[0].number + self.every:
                continue
            # One for all connections, so that the size stays and a line stays where it was.
            display = display or Display(frame, arrival.connection.pixel_shape, self.path)
            seconds += _seconds_between(*last, arrival, frame.pts) if last else 0
            last = arrival, frame.pts
            came = datetime.now(timezone.utc) - timedelta(seconds=time.monotonic() - arrival.clock)
            yield Frame(arrival.number, seconds, display(frame), time=came)

    def _newest(self) -> Iterator[tuple[_Arrival, av.VideoFrame]]:
        """Yield the newest frame whenever one is asked for, or else wait for the next."""
        while not self._is_stopped:
            with self._arrived:
                self._arrived.wait_for(lambda: self._waiting, _GLANCE)
                arrivals = list(self._waiting)
                self._waiting.clear()
            newest = None
            for arrival in arrivals:
                self.frames_read = arrival.number + 1
                with suppress(av.FFmpegError):  # as before the first key frame
                    for frame in arrival.connection.decoder.decode(arrival.packet):
                        newest = newest if frame.is_corrupt else (arrival, frame)
            if newest:
                yield newest
        if self._failure:
            raise self._failure

    def _receive(self, container: av.container.InputContainer | None) -> None:
        try:
            while container:
                with container, suppress(av.FFmpegError, DataError):
                    self._take_packets(container)
                container = self._reconnect()
        except Exception as error:  # or the reader would wait for ever
            self._failure = error
            self.stop()

    def _take_packets(self, container: av.container.InputContainer) -> None:
        stream, kind = moving_pictures(container, self.path), container.format
        is_untimed = kind.flags & _NO_TIME_STAMPS
        tick = None if is_untimed or kind.name == "jpeg_pipe" else stream.time_base
        connection = _Connection(stream.codec_context, stream.sample_aspect_ratio, tick)
        due = time.monotonic()
        for packet in self._packets(container, stream):
            if kind.name == "hls":  # it comes in pieces of several seconds, to be played evenly
                lasts = float((packet.duration or 0) * (tick or 0) or 1 / self.rate)
                due = max(due + min(lasts, 1), time.monotonic() - _LONGEST_WAIT)
                time.sleep(max(due - time.monotonic(), 0))
            now = time.monotonic()
            with self._arrived:
                is_behind = bool(self._waiting) and now - self._waiting[0].clock > _LONGEST_WAIT
                if packet.is_keyframe and (is_behind or connection.decoder.codec.intra_only):
                    self._waiting.clear()  # it needs none of them to be decoded
                self._waiting.append(_Arrival(packet, connection, next(self._numbers), now))
                self._arrived.notify()

    def _packets(
        self, container: av.container.InputContainer, stream: av.VideoStream
    ) -> Iterator[av.Packet]:
        while not self._is_stopped:
            try:
                for packet in container.demux(stream):
                    if self._is_stopped or not packet.size:
                        break
                    yield packet
                return
            except BlockingIOError:  # a camera's way to say that it has no new frame yet
                time.sleep(_GLANCE / 20)

    def _reconnect(self) -> av.container.InputContainer | None:
        """Try until the source is back, and return None if the reading is stopped first."""
        began, pause, said = time.monotonic(), _FIRST_PAUSE, ""
        if not self._is_stopped:
            logger.warning("%s: the connection is lost; trying again until it is back", self.path)
        while self._sleep(pause):
            try:
                container = connect(self.path)
            except DataError as error:
                if str(error) != said and not self._is_stopped:
                    logger.warning("%s", said := str(error))
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                logger.info("%s: connected again after %.0f s", self.path, time.monotonic() - began)
                return container
        return None

    def _sleep(self, seconds: float) -> bool:
        """Wait, and return whether to go on."""
        end = time.monotonic() + seconds
        while not self._is_stopped and time.monotonic() < end:
            time.sleep(_GLANCE / 2)
        return not self._is_stopped


def _seconds_between(
    earlier: _Arrival, earlier_stamp: int | None, later: _Arrival, later_stamp: int | None
) -> float:
    """Return the time between two frames: by their stamps if those are sound, or else as they came.

    The stamps are better, as a network delivers unevenly.
    """
    waited, tick = later.clock - earlier.clock, later.connection.tick
    if later.connection is not earlier.connection or earlier_stamp is None or later_stamp is None:
        return waited
    stated = float((later_stamp - earlier_stamp) * (tick or 0))
    return stated if 0 < stated < waited + PATIENCE else waited
