"""Plot the learning rate that a run would follow, without training."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from rexdet.tools._arguments import add_config, add_data, add_overwrite, path

    add_config(parser)
    add_data(parser)
    parser.add_argument(
        "--out", type=path, metavar="FILE", default="schedule.png", help="default: schedule.png"
    )
    parser.add_argument("--json", type=path, metavar="FILE", help="write every update's rate here")
    add_overwrite(parser)


def run(arguments: argparse.Namespace) -> None:
    from rexdet import schedule
    from rexdet.core.names import printable
    from rexdet.tools._arguments import settings
    from rexdet.utils.display.tables import print_table

    rates = schedule(
        plot=arguments.out,
        json=arguments.json,
        overwrite=arguments.overwrite,
        **settings(arguments),
    )
    shown = sorted({(len(rates) - 1) * tenth // 10 for tenth in range(11)})
    print_table(["update", "rate"], ((n, f"{rates[n]:.3g}") for n in shown))
    print(f"The curve is in {printable(arguments.out)}")


if __name__ == "__main__":
    import _script

    _script.run("schedule")
