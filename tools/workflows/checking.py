"""What a data set holds, and what is wrong with it."""

from collections.abc import Iterable
from typing import Any

from ...config.settings import build
from ...config.settings.adapting import adapt_canvas, adapt_length, adapt_size
from ...config.settings.resolving import ConfigSource, configure
from ...core.data.inspection import describe
from ...core.data.reading.datasets import DataPaths
from ...core.training.state import TrainState
from ...utils.display.sheet import write_sheet
from .calling import PathLike, as_path, workflow


@workflow
def check(
    data: DataPaths | None = None,
    *,
    config: ConfigSource = "rexdet_r18",
    sheet: PathLike | None = None,
    overrides: Iterable[str] = (),
    **settings: Any,
) -> dict[str, Any]:
    """Counts, box sizes and `problems`. It also draws a sheet of samples, which `sheet` names."""
    given = configure(config, overrides, settings, data=data)
    collection = build.read_data(given)
    if collection.has_boxes_to_train_on() and not collection.problems.errors():
        # As in training, the data set decides some settings, and may not suit others.
        dataset = collection.split("train")
        adapt_size(given, dataset)
        adapt_canvas(given, dataset)
        per_epoch = len(build.build_loader(given, dataset))
        adapt_length(given, per_epoch, TrainState())
        build.build_schedule(given, per_epoch)
    description = describe(collection, given.image_size, given.tile)
    drawn = write_sheet(collection, as_path(sheet))
    return {**description, "sheet": drawn and str(drawn)}
