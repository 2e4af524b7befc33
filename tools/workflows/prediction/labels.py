"""Detections as labels, for a person to correct or a detector to train on."""

from pathlib import Path
from typing import cast

from ....core.data import Dataset, Record
from ....core.data.writing.correcting import Tool, check_names, outputs_for, write_to_correct
from ....core.structures.instances import DERIVED
from ..calling import PathLike, as_path
from .detecting import Result


class Labels:
    """Collects the results, and writes them as labels for each tool that was given a path."""

    def __init__(self, **targets: PathLike | None) -> None:
        self._paths = {
            cast(Tool, tool): as_path(path) for tool, path in targets.items() if path is not None
        }
        self.outputs = [one for pair in self._paths.items() for one in outputs_for(*pair)]
        self.are_for_a_tool = bool(self._paths.keys() - {"coco"})
        self._results: list[Result] = []

    def check_names(self, classes: list[str], pictures: list[Path]) -> None:
        for tool, path in self._paths.items():
            check_names(tool, path, classes, pictures)

    def add(self, result: Result) -> None:
        if self._paths:
            self._results.append(result)

    def write(self, classes: list[str]) -> None:
        for tool, path in self._paths.items():
            records = [_record(one, tool != "coco") for one in self._results]
            write_to_correct(tool, path, Dataset(classes, records))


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
