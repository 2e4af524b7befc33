"""CVAT's annotations.xml: for images, or for video with its frames."""

import re
from collections import defaultdict
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from ..... import limits
from .....problems import Problems
from .....structures.keypoints import Skeleton
from .....structures.outlines import one_polygon
from ....records import Record
from ....splits import split_in_file_name, split_named
from ...labels import COLUMNS, PICTURE, Labels, Picture, Shape
from ...parsing import number, numbers, peek, read_xml, stated_size, truth
from ...tree import Tree
from ..common.files import add_frames, write_xml
from ..common.geometry import ellipse, from_corner, painted, polygon, rectangle
from . import cvat_skeletons
from .cvat_marks import CORNER_KEYS, is_untouched

DESCRIPTION = "CVAT annotations.xml"
PICTURES = "images/{split}"
_Skeletons = dict[str, Skeleton]  # by `key_of` their labels


def find(tree: Tree, only: Path | None) -> list[Path]:
    files = [only] if only else tree.files(".xml")
    if len(files) > 100:  # a VOC set, whose files need not all be opened
        files = [file for file in files if "annotations" in file.name.lower()]
    return [file for file in files if re.search(rb"(?i)<annotations[\s>]", peek(file))]


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("CVAT", problems)
    declared: list[str] = []
    for file in files:
        split = split_in_file_name(file) or tree.split_of(file)
        with labels.noting_errors(file):
            root, first, first_box = read_xml(file), len(labels.pictures), len(labels.boxes)
            declared += [(name.text or "").strip() for name in root.iterfind(".//label/name")]
            way = root.findtext("meta/pictures")  # in labels that were written to be corrected
            elsewhere = [str(file.parent / way)] if way else []
            skeletons = cvat_skeletons.declared_skeletons(root, file, labels)
            for image in root.iterfind("image"):
                _read_image(image, file, elsewhere, split, skeletons, labels)
            if root.find("track") is not None:
                _read_tracks(root, file, split, skeletons, labels)
            if any(picture.untouched for picture in labels.pictures[first:]):
                # Then nothing shows that a person has looked at the pictures with no shapes either.
                with_shapes = set(labels.boxes[first_box + PICTURE :: len(COLUMNS)])
                for index, picture in enumerate(labels.pictures[first:], first):
                    picture.untouched |= index not in with_shapes
    labels.class_order = declared
    return labels


def _picture(file: Path, subset: str, split: str | None) -> Picture:
    pictures = file.parent / "images"
    folders = [str(pictures / subset), str(pictures), str(file.parent)]
    return Picture([], str(file), split_named(subset) or split, folders)


def _read_image(
    image: Any,
    file: Path,
    elsewhere: list[str],
    split: str | None,
    skeletons: _Skeletons,
    labels: Labels,
) -> None:
    picture = _picture(file, subset := image.get("subset", ""), split)
    if subset not in ("", "default") and not split_named(subset):
        labels.unused[f"subset {subset}"] += 1
    picture.folders = [*elsewhere, *picture.folders]
    picture.names, picture.line = [image.get("name", "")], image.line
    picture.size = stated_size(image.get("width"), image.get("height"))
    # CVAT changes `auto` to `semi-auto` once a person moves the shape.
    sources = {shape.get("source") for shape in image} or {image.get("source")}
    picture.by_model = sources == {"auto"}
    picture.untouched = is_untouched((shape, shape) for shape in image)
    index = labels.add_picture(picture)
    for shape in image:
        _add(shape, shape, index, skeletons, labels)


