"""Live sources on loopback: a small HTTP camera of our own, and RTSP or HLS through MediaMTX.

Each frame shows the time at which it was made, so that a reader can tell how old it is.
"""

import base64
import json
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import av
import cv2
import numpy as np

USER, PASSWORD = "admin", "s3cret"
_BITS, _CELL = 24, 4  # of the clock in milliseconds; pixels for each


def stamped(picture):
    """Return the picture with the clock along its top, in blue."""
    bits = round(1000 * time.monotonic()) >> np.arange(_BITS) & 1
    picture = picture.copy()
    picture[:8, : _BITS * _CELL] = np.repeat(bits, _CELL)[:, None] * (110, 110, 255)
    return picture


def age(image):
    """Return the seconds since the frame was stamped."""
    bits = image[2:6, _CELL // 2 : _BITS * _CELL : _CELL].mean((0, 2)) > 70
    return (round(1000 * time.monotonic()) - int(bits @ 2 ** np.arange(_BITS))) % 2**_BITS / 1000


def paced(pictures, rate, goes_on):
    """Yield the pictures in a loop, stamped, `rate` a second, with their seconds."""
    began, number = time.monotonic(), 0
    while goes_on():
        time.sleep(max(0, began + number / rate - time.monotonic()))
        yield number / rate, stamped(pictures[number % len(pictures)])
        number += 1


def encode(container, frames, rate):
    """Send the frames as a camera does: H.264 with no delay, and a key frame each second."""
    options = {"preset": "ultrafast", "tune": "zerolatency", "g": str(rate), "crf": "18"}
    stream = container.add_stream("libx264", rate, options)
    for seconds, picture in frames:
        if not stream.codec_context.is_open:
            stream.height, stream.width = picture.shape[:2]
        frame = av.VideoFrame.from_ndarray(picture, "rgb24")
        frame.pts, frame.time_base = round(seconds * rate), Fraction(1, rate)
        container.mux(stream.encode(frame))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def http_camera(pictures, rate=50, port=0, files=None, tls=None):
    """Yield the port of a camera that has /mjpeg, /ts, /silent and `files`, behind a password."""
    ended = threading.Event()
    login = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            frames = paced(pictures, rate, lambda: not ended.is_set())
            with suppress(OSError, av.FFmpegError):  # the reader has gone
                if self.headers["Authorization"] != login:
                    self.answer(401, "WWW-Authenticate", 'Basic realm="camera"')
                elif path == "/mjpeg":
                    self.answer(200, "Content-Type", "multipart/x-mixed-replace; boundary=next")
                    for _, picture in frames:
                        jpeg = cv2.imencode(".jpg", picture[..., ::-1])[1].tobytes()
                        head = b"--next\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                        self.wfile.write(head % len(jpeg) + jpeg + b"\r\n")
                elif path == "/ts":
                    self.answer(200, "Content-Type", "video/mp2t")
                    pipe = SimpleNamespace(write=self.wfile.write)
                    with av.open(pipe, "w", "mpegts", {"flush_packets": "1"}) as container:
                        encode(container, frames, rate)
                elif path == "/silent":
                    ended.wait()
                elif content := (files or {}).get(path):
                    self.answer(200, "Content-Length", len(content))
                    self.wfile.write(content)
                else:
                    self.answer(404, "Content-Length", 0)

        def answer(self, status, header, value):
            self.send_response(status)
            self.send_header(header, value)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server.server_port
        finally:
            ended.set()
            server.shutdown()


@contextmanager
def rtsp_camera(program, folder, pictures, rate, port, hls_port=None):
    """Run MediaMTX with the pictures at /camera, behind a password. Afterwards it is killed."""
    rights = [{"action": "publish"}, {"action": "read"}]
    settings = {
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        **dict.fromkeys(["rtmp", "webrtc", "srt", "api", "metrics", "pprof", "playback"], False),
        "hls": bool(hls_port),
        "hlsAddress": f"127.0.0.1:{hls_port or 0}",
        "hlsVariant": "mpegts",
        "authInternalUsers": [{"user": USER, "pass": PASSWORD, "permissions": rights}],
        "paths": {"camera": {}},
    }
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    ended, url = threading.Event(), f"rtsp://{USER}:{PASSWORD}@127.0.0.1:{port}/camera"

    def publish():
        with suppress(av.FFmpegError), av.open(url, "w", "rtsp", {"rtsp_transport": "tcp"}) as sink:
            encode(sink, paced(pictures, rate, lambda: not ended.is_set()), rate)

    publisher = threading.Thread(target=publish)
    line = [program, "mediamtx.yml"]
    with subprocess.Popen(line, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            _wait_for(server, "[RTSP] listener opened")
            publisher.start()
            _wait_for(server, "is publishing")
            yield url
        finally:
            server.kill()
            ended.set()
    publisher.join()


def _wait_for(server, words):
    said = []
    for line in server.stdout:
        if words in line:
            return
        said.append(line)
    raise RuntimeError("".join(said))
