"""Generated pictures with their boxes: separate scenes, copies, clips and fixed cameras.

A picture is a pair of its pixels and its objects, each a class's number and x, y, width, height.
"""

import json

import cv2
import numpy as np

from rexdet.core.data.shapes import CLASSES, draw_shapes

SIDE = 128


def scenes(count, seed=0, side=SIDE):
    return [draw_shapes(side, side, np.random.default_rng([seed, n])) for n in range(count)]


def ground(seed, width=SIDE, height=SIDE):
    corners = np.random.default_rng([7, seed]).integers(0, 110, (4, 4, 3), dtype=np.uint8)
    return cv2.resize(corners, (width, height), interpolation=cv2.INTER_CUBIC)


def painted(background, things, rng):
    """`things` have a class, a centre, a radius and a colour. The sensor adds some noise."""
    pixels, objects = background.copy(), []
    for label, (x, y), radius, colour in things:
        x, y, radius, colour = int(x), int(y), int(radius), [int(value) for value in colour]
        if label:
            cv2.rectangle(pixels, (x - radius, y - radius), (x + radius, y + radius), colour, -1)
        else:
            cv2.circle(pixels, (x, y), radius, colour, -1)
        objects.append((int(label), [x - radius, y - radius, 2 * radius + 1, 2 * radius + 1]))
    noise = rng.integers(-3, 4, pixels.shape, np.int16)
    return (pixels + noise).clip(0, 255).astype(np.uint8), objects


def clip(frames, seed, speed=2, background=None):
    """Three shapes that drift and bounce off the edges."""
    rng = np.random.default_rng([1, seed])
    background = ground(seed) if background is None else background
    labels, radii, colours = (
        rng.integers(0, 2, 3),
        rng.integers(9, 18, 3),
        rng.integers(120, 256, (3, 3)),
    )
    room = SIDE - 40
    starts, angles = rng.uniform(0, room, (3, 2)), rng.uniform(0, 2 * np.pi, 3)
    steps = speed * np.c_[np.cos(angles), np.sin(angles)]
    places = (20 + abs((starts + n * steps + room) % (2 * room) - room) for n in range(frames))
    return [painted(background, zip(labels, at, radii, colours, strict=True), rng) for at in places]


def belt(count, seed=0, radius=10, size=(SIDE, SIDE)):
    """Two parts of one kind at a time, anywhere before one ground."""
    rng, background = np.random.default_rng([2, seed]), ground(99, *size)
    places = rng.uniform(15, np.array(size) - 15, (count, 2, 2))
    return [painted(background, [(0, at, radius, (200,) * 3) for at in two], rng) for two in places]


def chess(moves, seed=0):
    """A game, in which each picture differs from the last by one piece."""
    rng = np.random.default_rng([3, seed])
    squares = np.kron(np.indices((8, 8)).sum(0) % 2, np.ones((32, 32)))
    board = np.uint8([[180, 140, 100], [235, 215, 180]])[squares.astype(int)]
    places, pictures = [*range(16), *range(48, 64)], []
    for _ in range(moves):
        places[rng.integers(32)] = rng.choice(np.setdiff1d(range(64), places))
        pieces = [
            (
                n // 16,
                (32 * (place % 8) + 16, 32 * (place // 8) + 16),
                11,
                (30 + 220 * (n // 16),) * 3,
            )
            for n, place in enumerate(places)
        ]
        pictures.append(painted(board, pieces, rng))
    return pictures


def noisy(picture, seed):
    """The same moment in another frame."""
    return painted(picture[0], [], np.random.default_rng(seed))[0], picture[1]


def _resized(picture):
    pixels, objects = picture
    smaller = cv2.resize(pixels, None, fx=0.75, fy=0.75, interpolation=cv2.INTER_AREA)
    return smaller, [(label, [0.75 * value for value in box]) for label, box in objects]


def _mirrored(picture):
    pixels, objects = picture
    width = pixels.shape[1]
    return pixels[:, ::-1], [(label, [width - x - w, y, w, h]) for label, (x, y, w, h) in objects]


def _compressed(picture):
    content = cv2.imencode(".jpg", picture[0], (cv2.IMWRITE_JPEG_QUALITY, 50))[1]
    return cv2.imdecode(content, cv2.IMREAD_COLOR), picture[1]


COPIES = {
    "identical": lambda picture: picture,
    "compressed": _compressed,
    "resized": _resized,
    "lighter": lambda picture: (cv2.convertScaleAbs(picture[0], alpha=1.2, beta=10), picture[1]),
    "mirrored": _mirrored,
}


def save(folder, pictures, prefix="", by="", suffix=".png"):
    """Writes them as COCO, named by their keys, or for a list by `prefix` and their place."""
    if not isinstance(pictures, dict):
        pictures = {f"{prefix}{n:03}": picture for n, picture in enumerate(pictures)}
    images, annotations = [], []
    for number, (name, (pixels, objects)) in enumerate(pictures.items()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / f"{name}{suffix}"), pixels)
        height, width = pixels.shape[:2]
        images.append({"id": number, "file_name": name + suffix, "width": width, "height": height})
        annotations += [{"image_id": number, "category_id": c, "bbox": box} for c, box in objects]
    categories = [{"id": number, "name": name} for number, name in enumerate(CLASSES)]
    content = {"images": images, "categories": categories, "annotations": annotations}
    (folder / "labels.json").write_text(json.dumps({"info": {"description": by}, **content}))
    return folder


def named(prefix, pictures):
    return {f"{prefix}_{n:03}": picture for n, picture in enumerate(pictures)}
