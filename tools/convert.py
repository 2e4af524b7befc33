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
    from rexdet.core.data.reading.formats import TO_CONVERT
    from rexdet.core.errors import InputError
    from rexdet.core.legacy.classes import ClassNames

    file, kind = arguments.file, arguments.file.suffix.lower()
    for given in (file, arguments.classes):
        if given and not given.is_file():
            raise InputError(f"{given} is not a file")
    if not file.stat().st_size:
        raise InputError(f"{file} is empty")
    names = ClassNames.read(arguments.classes)
    if kind in TO_CONVERT:
        from rexdet.core.legacy.datasets import convert_data

        convert_data(file, arguments.out, names, arguments.images)
    elif kind in (".params", ".json"):
        from rexdet.core.legacy.detectors import convert_detector

        convert_detector(file, arguments.out, arguments.model, names, arguments.image_size)
    else:
        raise InputError(f"{file} is none of .params, -symbol.json, {', '.join(TO_CONVERT)}")


if __name__ == "__main__":
    import _script

    _script.run("convert")
