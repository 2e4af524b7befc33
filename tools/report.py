"""Write one HTML page for a run, or for several side by side."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from rexdet.tools._arguments import add_data, add_overwrite, path

    parser.add_argument("runs", type=path, nargs="+", metavar="RUN")
    parser.add_argument(
        "--out", type=path, metavar="FILE", help="default: report.html, in the run or else here"
    )
    add_data(parser)
    add_overwrite(parser)


def run(arguments: argparse.Namespace) -> None:
    from rexdet import report

    report(
        arguments.runs,
        arguments.out,
        data=arguments.data,
        images=arguments.images,
        overwrite=arguments.overwrite,
    )


if __name__ == "__main__":
    import _script

    _script.run("report")
