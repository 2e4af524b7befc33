"""Train briefly at a rising learning rate, and suggest one. It changes no run."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from rexdet.tools._arguments import add_config, add_data, add_overwrite, number_within, path

    add_config(parser)
    add_data(parser)
    parser.add_argument("--init", type=path, metavar="RUN_OR_FILE", help="start from these weights")
    parser.add_argument(
        "--updates",
        type=number_within(int, 20, 10**5),
        metavar="N",
        default=150,
        help="at most (150)",
    )
    parser.add_argument(
        "--out", type=path, metavar="FILE", default="find_lr.png", help="default: find_lr.png"
    )
    parser.add_argument("--json", type=path, metavar="FILE", help="write the curve here too")
    add_overwrite(parser)


def run(arguments: argparse.Namespace) -> None:
    from rexdet import find_lr
    from rexdet.core.names import printable
    from rexdet.tools._arguments import settings

    found = find_lr(
        init=arguments.init,
        updates=arguments.updates,
        plot=arguments.out,
        json=arguments.json,
        overwrite=arguments.overwrite,
        **settings(arguments),
    )
    print(f"The loss against the rate is in {printable(arguments.out)}")
    print(f"Suggested: --set optimizer.lr={found['suggested_lr']:g}")


if __name__ == "__main__":
    import _script

    _script.run("find_lr")
