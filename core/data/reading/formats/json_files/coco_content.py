"""What a COCO file holds, and the box and outline that an annotation stands for."""

import re
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ..... import limits
from .....problems import DataError
from .....structures.outlines import bounds_of
from .....structures.transform import Transform
from ...details.keypoints import box_around
from ...labels import Picture, Shape
from ...parsing import decode_json, number, numbers, read_json, read_text
from ..common.geometry import from_centre, from_corner, polygon, rectangle

Scalar = int | float | str | None
_Flag = Scalar | bool
_CVAT_DEFAULTS = ({"occluded": False}, {"occluded": False, "rotation": 0})
_SAMPLE = 50_000  # annotations
_BOX_MODES = ("XYXY_ABS", "XYWH_ABS", "XYXY_REL", "XYWH_REL", "XYWHA_ABS")  # Detectron2's, from 0


class Image(msgspec.Struct, gc=False):
    id: Scalar
    file_name: str
    width: Scalar = None
    height: Scalar = None
    split: Any = None
    model_labelled: _Flag = False
    not_exhaustive_category_ids: list[Scalar] | None = None  # LVIS: classes left unlabelled


class _Outlined(msgspec.Struct, gc=False):
    segmentation: msgspec.Raw = msgspec.Raw(b"null")


class Annotation(_Outlined, gc=False, kw_only=True):
    id: Any = None
    image_id: Scalar
    category_id: Scalar
    bbox: tuple[float | str | None, ...] | None = None
    area: Scalar = None
    iscrowd: _Flag = 0
    ignore: _Flag = 0
    difficult: _Flag = 0
    any_class: _Flag = 0
    bbox_mode: Scalar = None
    attributes: Any = None
    rotation: Any = None
    corners: Any = None  # of a rotated box: x y x y ...
    keypoints: Any = None
    num_keypoints: Any = None
    model_mask: _Flag = 0


class Category(msgspec.Struct):
    id: Scalar
    name: str | int
    keypoints: Any = None  # their names
    skeleton: Any = None
    flip_idx: Any = None
    sigmas: Any = None


class File(msgspec.Struct):
    images: list[Image]
    categories: list[Category]
    annotations: list[Annotation] = []
    info: Any = None


class _KnownAnnotation(Annotation, gc=False, forbid_unknown_fields=True):
    pass


class _KnownFile(File):
    annotations: list[_KnownAnnotation] = []  # type: ignore[assignment]


class _Unparsed(msgspec.Struct):
    annotations: list[msgspec.Raw] = []


