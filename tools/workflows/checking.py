"""What a data set holds, and what is wrong with it."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...config.settings import build
from ...config.settings.loading import DEFAULT_RECIPE
from ...config.settings.plan import make_plan
from ...config.settings.resolving import ConfigSource, configure
from ...core.data.inputs import data_inputs
from ...core.data.inspection import describe
from ...core.data.reading.collection import Collection
from ...core.data.reading.datasets import DataPaths
from ...core.errors import RexdetError
from ...core.files import write_json
from ...core.outputs import kinds
from ...core.outputs.rule import Inputs, Output, check_outputs
from ...utils.display.sheet import default_sheet, is_default_sheet, write_sheet
from .calling import PathLike, as_path, workflow
from .inputs import config_inputs

logger = logging.getLogger(__name__)


@workflow
def check(
    data: DataPaths | None = None,
    *,
    config: ConfigSource = DEFAULT_RECIPE,
    sheet: PathLike | None = None,
    json: PathLike | None = None,
    overwrite: bool = False,
    overrides: Iterable[str] = (),
    **settings: Any,
) -> dict[str, Any]:
    """Return a data set's counts, box sizes and `problems`, and draw a sheet of samples."""
    sheet, json = as_path(sheet), as_path(json)
    given = configure(config, overrides, settings, data=data)
    collection = build.read_data(given)
    inputs = [config_inputs(config, given), data_inputs(collection)]
    findings_file = Output("--json", json, kinds.is_description)
    check_outputs(
        [findings_file, Output("--sheet", sheet, kinds.picture("check"))], inputs, overwrite
    )
    if collection.has_boxes_to_train_on() and not collection.problems.errors():
        # As in training, the data set decides some settings, and may not suit others.
        given = make_plan(given, collection).config
    description = describe(collection, given.image_size, given.tile)
    if not collection.records:
        sheet = None
    elif sheet:
        write_sheet(collection, sheet)
    else:
        sheet = _write_default_sheet(collection, findings_file, inputs, overwrite)
    findings = {**description, "sheet": sheet and str(sheet)}
    if json:
        write_json(json, findings)
    return findings


def _write_default_sheet(
    data: Collection, other: Output, inputs: list[Inputs], overwrite: bool
) -> Path | None:
    """Write the sheet and return its path, or warn and return None if it cannot go there."""
    path = default_sheet(data)
    try:
        check_outputs([other, Output("the sheet", path, is_default_sheet)], inputs, overwrite)
        write_sheet(data, path)
    except RexdetError as error:  # nobody asked for it, and the data set is none the worse
        logger.warning("%s; --sheet names another place", error)
        return None
    return path
