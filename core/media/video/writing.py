"""Writing a video that browsers play: H.264 in 4:2:0, in an MP4 file with its index in front."""

import os
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from ...outputs.kinds import signature

_TICK = Fraction(1, 90_000)  # seconds
_LONGEST_SHOWN = 3600  # seconds; a frame's ticks must fit in 31 bits
_BT709 = 1  # FFmpeg's number; untagged colours are guessed from the size


class VideoWriter:
    """Writes frames to an MP4 file. `finish` completes it; `close` frees it in any case."""

    def __init__(self, path: Path, rate: Fraction) -> None:
        name, options = f"file:{os.path.abspath(path)}", {"movflags": "+faststart"}
        self._container = av.open(name, "w", "mp4", container_options=options)
        self._container.metadata["comment"] = signature("predict")
        self._rate = max(rate, Fraction(1, _LONGEST_SHOWN)).limit_denominator(100_000)
        self._stream: av.VideoStream | None = None
        self._reformatter = VideoReformatter()
        self._tick = -1
        self._cut = 0.0  # seconds, out of the pauses that were too long

    def write(self, image: np.ndarray, seconds: float) -> None:
        """Add a frame, (height, width, 3) uint8 RGB, that is shown from `seconds` on."""
        height, width = image.shape[:2]
        if height % 2 or width % 2:  # 4:2:0 has one colour for each four pixels
            image = np.pad(image, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
        frame = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(image, "rgb24"),
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
        )
        self._cut = max(self._cut, seconds - self._tick * _TICK - _LONGEST_SHOWN)
        self._tick = max(self._tick + 1, round((seconds - self._cut) / _TICK))
        frame.pts, frame.time_base = self._tick, _TICK
        self._stream = self._stream or self._add_stream(frame.width, frame.height)
        self._mux(frame)

    def finish(self) -> None:
        self._mux(None)
        self._container.close()

    def close(self) -> None:
        with suppress(av.FFmpegError):
            self._container.close()

    def _mux(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame) if self._stream else ():
            packet.duration = round(1 / self._rate / _TICK)  # or the last frame would not be shown
            self._container.mux(packet)

    def _add_stream(self, width: int, height: int) -> av.VideoStream:
        # With B-frames, an MP4 file's length is wrong where the frames' times are uneven.
        options = {"preset": "superfast", "crf": "22", "bf": "0"}
        stream = self._container.add_stream("libx264", self._rate, options)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width, height, "yuv420p"
        stream.time_base = codec.time_base = _TICK
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.color_range = ColorRange.MPEG
        return stream
