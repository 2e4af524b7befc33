"""Opens SAM 2.1, encodes pictures with it, and turns boxes and clicks into masks."""

import json
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from safetensors import SafetensorError
from safetensors.numpy import load_file

from ..errors import InputError, gist
from ..runtime.sessions import open_session
from ..storage.hub import find_weights
from ..structures.outlines import Patch
from .crops import Crop
from .decoder import ADDS, FIRST_CORNER, MASKS, PADDING, SECOND_CORNER, TAKES, build_decoder
from .encoder import CANVAS, build_encoder
from .layers import FEATURES

HUB_NAME = "facebook/sam2.1-hiera-tiny"
VARIABLE = "REXDET_SAM"  # a folder, or another name on the Hub
_ADVICE = (
    "With no network, copy its model.safetensors and config.json into a folder, and name that "
    f"folder in the variable {VARIABLE}."
)
_CELL = 4  # logits along a cell's side
_MARGIN = 2  # cells around a box in which a mask's stability is judged too
# The usual mask is stable if this share of it stays when its threshold goes from -DOUBT to DOUBT.
_STABLE, _DOUBT = 0.98, 0.05
_CLICK_REACH = 0.1  # of a box's side: how far a click that SAM passes over changes the mask
_STRIP = 256  # rows of a mask that are held as floats at a time


class Click(NamedTuple):
    """A point, in pixels of the picture, that belongs to the object or does not."""

    x: float
    y: float
    adds: bool


@dataclass(frozen=True, eq=False)
class Encoding:
    """What SAM has seen in one crop of a picture: 16 MB, for any number of objects."""

    crop: Crop
    features: dict[str, np.ndarray]


