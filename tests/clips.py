"""Small videos for tests, written by PyAV itself."""

from fractions import Fraction

import av
import numpy as np


def write_clip(path, frames, codec="libx264", rate=25, sound=0, prepare=None, **muxer):
    """`sound` is its length in seconds. `prepare` may change the stream before the first frame."""
    with av.open(f"file:{path}", "w", container_options=muxer) as container:
        stream = container.add_stream(codec, rate)
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        encoder.bit_rate = 1_000_000
        audio = container.add_stream("aac", 8000, layout="mono") if sound else None
        if prepare:
            prepare(stream)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts, frame.time_base = number, 1 / Fraction(rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio:
            silence = np.zeros((1, round(8000 * sound)), np.float32)
            samples = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
            samples.sample_rate, samples.pts = 8000, 0
            container.mux(audio.encode(samples) + audio.encode())
    return path


def cut(path, share):
    path.write_bytes(path.read_bytes()[: round(path.stat().st_size * share)])
    return path
