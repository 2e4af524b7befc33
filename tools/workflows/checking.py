"""What a data set holds, and what is wrong with it."""

from collections.abc import Iterable
from typing import Any

from ...config.settings.build import read_data
from ...config.settings.resolving import ConfigSource, configure
from ...core.data.inspection import describe
from ...core.data.reading.datasets import DataPaths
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
    collection = read_data(given)
    description = describe(collection, given.image_size)
    drawn = write_sheet(collection, as_path(sheet))
    return {**description, "sheet": drawn and str(drawn)}
