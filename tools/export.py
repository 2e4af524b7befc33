"""Write an ONNX file that takes a picture and gives boxes."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from rexdet.tools._arguments import add_checkpoint, path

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


def run(arguments: argparse.Namespace) -> None:
    from rexdet import export

    export(arguments.checkpoint, arguments.onnx, check=arguments.check)


if __name__ == "__main__":
    import _script

    _script.run("export")
