"""Detections as labels, for a person to correct or a detector to train on."""

from pathlib import Path
from typing import cast

from ....core.data import Dataset, Record
from ....core.data.correcting import Tool, check_names, check_target, write_to_correct
from ....core.data.reading.formats.json_files.coco_writing import is_unedited, write_coco
from ....core.data.reading.parsing import peek
from ....core.errors import InputError
from ....core.instances import DERIVED
from ..calling import PathLike, as_path
from .detecting import Result

_MODEL_LABELLED = "Model-labelled by rexdet predict"


class Labels:
    """It refuses a target that holds somebody's labels before any work is done."""

    def __init__(self, **targets: PathLike | None) -> None:
        self._paths = {tool: as_path(one) for tool, one in targets.items() if one is not None}
        self.targets = {f"--{tool.replace('_', '-')}": path for tool, path in self._paths.items()}
        self.are_for_a_tool = bool(self._paths.keys() - {"coco"})
        self._results: list[Result] = []
        self._protect()

    def check_names(self, classes: list[str], pictures: list[Path]) -> None:
        for tool, path in self._paths.items():
            if tool != "coco":
                check_names(cast(Tool, tool), path, classes, pictures)

    def add(self, result: Result) -> None:
        if self.targets:
            self._results.append(result)

    def write(self, classes: list[str]) -> None:
        self._protect()  # again, as a long run leaves time for edits
        for tool, path in self._paths.items():
            dataset = Dataset(classes, [_record(one, tool != "coco") for one in self._results])
            if tool == "coco":
                write_coco(path, dataset, _MODEL_LABELLED, with_scores=True)
            else:
                write_to_correct(cast(Tool, tool), path, dataset)

    def _protect(self) -> None:
        for tool, path in self._paths.items():
            if tool == "coco":
                _protect_coco(path)
            else:
                check_target(cast(Tool, tool), path)


def _record(result: Result, for_a_tool: bool) -> Record:
    found = result.to_correct if for_a_tool and result.to_correct is not None else result.found
    return Record(
        result.path,
        found.width,
        found.height,
        found.boxes,
        found.labels,
        areas=DERIVED if (areas := found.mask_areas) is None else areas,
        scores=found.scores,
        segmentations=found.segmentations,
    )


def _protect_coco(path: Path) -> None:
    """Predictions replace earlier predictions, and never labels that somebody made or corrected."""
    if not path.is_file() or not path.stat().st_size:
        return
    if _MODEL_LABELLED.encode() not in peek(path):
        raise InputError(f"--coco {path} exists and was not written by predict: give another file")
    if not is_unedited(path):
        raise InputError(f"--coco {path} has been edited since predict wrote it: give another file")
