"""Arguments that several commands take."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any


def path(text: str) -> Path:
    if not text:  # as from a shell variable that is not set; it would mean the working directory
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser()


def number_within(kind: type, low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        value: float = kind(text.replace(",", "."))
        if not low <= value <= high:
            raise argparse.ArgumentTypeError(f"{text} is not from {low} to {high}")
        return value

    return number


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        type=path,
        action="append",
        metavar="PATH",
        help="a folder, label file or .zip; may be repeated, with corrections last",
    )
    parser.add_argument(
        "--images", type=path, metavar="DIR", help="the pictures, if not beside the labels"
    )


def add_config(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    parser.add_argument(
        "--config",
        metavar="FILE_OR_NAME",
        required=not default,
        default=default,
        help="a config file, or a shipped one's name, such as rexdet_r18",
    )
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        nargs="+",
        action="extend",
        default=[],
        help="change settings; may be repeated",
    )


def add_checkpoint(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--checkpoint",
        type=path,
        metavar="RUN_OR_FILE",
        required=True,
        help="a checkpoint, a run folder for its best, or coco for a ready detector",
    )


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="let an output replace a file that this command did not write; never an input",
    )


def add_prediction_controls(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tile",
        type=int,
        metavar="N",
        help="look at windows of N pixels, or with 0 at none; default: as in training",
    )
    parser.add_argument(
        "--image-size",
        type=int,
        metavar="N",
        help="the longer side that the detector sees; default: as in training",
    )
    parser.add_argument(
        "--nms-iou",
        type=number_within(float, 0, 1),
        metavar="X",
        help="of two boxes that overlap more, one is kept; default: as in training",
    )
    parser.add_argument(
        "--max-detections",
        type=number_within(int, 1, 100_000),
        metavar="N",
        help="the most in one picture; default: enough for the densest picture, up to 3,000",
    )


def prediction_controls(arguments: argparse.Namespace) -> dict[str, Any]:
    """What `add_prediction_controls` read, as a workflow's keyword arguments."""
    names = ("tile", "image_size", "nms_iou", "max_detections")
    return {name: getattr(arguments, name) for name in names}


def settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """What `add_config` and `add_data` read, as a workflow's keyword arguments."""
    images = {"images": arguments.images} if arguments.images else {}
    return {
        "config": arguments.config,
        "data": arguments.data,
        "overrides": arguments.set,
        **images,
    }