def _read_tracks(
    root: Any, file: Path, split: str | None, skeletons: _Skeletons, labels: Labels
) -> None:
    tracks = root.findall("track")
    if root.find("image") is not None or len({track.get("task_id") for track in tracks}) > 1:
        raise ValueError(
            "its tracks could be on the frames of several tasks; export each task by itself, or "
            "the project as 'CVAT for images'"
        )
    like = _picture(file, tracks[0].get("subset", root.findtext(".//subset") or ""), split)
    like.size = stated_size(*(root.findtext(f".//original_size/{n}") for n in ("width", "height")))
    start, stop = (int(number(root.findtext(f".//{n}_frame") or 0)) for n in ("start", "stop"))
    step = int(number((root.findtext(".//frame_filter") or "").partition("step=")[2] or 1)) or 1
    if (stop - start) // step > limits.FILES:
        raise ValueError(f"it has more than the limit of {limits.FILES:,} frames")
    shapes = defaultdict(list)
    for track in tracks:
        frames = sorted((int(shape.get("frame", "")), shape.line, shape) for shape in track)
        for frame, _, shape in frames:
            if not truth(shape.get("outside")):
                shapes[frame].append((shape, track))
        if any(b[0] - a[0] > step and not truth(a[2].get("outside")) for a, b in pairwise(frames)):
            message = "this track skips frames, in which its object is then taken for background"
            labels.problems.warn("track-with-gaps", file, message, track.line)
    folder = next(Path(path) for path in like.folders if Path(path).is_dir())
    names = {frame: f"frame_{frame:06}" for frame in [*range(start, stop + 1, step), *shapes]}
    at_hand = Tree(folder).pictures
    if not any(Path(path).stem.startswith("frame_") for path in at_hand):
        if at_hand and len(at_hand) != len(names):
            raise ValueError(f"it is for {len(names)} frames, but {folder} has {len(at_hand)}")
        names |= dict(zip(sorted(names), at_hand, strict=False))
    for frame, index in add_frames(labels, names, like).items():
        labels.pictures[index].untouched = is_untouched(shapes[frame])
        for shape, track in shapes[frame]:
            _add(shape, track, index, skeletons, labels)


def _add(element: Any, owner: Any, picture: int, skeletons: _Skeletons, labels: Labels) -> None:
    """Add a shape. Its `owner`, which has its class and group, is its track or else itself."""
    name, group = owner.get("label", "").strip(), owner.get("group_id", "").strip()
    group = None if group in ("", "0") else group
    file = labels.pictures[picture].source
    with labels.noting_errors(file, element.line):
        if element.tag == "tag":
            labels.unused["<tag>"] += 1
        elif element.tag in cvat_skeletons.TAGS:
            skeleton = skeletons.get(cvat_skeletons.key_of(name))
            cvat_skeletons.add_points(element, name, group, picture, skeleton, labels)
        elif not (shape := _shape(element)):
            labels.leave_out(file, f"a <{element.tag}>", element.line)
        elif not name:
            raise ValueError(f"a <{element.tag}> has no label")
        else:
            attributes = {one.get("name", ""): one.text for one in element.iterfind("attribute")}
            kind = labels.kind_from(attributes | {"occluded": element.get("occluded")})
            labels.add_shape(picture, name, shape, element.line, kind)
            if group:
                labels.put_in_group(picture, name, group)


def _shape(element: Any) -> Shape | None:
    def values(*names: str) -> list[float]:
        return [number(element.get(name)) for name in names]

    degrees = number(element.get("rotation") or 0)
    if element.tag == "box":
        return rectangle(values(*CORNER_KEYS), degrees)
    if element.tag == "polygon":
        return polygon(numbers(re.split("[,;]", element.get("points", ""))))
    if element.tag == "ellipse":
        x, y, rx, ry = values("cx", "cy", "rx", "ry")
        return ellipse(x, y, rx, ry, degrees)
    if element.tag == "mask":
        x, y, width, height = values("left", "top", "width", "height")
        corners, runs = from_corner(x, y, width, height), element.get("rle")
        return painted(corners, partial(_mask, runs, width, height)) if runs else Shape(corners)
    return None