class Sam:
    """The published weights. Its two networks are built when they are first used."""

    def __init__(self) -> None:
        self.source = os.environ.get(VARIABLE) or HUB_NAME
        self.file = find_weights(self.source, _ADVICE)
        config_file = find_weights(self.source, _ADVICE, "config.json")
        try:
            config = json.loads(config_file.read_bytes())
            self._hiera = config["vision_config"]["backbone_config"]
            self._heads = config["mask_decoder_config"]["num_attention_heads"]
            self.canvas_side: int = self._hiera["image_size"][0]
            self._weights = load_file(self.file)
        except (OSError, ValueError, LookupError, TypeError, SafetensorError) as error:
            raise InputError(f"{self.source} holds no SAM 2: {gist(error)}\n{_ADVICE}") from None

    def encode(self, pixels: np.ndarray, crop: Crop) -> Encoding:
        """Encode a crop of a picture (H, W, 3), RGB. This takes seconds."""
        part = Image.fromarray(pixels[crop.y : crop.y + crop.height, crop.x : crop.x + crop.width])
        canvas = part.resize((self.canvas_side, self.canvas_side), Image.Resampling.BILINEAR)
        features = self._encoder.run(FEATURES, {CANVAS: np.asarray(canvas)})
        return Encoding(crop, dict(zip(FEATURES, features, strict=True)))

    def decoder_model(self) -> bytes:
        """Return what a `Decoder` is opened from, which may be in another process."""
        return build_decoder(self._weights, self.canvas_side // 16, self._heads)

    @cached_property
    def decoder(self) -> "Decoder":
        return Decoder(self.decoder_model())

    @cached_property
    def _encoder(self) -> Any:
        return open_session(build_encoder(self._weights, self._hiera))


class Decoder:
    """Makes a mask from an encoding and a prompt."""

    def __init__(self, model: bytes, threads: int | None = None) -> None:
        self._session = open_session(model, threads)

    def mask(
        self,
        encoding: Encoding,
        box: np.ndarray,
        clicks: Sequence[Click] = (),
        *,
        tight: bool = False,
    ) -> Patch:
        """Return the mask of the object in a box, cut to that box. It may have no pixel set.

        The box is x1 y1 x2 y2 in pixels of the picture, and lies in the encoding's crop. If it is
        `tight`, so that the object touches all its sides, the mask is stretched to reach them.
        """
        corner, sides = np.array(encoding.crop[:2]), np.array(encoding.crop[2:])
        grid = math.isqrt(len(encoding.features[FEATURES[0]]))
        corners = (np.reshape(box, (2, 2)) - corner) / sides
        points = (np.reshape([click[:2] for click in clicks], (-1, 2)) - corner) / sides
        # SAM was trained with its points moved by half a pixel of the canvas.
        points = np.vstack([points, corners, [0, 0]]) + 0.5 / (16 * grid)
        roles = [ADDS if click.adds else TAKES for click in clicks]
        roles += [FIRST_CORNER, SECOND_CORNER, PADDING]
        first = (np.floor(corners[0] * grid).astype(int) - _MARGIN).clip(0)
        last = (np.ceil(corners[1] * grid).astype(int) + _MARGIN).clip(max=grid)
        cells = np.arange(grid * grid).reshape(grid, grid)[first[1] : last[1], first[0] : last[0]]
        prompt = {
            "points": points.astype(np.float32),
            "roles": np.array(roles, np.int64),
            "cells": cells.ravel().astype(np.int64),
        }
        logits, quality = self._session.run(None, encoding.features | prompt)
        logits = logits.reshape(*cells.shape, 2, 2, 2, 2, MASKS).transpose(6, 0, 2, 4, 1, 3, 5)
        logits = _chosen(logits.reshape(MASKS, _CELL * len(cells), -1), quality[0])

        def in_logits(places: Any) -> np.ndarray:
            return ((np.reshape(places, (-1, 2)) - corner) / sides * grid - first) * _CELL

        reach = max(1, _CLICK_REACH * np.sqrt(np.ptp(in_logits(box), axis=0).prod()))
        for click in clicks:
            logits = _obeying(logits, in_logits(click[:2])[0], click.adds, reach)
        start = np.floor(box[:2] + 0.5).astype(int).clip(corner, corner + sides - 1)
        stop = np.floor(box[2:] + 0.5).astype(int).clip(start + 1, corner + sides)

        def pixels_of(span: np.ndarray) -> np.ndarray:
            """Return the mask between two corners in the picture, at the size of the box."""
            return _sampled(logits, in_logits(span), stop - start)

        pixels = pixels_of(np.array([start, stop]))
        if tight and pixels.any():
            xs, ys = (np.flatnonzero(pixels.any(axis)) for axis in (0, 1))
            pixels = pixels_of(start + np.array([[xs[0], ys[0]], [xs[-1] + 1, ys[-1] + 1]]))
        return Patch(int(start[0]), int(start[1]), pixels)


def _sampled(logits: np.ndarray, span: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Resize the logits between two corners (2, 2) to `size`, and tell which are positive."""
    xs, ys = (
        span[0, n] + (np.arange(size[n]) + 0.5) / size[n] * np.ptp(span[:, n]) for n in (0, 1)
    )
    columns = np.ascontiguousarray(_rows_at(logits.T, xs).T)
    return np.vstack([_rows_at(columns, ys[n : n + _STRIP]) > 0 for n in range(0, len(ys), _STRIP)])


def _chosen(logits: np.ndarray, quality: np.ndarray) -> np.ndarray:
    """Return the usual mask, or where its edge is in doubt the best of the others."""
    is_stable = (logits[0] > _DOUBT).sum() >= _STABLE * (logits[0] > -_DOUBT).sum()
    return logits[0 if is_stable else 1 + quality[1:].argmax()]


def _obeying(logits: np.ndarray, place: np.ndarray, adds: bool, reach: float) -> np.ndarray:
    """Return logits that agree with a click. Given a box too, SAM passes over about half of them.

    A bump is added around the click, so the new edge still follows what SAM has seen there.
    """
    sign = 1 if adds else -1
    lack = -sign * _rows_at(_rows_at(logits, place[1:]).T, place[:1]).item()
    if lack < 0:
        return logits
    ys, xs = np.indices(logits.shape) + 0.5
    bump = np.exp(-((xs - place[0]) ** 2 + (ys - place[1]) ** 2) / (2 * reach**2))
    return logits + sign * (2 * lack + 1) * bump


def _rows_at(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Interpolate between rows, of which the first spans the places from 0 to 1."""
    places = (places - 0.5).clip(0, len(values) - 1)
    above = places.astype(int)
    share = (places - above).astype(np.float32)[:, None]
    return values[above] * (1 - share) + values[np.minimum(above + 1, len(values) - 1)] * share
