"""Train in several processes, on one machine or more."""

import argparse
import sys


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.strip().rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise argparse.ArgumentTypeError(f"{text!r} is not HOST:PORT")
    return host, int(port)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from rexdet.tools._arguments import number_within

    count, seconds = number_within(int, 1, 1024), number_within(float, 1, 10**6)
    parser.add_argument("--workers", type=count, metavar="N", required=True, help="on each machine")
    parser.add_argument("--machines", type=count, metavar="N", default=1)
    parser.add_argument(
        "--machine",
        type=number_within(int, 0, 1023),
        metavar="I",
        default=0,
        help="this one's number; 0 writes the run",
    )
    parser.add_argument(
        "--address", type=_address, metavar="HOST:PORT", help="machine 0's, for several machines"
    )
    parser.add_argument(
        "--timeout", type=seconds, metavar="S", default=60, help="silence that ends the job (60)"
    )
    parser.add_argument(
        "--join-timeout",
        type=seconds,
        metavar="S",
        default=600,
        help="the same, until training has begun (600)",
    )
    parser.add_argument("train", nargs="+", metavar="TRAIN_ARGUMENT", help="after --")


def run(arguments: argparse.Namespace) -> None:
    from rexdet import launch

    names = ("machines", "machine", "address", "timeout", "join_timeout")
    options = {name: getattr(arguments, name) for name in names}
    if status := launch(arguments.train, arguments.workers, **options):
        sys.exit(status)


if __name__ == "__main__":
    import _script

    _script.run("launch")
