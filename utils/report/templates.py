"""The pages' templates, which escape all that is put into them."""

import base64
import math
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np

from ...core.files import write_output


def write_page(path: Path, template: str, **values: Any) -> None:
    """Fill a template of this folder with the values, and write it to `path`."""
    write_output(path, _pages().get_template(template).render(**values).encode(errors="replace"))


def as_jpeg(image: np.ndarray) -> str:
    """Return an RGB picture as a JPEG file in base64."""
    _, jpeg = cv2.imencode(".jpg", image[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 80))
    return base64.b64encode(jpeg.tobytes()).decode()


@cache
def _pages() -> jinja2.Environment:
    """Return the one environment, which compiles each template once."""
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["figure"] = _figure
    return pages


def _figure(value: Any) -> str:
    """Format a figure. COCO's -1 and NaN both mean that there is nothing to measure."""
    return "n/a" if value is None or math.isnan(value) or value < 0 else f"{value:.3f}"


def as_points(points: np.ndarray) -> str:
    """Return (P, 2) points as an SVG polygon lists them."""
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