def _mask(runs: str, width: float, height: float) -> np.ndarray:
    """Decode a mask. CVAT's runs go along the rows of its box, background first."""
    if not 0 < width * height <= limits.PICTURE_PIXELS or min(width, height) < 0:
        raise ValueError(f"its mask cannot be {width:g} x {height:g}")
    lengths = np.array(numbers(runs.split(",")))
    if not (lengths >= 0).all() or lengths.sum() > width * height:
        raise ValueError(f"its runs do not fit its size, {width:g} x {height:g}")
    pixels = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths.astype(int))
    return np.pad(pixels, (0, int(width) * int(height) - len(pixels))).reshape(int(height), -1)


def write(folder: Path, classes: list[str], splits: dict[str, list[Record]]) -> None:
    named = [(one.image.name, split, one) for split, records in splits.items() for one in records]
    write_xml(folder / "annotations.xml", annotations(classes, named))


def annotations(classes: list[str], named: list[tuple[str, str, Record]]) -> Element:
    """Return the XML's root. `named` has each picture's name, its split or "", and its record."""
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    splits = list(dict.fromkeys(split for _, split, _ in named if split))
    about = SubElement(SubElement(root, "meta"), "project" if splits else "task")
    if splits:  # a project has a task for each
        SubElement(about, "subsets").text = "\n".join(splits)
        tasks = SubElement(about, "tasks")
        for split in splits:
            SubElement(SubElement(tasks, "task"), "subset").text = split
    declared = SubElement(about, "labels")
    has_ignored = any(record.ignore.any() for *_, record in named)
    for name in classes:
        SubElement(label := SubElement(declared, "label"), "name").text = name
        if has_ignored:
            _declare_flags(label)
    for name, skeleton in zip(classes, named[0][2].skeletons if named else (), strict=False):
        if skeleton:
            cvat_skeletons.declare_skeleton(declared, name, skeleton)
    for place, (file_name, split, record) in enumerate(named):
        image = SubElement(root, "image", id=str(place), name=file_name)
        image.attrib |= {"subset": split} if split else {}
        image.attrib |= {"width": str(record.width), "height": str(record.height)}
        source = "auto" if record.labelled_by == "model" else "manual"
        if source == "auto" and not len(record):  # no shape is there to say so
            image.set("source", source)
        for row, name in enumerate(record.names):
            shape = SubElement(image, *_drawn(record, row), label=name, source=source, occluded="0")
            if record.ignore[row]:
                flag = "is_crowd" if record.crowd[row] else "difficult"
                SubElement(shape, "attribute", name=flag).text = "true"
            if record.named_keypoints(row):
                shape.set("group_id", group := str(row + 1))
                cvat_skeletons.write_skeleton(image, record, row, source=source, group_id=group)
    return root


def _declare_flags(label: Element) -> None:
    """Declare the attributes that mark an ignored object, as CVAT's readers know no others."""
    attributes = SubElement(label, "attributes")
    for flag in ("is_crowd", "difficult"):
        attribute = SubElement(attributes, "attribute")
        about = {"name": flag, "input_type": "checkbox", "default_value": "false"}
        for tag, text in (about | {"mutable": "False", "values": "false"}).items():
            SubElement(attribute, tag).text = text


def _drawn(record: Record, row: int) -> tuple[str, dict[str, str]]:
    """Return the tag of an object's shape, and what places it.

    A mask is traced along its pixels' edges, as CVAT's import of a project passes over `<mask>`.
    """
    [outline] = record[row].drawn_outlines()
    if points := one_polygon(outline, record.width, record.height, tolerance=0):
        pairs = zip(points[::2], points[1::2], strict=True)
        return "polygon", {"points": ";".join(f"{x:.3f},{y:.3f}" for x, y in pairs)}
    box, degrees = record.drawn_box(row)
    place = {tag: f"{x:.3f}" for tag, x in zip(CORNER_KEYS, box, strict=True)}
    return "box", place | ({"rotation": f"{degrees:.2f}"} if degrees else {})
