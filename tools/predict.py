"""Detect objects in pictures and videos."""

import argparse

_OUTPUTS = (
    ("--json", "FILE", "write the detections here"),
    ("--csv", "FILE", "write counts by class here, for each picture or frame"),
    ("--draw", "DIR", "write the pictures and videos with their detections here"),
    ("--coco", "FILE", "write them as COCO labels here"),
    ("--label-studio", "FILE", "write labels to correct, as Label Studio imports them"),
    ("--cvat", "FILE", "write labels to correct, as CVAT imports them"),
    ("--yolo", "DIR", "write labels to correct, as YOLO tools import them"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from rexdet.tools._arguments import (
        add_checkpoint,
        add_overwrite,
        add_prediction_controls,
        number_within,
        path,
    )

    def score(text: str) -> float | str:
        return text if text == "per-class" else number_within(float, 0, 1)(text)

    add_checkpoint(parser)
    parser.add_argument(
        "pictures", type=path, nargs="+", metavar="IMAGE_OR_FOLDER", help="or a video"
    )
    parser.add_argument(
        "--min-score",
        type=score,
        metavar="S",
        help="a number, or per-class; default: the checkpoint's, which had the best F1",
    )
    parser.add_argument("--classes", metavar="A,B", help="look only for these")
    add_prediction_controls(parser)
    parser.add_argument(
        "--every", type=int, default=1, metavar="N", help="look at every Nth frame of a video"
    )
    parser.add_argument(
        "--track", action="store_true", help="follow objects through a video, and count each once"
    )
    for flag, metavar, text in _OUTPUTS:
        parser.add_argument(flag, type=path, metavar=metavar, help=text)
    add_overwrite(parser)


def run(arguments: argparse.Namespace) -> None:
    from rexdet import predict
    from rexdet.tools._arguments import prediction_controls

    outputs = [flag[2:].replace("-", "_") for flag, _, _ in _OUTPUTS]
    names = ["min_score", "classes", "every", "track", "overwrite", *outputs]
    options = {name: getattr(arguments, name) for name in names} | prediction_controls(arguments)
    predict(arguments.checkpoint, arguments.pictures, return_rows=False, **options)


if __name__ == "__main__":
    import _script

    _script.run("predict")
