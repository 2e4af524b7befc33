"""Bring in GluonCV's weights, or MXNet's and SimpleDet's data."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from rexdet.tools._arguments import number_within, path

    parser.add_argument(
        "file", type=path, metavar="FILE", help=".params, -symbol.json, .rec, .lst or .roidb"
    )
    parser.add_argument(
        "--out", type=path, metavar="PATH", required=True, help="a folder, or a .safetensors file"
    )
    parser.add_argument("--model", metavar="NAME", help="its name in GluonCV's zoo")
    parser.add_argument("--classes", type=path, metavar="FILE", help="their names, a line each")
    parser.add_argument("--images", type=path, metavar="DIR", help="a .lst's or .roidb's pictures")
    parser.add_argument(
        "--image-size",
        type=number_within(int, 32, 8192),
        metavar="N",
        help="the shorter side to predict at; default: GluonCV's",
    )


def run(arguments: argparse.Namespace) -> None:
    from rexdet import convert

    options = {
        name: getattr(arguments, name) for name in ("model", "classes", "images", "image_size")
    }
    convert(arguments.file, arguments.out, **options)


if __name__ == "__main__":
    import _script

    _script.run("convert")
