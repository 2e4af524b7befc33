"""Opening a camera or a stream. FFmpeg's errors hold the whole address, so none gets out."""

import ssl
import sys
from typing import Any

import av

from ...problems import DataError
from .addresses import Address
from .reading import FORMATS

PATIENCE = 10.0  # seconds of silence, after which a connection counts as broken
_STREAM_OPTIONS = {
    "format_whitelist": f"{FORMATS},rtsp,mpjpeg,hls,aac",
    # A playlist names further addresses, and those must not be this machine's files.
    "protocol_whitelist": "http,https,httpproxy,tcp,tls,crypto,rtp,udp",
    "rtsp_flags": "prefer_tcp",  # over UDP, a busy machine loses parts of frames
    "allowed_media_types": "video",
    "analyzeduration": "500000",  # microseconds; FFmpeg would study the stream for five seconds
    "tls_verify": "1",
}


def connect(address: Address) -> av.container.InputContainer:
    """Open the camera or stream, or raise a `DataError` that names it without its password."""
    try:
        where = _stream(address.url) if address.camera is None else _camera(address.camera)
        return av.open(**where, timeout=PATIENCE, metadata_errors="replace")
    except av.FFmpegError as error:
        cause = _explain(error, address)
    except IndexError:
        cause = "there is no camera of that number"
    raise DataError(address, f"cannot open it: {cause}")


def is_recording(container: av.container.InputContainer) -> bool:
    """Return whether the source states where it ends, as a file on a web server does."""
    if container.format.name in ("rtsp", "hls"):
        return bool(container.duration)
    is_from_web = container.name.startswith("http") and container.format.name != "mpjpeg"
    return is_from_web and (container.size or 0) > 0


def _stream(url: str) -> dict[str, Any]:
    authorities = ssl.get_default_verify_paths().cafile  # it follows SSL_CERT_FILE
    trusted = {"ca_file": authorities} if authorities else {}
    return {"file": url, "container_options": _STREAM_OPTIONS | trusted}


def _camera(number: int) -> dict[str, Any]:
    if sys.platform == "darwin":  # few cameras have FFmpeg's default rate, 29.97
        options = {"framerate": "30"}
        return {"file": f"{number}:none", "format": "avfoundation", "container_options": options}
    if sys.platform == "win32":
        cameras = [one for one in av.enumerate_input_devices("dshow") if "video" in one.media_types]
        return {"file": f"video={cameras[number].name}", "format": "dshow"}
    return {"file": f"/dev/video{number}", "format": "v4l2"}


def _explain(error: av.FFmpegError, address: Address) -> str:
    if isinstance(error, av.ExitError):
        return f"it gave no video for {PATIENCE:g} s"
    if isinstance(error, FileNotFoundError) and address.camera is not None:
        return "there is no camera of that number, and no such file"
    if isinstance(error, av.HTTPUnauthorizedError):
        return "it wants a user and a password, or other ones, as in rtsp://USER:PASSWORD@HOST/PATH"
    if address.name.endswith("://…"):
        return f"{error.strerror}. In a password, write / ? # as %2F %3F %23"
    if address.url.startswith(("https", "rtsps")) and type(error) in (av.error.OSError, OSError):
        return f"{error.strerror}. If it has a certificate of its own, name that in SSL_CERT_FILE"
    if isinstance(error, av.InvalidDataError | av.ArgumentError):
        return "it is not a video in a known format"
    return str(error.strerror)
