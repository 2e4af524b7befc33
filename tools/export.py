"""Write an ONNX file that takes a picture and gives boxes."""

import argparse
from importlib.util import find_spec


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
    from rexdet.core.errors import InputError
    from rexdet.core.storage.checkpoint import open_checkpoint

    if arguments.onnx.suffix.lower() == ".safetensors":
        raise InputError(f"--onnx {arguments.onnx} names a checkpoint: end it in .onnx")
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise InputError("export needs the extra `onnx`: pip install onnx onnxruntime 'numpy<2'")
    from rexdet.core.export.checking import export_onnx

    export_onnx(open_checkpoint(arguments.checkpoint), arguments.onnx, arguments.check)


if __name__ == "__main__":
    import _script

    _script.run("export")
