"""Score a checkpoint on pictures that it has not seen: AP, its interval, precision and recall."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from rexdet.tools._arguments import (
        add_checkpoint,
        add_data,
        add_overwrite,
        add_prediction_controls,
        number_within,
        path,
    )

    add_checkpoint(parser)
    add_data(parser)
    parser.add_argument("--split", metavar="NAME", default="val", help="val, train, test or all")
    parser.add_argument(
        "--min-score",
        type=number_within(float, 0, 1),
        metavar="S",
        help="the threshold for precision and recall; default: the checkpoint's",
    )
    parser.add_argument(
        "--recall",
        type=number_within(float, 0, 1),
        metavar="R",
        help="find the highest threshold that gives this recall",
    )
    add_prediction_controls(parser)
    parser.add_argument("--json", type=path, metavar="FILE", help="write the figures here too")
    add_overwrite(parser)


def run(arguments: argparse.Namespace) -> None:
    from rexdet import evaluate
    from rexdet.tools._arguments import prediction_controls
    from rexdet.utils.display.tables import print_scores

    scores = evaluate(
        arguments.checkpoint,
        arguments.data,
        arguments.split,
        images=arguments.images,
        min_score=arguments.min_score,
        recall=arguments.recall,
        json=arguments.json,
        overwrite=arguments.overwrite,
        **prediction_controls(arguments),
    )
    print_scores(scores)


if __name__ == "__main__":
    import _script

    _script.run("evaluate")
