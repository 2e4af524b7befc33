"""Detect objects in pictures."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from rexdet.tools._arguments import add_checkpoint, number_within, path

    add_checkpoint(parser)
    parser.add_argument("pictures", type=path, nargs="+", metavar="IMAGE_OR_FOLDER")
    parser.add_argument(
        "--min-score",
        type=number_within(float, 0, 1),
        metavar="S",
        help="default: the checkpoint's, which had the best F1",
    )
    parser.add_argument("--json", type=path, metavar="FILE", help="write the detections here")
    parser.add_argument("--csv", type=path, metavar="FILE", help="write counts by class here")
    parser.add_argument("--coco", type=path, metavar="FILE", help="write them as COCO labels here")
    parser.add_argument("--draw", type=path, metavar="DIR", help="write pictures with boxes here")


def run(arguments: argparse.Namespace) -> None:
    from rexdet import predict

    outputs = {name: getattr(arguments, name) for name in ("json", "csv", "coco", "draw")}
    predict(arguments.checkpoint, arguments.pictures, min_score=arguments.min_score, **outputs)


if __name__ == "__main__":
    import _script

    _script.run("predict")
