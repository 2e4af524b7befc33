"""List the labels that are probably wrong, the likeliest first."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from rexdet.tools._arguments import add_checkpoint, add_data, add_overwrite, path

    add_checkpoint(parser)
    add_data(parser)
    parser.add_argument("--split", metavar="NAME", default="all", help="all, train, val or test")
    parser.add_argument("--json", type=path, metavar="FILE", help="write every finding here")
    parser.add_argument(
        "--out", type=path, metavar="PAGE", default="audit.html", help="default: audit.html"
    )
    add_overwrite(parser)


def run(arguments: argparse.Namespace) -> None:
    from rexdet import audit

    options = {name: getattr(arguments, name) for name in ("images", "json", "out", "overwrite")}
    audit(arguments.checkpoint, arguments.data, arguments.split, **options)


if __name__ == "__main__":
    import _script

    _script.run("audit")
