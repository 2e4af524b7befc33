"""Write an ONNX file that takes a picture and gives boxes."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from rexdet.tools._arguments import add_checkpoint, add_data, add_overwrite, path

    add_checkpoint(parser)
    parser.add_argument("--onnx", type=path, metavar="FILE", required=True)
    parser.add_argument(
        "--check",
        type=path,
        nargs="+",
        default=[],
        metavar="IMAGE",
        help="compare with MXNet on these too",
    )
    parser.add_argument(
        "--int8",
        action="store_true",
        help="a smaller, faster file, calibrated and scored on the run's data or on --data",
    )
    parser.add_argument(
        "--plain",
        metavar="HEIGHTxWIDTH",
        help="a batch of this size in, with no resizing or NMS: for OpenCV, OpenVINO and TensorRT",
    )
    add_data(parser)
    add_overwrite(parser)


def run(arguments: argparse.Namespace) -> None:
    from rexdet import export

    names = ("check", "int8", "plain", "data", "images", "overwrite")
    options = {name: getattr(arguments, name) for name in names}
    export(arguments.checkpoint, arguments.onnx, **options)


if __name__ == "__main__":
    import _script

    _script.run("export")
