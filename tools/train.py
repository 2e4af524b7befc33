"""Train a detector."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from rexdet.tools._arguments import add_config, add_data, path

    add_config(parser)
    add_data(parser)
    parser.add_argument("--out", type=path, metavar="RUN", help="default: runs/CONFIG-DATA")
    parser.add_argument(
        "--resume", action="store_true", help="go on from the run's last checkpoint, if it has one"
    )
    parser.add_argument("--init", type=path, metavar="RUN_OR_FILE", help="start from these weights")
    parser.add_argument("--profile", action="store_true", help="print where the time goes")


def run(arguments: argparse.Namespace) -> None:
    from rexdet.config.settings.build import resolve
    from rexdet.core.distributed import job
    from rexdet.tools._arguments import read_config
    from rexdet.utils.run_folder import RunFolder

    job.serve_if_asked()
    config = read_config(arguments)
    config.out = arguments.out or config.out
    config.init = arguments.init or config.init
    out = resolve(config, Path(arguments.config).stem)
    with job.failing_alone():
        if job.is_worker():
            from rexdet.core.distributed.workers import join
            from rexdet.tools.workflows.training.following import follow

            if not join().leads:
                return follow(config)
        with RunFolder(out, arguments.resume) as folder:
            from rexdet.tools.workflows.training.leading import train

            train(config, folder, arguments.profile)


if __name__ == "__main__":
    import _script

    _script.run("train")
