"""Score a checkpoint with COCO's twelve figures, and AP per class."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from rexdet.tools._arguments import add_checkpoint, add_data, add_prediction_controls, path

    add_checkpoint(parser)
    add_data(parser)
    parser.add_argument("--split", metavar="NAME", default="val", help="val, train, test or all")
    add_prediction_controls(parser)
    parser.add_argument("--json", type=path, metavar="FILE", help="write the figures here too")


def run(arguments: argparse.Namespace) -> None:
    from rexdet import evaluate
    from rexdet.core.files import write_json
    from rexdet.tools._arguments import prediction_controls
    from rexdet.utils.display.tables import print_scores

    scores = evaluate(
        arguments.checkpoint,
        arguments.data,
        arguments.split,
        images=arguments.images,
        **prediction_controls(arguments),
    )
    print_scores(scores)
    if arguments.json:
        write_json(arguments.json, scores)


if __name__ == "__main__":
    import _script

    _script.run("evaluate")
