"""From a decoded frame to RGB, by the colour matrix that the video states."""

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

# The numbers of ITU-T H.273, which FFmpeg shares. Its scaler refuses all from 8 on, but for 9.
_UNSTATED, _YCGCO, _BT2020 = 2, 8, 9
_FROM_YCGCO = np.array([[1, -1, 1], [1, 1, 0], [1, -1, -1]], np.float32)


def is_approximated(frame: av.VideoFrame) -> bool:
    """Say whether `to_rgb` lacks this frame's matrix, and takes BT.2020's in its place."""
    return frame.colorspace > _BT2020


def to_rgb(frame: av.VideoFrame, size: tuple[int, int], scaler: VideoReformatter) -> np.ndarray:
    """Return (height, width, 3) uint8 RGB of that width and height. It may retag the frame."""
    # Only the matrix is applied. PyAV 17.0.0 would refuse some values of these two.
    frame.color_trc = frame.color_primaries = _UNSTATED
    if frame.colorspace == _YCGCO:
        return _from_ycgco(frame, size, scaler)
    if is_approximated(frame):
        frame.colorspace = _BT2020
    return scaler.reformat(frame, *size, "rgb24").to_ndarray()


def _from_ycgco(
    frame: av.VideoFrame, size: tuple[int, int], scaler: VideoReformatter
) -> np.ndarray:
    is_full = frame.color_range == ColorRange.JPEG
    own = ColorRange.JPEG if is_full else ColorRange.MPEG
    frame.colorspace = _UNSTATED  # so that the scaler only resizes the planes
    planes = scaler.reformat(frame, *size, "yuv444p", src_color_range=own, dst_color_range=own)
    offsets = np.array([0 if is_full else 16, 128, 128], np.float32)
    rgb = (planes.to_ndarray().transpose(1, 2, 0) - offsets) @ _FROM_YCGCO.T
    return np.rint(rgb * (1 if is_full else 255 / 219)).clip(0, 255).astype(np.uint8)
