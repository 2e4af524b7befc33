"""Show what a data set holds, and what is wrong with it."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from rexdet.tools._arguments import add_config, add_data, add_overwrite, path

    add_data(parser)
    add_config(parser, default="rexdet_r18")
    parser.add_argument("--json", type=path, metavar="FILE", help="write the findings here too")
    parser.add_argument(
        "--sheet",
        type=path,
        metavar="FILE",
        help="the picture of samples with their boxes; default: runs/check-DATA.jpg",
    )
    add_overwrite(parser)


def run(arguments: argparse.Namespace) -> None:
    from rexdet import check
    from rexdet.core.names import printable
    from rexdet.core.problems import Problem, Problems
    from rexdet.tools._arguments import settings
    from rexdet.utils.display.tables import print_description

    findings = check(
        sheet=arguments.sheet,
        json=arguments.json,
        overwrite=arguments.overwrite,
        **settings(arguments),
    )
    print_description(findings)
    if findings["sheet"]:
        print(f"Sample pictures with their boxes are in {printable(findings['sheet'])}")
    Problems(Problem(**one) for one in findings["problems"]).raise_errors()


if __name__ == "__main__":
    import _script

    _script.run("check")
