"""Choose the pictures that are most worth labelling next."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from rexdet.tools._arguments import add_checkpoint, add_data, add_overwrite, number_within, path

    add_checkpoint(parser)
    parser.add_argument("pool", type=path, nargs="+", metavar="POOL", help="pictures or folders")
    parser.add_argument("--count", type=number_within(int, 1, 10**7), metavar="N", required=True)
    parser.add_argument("--json", type=path, metavar="FILE", help="write the list here too")
    parser.add_argument("--copy", type=path, metavar="DIR", help="copy the pictures here")
    add_data(parser)
    add_overwrite(parser)


def run(arguments: argparse.Namespace) -> None:
    from rexdet import suggest

    names = ("json", "copy", "data", "images", "overwrite")
    options = {name: getattr(arguments, name) for name in names}
    suggest(arguments.checkpoint, arguments.pool, arguments.count, **options)


if __name__ == "__main__":
    import _script

    _script.run("suggest")
