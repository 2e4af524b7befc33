"""Say what is installed and usable, and how to mend what is not."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def run(arguments: argparse.Namespace) -> None:
    from rexdet import doctor
    from rexdet.core.errors import RexdetError

    broken = []
    for state, subject, text in doctor():
        print(f"{state:7}{subject}: {text}", flush=True)
        broken += [subject] * (state == "broken")
    if broken:
        raise RexdetError(f"rexdet cannot train until this is mended: {', '.join(broken)}")


if __name__ == "__main__":
    import _script

    _script.run("doctor")