def read_content(file: Path) -> tuple[File, list[str]]:
    """Read a COCO file, and list its annotations' unknown fields. A large file is sampled."""
    text = read_text(file, limits.JSON_BYTES)
    with suppress(DataError):
        return decode_json(text, _KnownFile, file), []
    content = decode_json(text, File, file)
    unparsed = decode_json(text, _Unparsed, file).annotations
    sample = map(msgspec.json.decode, unparsed[:: len(unparsed) // _SAMPLE + 1])
    fields = {name for one in sample for name, value in one.items() if value}
    return content, sorted(fields - set(Annotation.__struct_fields__))


class _OutlinesOnly(msgspec.Struct):
    annotations: list[_Outlined] = []


class Outlines:
    """The outlines of COCO files. They are most of a file, so they are read only when asked for."""

    def __init__(self) -> None:
        self.files: dict[Path, tuple[int, int]] = {}
        self.count = 0

    def __getitem__(self, index: int) -> Any:
        return outline_of(self._undecoded[index])

    def text(self, index: int) -> bytes:
        return b"".join(bytes(self._undecoded[index].segmentation).split())

    def __getstate__(self) -> dict[str, Any]:
        return {"files": self.files, "count": self.count}

    @cached_property
    def _undecoded(self) -> list[_Outlined]:
        for file, version in self.files.items():
            if not file.exists() or version_of(file) != version:
                raise DataError(file, "it has changed since its boxes were read; start again")
        return [one for file in self.files for one in read_json(file, _OutlinesOnly).annotations]


def version_of(file: Path) -> tuple[int, int]:
    return file.stat().st_size, file.stat().st_mtime_ns


def key_of(value: Scalar) -> Scalar:
    """Normalise an id, so that 7, 7.0 and "7" are one key. "07" is another."""
    is_whole = isinstance(value, str) and re.fullmatch(r"0|-?[1-9][0-9]{0,99}", value)
    return int(str(value)) if is_whole else value


def outline_of(one: _Outlined) -> Any:
    """Return an annotation's outline: a list of polygons, an RLE, or None."""
    return outline_in(msgspec.json.decode(one.segmentation))


def outline_in(outline: Any) -> Any:
    """Return the value of a `segmentation` as a list of polygons, an RLE, or None."""
    if not outline or not isinstance(outline, list):
        return outline if isinstance(outline, dict) and outline else None
    parts = outline if all(isinstance(part, list) for part in outline) else [outline]
    return [numbers(part) for part in parts]


def usual_boxes(annotations: list[Annotation]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return corners (N, 4), areas, and which rows they hold for: plain boxes with no flags."""
    usual = [
        one.bbox is not None
        and len(one.bbox) == 4
        and one.bbox_mode is None
        and not (one.iscrowd or one.ignore or one.difficult or one.rotation)
        and not (one.corners or one.keypoints or one.model_mask)
        and (not one.attributes or one.attributes in _CVAT_DEFAULTS)
        for one in annotations
    ]
    boxes: Any = (
        one.bbox if ok else (0, 0, 0, 0) for one, ok in zip(annotations, usual, strict=True)
    )
    try:
        corners = np.fromiter(chain.from_iterable(boxes), float).reshape(-1, 4)
        areas = np.array([one.area or 0 for one in annotations], float)
    except (ValueError, TypeError, OverflowError):  # such as a decimal comma
        return np.zeros((len(usual), 4)), np.zeros(len(usual)), np.zeros(len(usual), bool)
    with np.errstate(all="ignore"):
        corners[:, 2:] += corners[:, :2]
    return corners, areas, np.array(usual, bool)


def shape_of(one: Annotation, picture: Picture) -> Shape:
    """Return an annotation's box, with its corners if it is a rotated one."""
    box: Any = one.bbox
    if not box and not outline_of(one) and any(numbers(one.keypoints or [])[2::3]):
        return Shape(box_around(numbers(one.keypoints)))
    if not box:
        return Shape(_corners_of_outline(outline_of(one), picture))
    if one.bbox_mode is not None:
        return _shape_in_mode(numbers(box), one.bbox_mode, picture)
    if len(box) != 4:
        raise ValueError(f"its bbox has {len(box)} numbers, not 4")
    x, y, width, height = numbers(box)
    # CVAT writes a turned box unturned, and a polygon's or mask's box as it is.
    degrees = one.attributes.get("rotation") if type(one.attributes) is dict else one.rotation
    if degrees and not outline_of(one):
        return rectangle(from_corner(x, y, width, height), number(degrees))
    is_rotated = isinstance(one.corners, list) and len(one.corners) == 8
    turned = numbers(one.corners) if is_rotated else None
    return Shape((x, y, x + width, y + height), turned=turned)


def _corners_of_outline(outline: Any, picture: Picture) -> Any:
    if not outline:
        raise ValueError("it has neither a bbox nor a polygon")
    if isinstance(outline, list):
        return polygon(*outline).box
    bounds, size = bounds_of(outline), outline["size"][::-1]
    if not picture.size or not all(size):
        return bounds
    # An RLE covers the whole picture, though perhaps at another resolution.
    return Transform.resize(size, picture.size).boxes(np.array(bounds))


def _shape_in_mode(box: list[float], written: Scalar, picture: Picture) -> Shape:
    modes = (
        m for i, m in enumerate(_BOX_MODES) if key_of(written) == i or m in str(written).upper()
    )
    mode = next(modes, None)
    if mode is None or len(box) != 4 + (mode == "XYWHA_ABS"):
        raise ValueError(f"no bbox of {len(box)} numbers has the bbox_mode {written!r}")
    if mode == "XYWHA_ABS":  # its angle runs anticlockwise
        return rectangle(from_centre(*box[:4]), -box[4])
    if mode.endswith("REL"):
        if picture.size is None:
            raise ValueError(f"the bbox_mode {mode} needs the image's width and height")
        box = [value * side for value, side in zip(box, picture.size * 2, strict=True)]
    return Shape(box if mode.startswith("XYXY") else from_corner(*box))
