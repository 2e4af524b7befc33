"""Write a data set in another layout, or bring in old MXNet weights and data."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from rexdet.tools._arguments import add_overwrite, number_within, path

    parser.add_argument(
        "file",
        type=path,
        nargs="+",
        metavar="FILE",
        help="data sets as for --data; or a .params, -symbol.json, .rec, .lst or .roidb",
    )
    parser.add_argument(
        "--out",
        type=path,
        metavar="PATH",
        required=True,
        help="a folder, or a .json or .safetensors file",
    )
    parser.add_argument(
        "--to", metavar="LAYOUT", type=str.lower, help="the folder's: coco, voc, yolo or cvat"
    )
    parser.add_argument(
        "--unlabelled",
        default="auto",
        metavar="RULE",
        help="pictures with no labels: background or skip",
    )
    parser.add_argument(
        "--size-clash",
        default="skip",
        metavar="RULE",
        help="pictures of another size than stated: keep or scale",
    )
    parser.add_argument("--model", metavar="NAME", help="its name in GluonCV's zoo")
    parser.add_argument("--classes", type=path, metavar="FILE", help="their names, a line each")
    parser.add_argument("--images", type=path, metavar="DIR", help="the pictures, if elsewhere")
    parser.add_argument(
        "--image-size",
        type=number_within(int, 32, 8192),
        metavar="N",
        help="the shorter side to predict at; default: GluonCV's",
    )
    add_overwrite(parser)


def run(arguments: argparse.Namespace) -> None:
    from rexdet import convert

    names = ("to", "model", "classes", "images", "image_size", "unlabelled", "size_clash")
    options = {name: getattr(arguments, name) for name in names}
    convert(arguments.file, arguments.out, overwrite=arguments.overwrite, **options)


if __name__ == "__main__":
    import _script

    _script.run("convert")
