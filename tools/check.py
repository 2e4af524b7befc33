"""Show what a data set holds, and what is wrong with it."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from rexdet.tools._arguments import add_config, add_data, path

    add_data(parser)
    add_config(parser, default="rexdet_r18")
    parser.add_argument("--json", type=path, metavar="FILE", help="write the findings here too")
    parser.add_argument(
        "--sheet",
        type=path,
        metavar="FILE",
        help="the picture of samples with their boxes; default: runs/check-DATA.jpg",
    )


def run(arguments: argparse.Namespace) -> None:
    from rexdet.config.settings.build import read_data
    from rexdet.core.data.inspection import describe
    from rexdet.core.files import write_json
    from rexdet.tools._arguments import read_config
    from rexdet.utils.display.sheet import write_sheet
    from rexdet.utils.display.tables import print_description

    config = read_config(arguments)
    data = read_data(config)
    description = describe(data, config.image_size)
    sheet = write_sheet(data, arguments.sheet)
    if arguments.json:
        write_json(arguments.json, {**description, "sheet": sheet and str(sheet)})
    print_description(description)
    if sheet:
        print(f"Sample pictures with their boxes are in {sheet}")
    data.problems.raise_errors()


if __name__ == "__main__":
    import _script

    _script.run("check")
