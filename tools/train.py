"""Train a detector."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from rexdet.tools._arguments import add_config, add_data, path

    add_config(parser)
    add_data(parser)
    parser.add_argument("--out", type=path, metavar="RUN", help="default: runs/CONFIG-DATA")
    parser.add_argument(
        "--resume", action="store_true", help="go on from the run's last checkpoint, if it has one"
    )
    parser.add_argument("--init", type=path, metavar="RUN_OR_FILE", help="start from these weights")
    parser.add_argument("--profile", action="store_true", help="print where the time goes")


def run(arguments: argparse.Namespace) -> None:
    from rexdet import train
    from rexdet.tools._arguments import settings

    train(
        out=arguments.out,
        resume=arguments.resume,
        init=arguments.init,
        profile=arguments.profile,
        **settings(arguments),
    )


if __name__ == "__main__":
    import _script

    _script.run("train")
