"""Where a camera or a stream is, and how to name it without its password."""

import os
import re
from dataclasses import dataclass, field

from ...errors import InputError
from ...names import without_secrets

_SCHEMES = ("rtsp", "rtsps", "http", "https")
# `Path` makes one slash of the two. A single letter is a drive.
_URL = re.compile(rf"(?is)([a-z][a-z0-9+.-]+(?=://)|{'|'.join(_SCHEMES)}):/+(.*)")
_CAMERA = re.compile(r"(?:/dev/video)?([0-9]{1,3})")


@dataclass(frozen=True)
class Address:
    """A camera or a stream. As text it is its `name`, which is safe to show and to store."""

    name: str
    url: str = field(default="", repr=False)  # for FFmpeg alone
    camera: int | None = None  # its number

    def __str__(self) -> str:
        return self.name

    @property
    def file_name(self) -> str:
        """A name for its drawn video."""
        return "stream.mp4" if self.camera is None else f"camera-{self.camera}.mp4"


def as_address(given: object) -> Address | None:
    """Return the camera or stream that `given` names, or None if it names neither.

    A number is a camera's, unless it is text and a file or folder has that name.
    """
    if type(given) is int:
        return Address(f"camera {given}", camera=given)
    if not isinstance(given, str | os.PathLike):
        return None
    text = os.fsdecode(given).strip()
    if camera := _CAMERA.fullmatch(text):
        is_file = text.isdigit() and (os.path.exists(text) or not isinstance(given, str))
        return None if is_file else as_address(int(camera[1]))
    if not (match := _URL.fullmatch(text)):
        return None
    scheme = match[1].lower()
    url = f"{scheme}://{match[2]}"
    if scheme not in _SCHEMES:
        known = ", ".join(f"{one}://" for one in _SCHEMES)
        raise InputError(f"{without_secrets(url)}: a stream's address begins with one of {known}")
    return Address(without_secrets(url), url)
