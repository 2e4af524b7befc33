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
    from rexdet.core.errors import InputError, some_of
    from rexdet.core.files import write_json
    from rexdet.core.storage.checkpoint import open_checkpoint
    from rexdet.tools.workflows.prediction import predict_files, protect_labels

    if arguments.coco:
        protect_labels(arguments.coco)
    checkpoint = open_checkpoint(arguments.checkpoint)
    results = predict_files(checkpoint, arguments.pictures, arguments.min_score, arguments.draw)
    if arguments.json:
        write_json(arguments.json, results.as_json())
    if arguments.csv:
        results.write_csv(arguments.csv)
    if arguments.coco:
        results.write_coco(arguments.coco)
    if results.unreadable:
        raise InputError(f"{len(results.found)} done, but not {some_of(results.unreadable)}")


if __name__ == "__main__":
    import _script

    _script.run("predict")
