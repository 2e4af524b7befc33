"""Plot the learning rate that a run would follow, without training."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from rexdet.tools._arguments import add_config, add_data, path

    add_config(parser)
    add_data(parser)
    parser.add_argument(
        "--out", type=path, metavar="FILE", default="schedule.png", help="default: schedule.png"
    )
    parser.add_argument("--json", type=path, metavar="FILE", help="write every update's rate here")


def run(arguments: argparse.Namespace) -> None:
    from rexdet.config.settings.build import planned_rates
    from rexdet.core.files import write_json
    from rexdet.tools._arguments import read_config
    from rexdet.utils.display.plots import plot_schedule, save_plot
    from rexdet.utils.display.tables import print_table

    config = read_config(arguments)
    rates = planned_rates(config)
    per_epoch = len(rates) // config.epochs
    save_plot(plot_schedule(rates, per_epoch, config.schedule.name), arguments.out)
    if arguments.json:
        write_json(arguments.json, rates)
    shown = sorted({(len(rates) - 1) * tenth // 10 for tenth in range(11)})
    print_table(
        ["update", "epoch", "rate"], ((n, n // per_epoch, f"{rates[n]:.3g}") for n in shown)
    )
    print(f"The curve of {config.schedule.name} over {len(rates)} updates is in {arguments.out}")


if __name__ == "__main__":
    import _script

    _script.run("schedule")
