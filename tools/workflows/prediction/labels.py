"""Detections as labels, for a person to correct or a detector to train on."""

from pathlib import Path
from typing import cast

from ....core.data import Dataset, Record
from ....core.data.writing.correcting import Tool, check_names, outputs_for, write_to_correct
from ....core.inference.options import MinScore
from ....core.predictor import Predictor
from ....core.structures.keypoints import as_labels
from ..calling import PathLike, as_path
from .results import Result


class LabelFiles:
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

    def write(self, predictor: Predictor, min_score: MinScore) -> None:
        """Write the files. `min_score` is the threshold for those of a labelling tool."""
        for tool, path in self._paths.items():
            records = []
            for result in self._results:
                assert result.candidates is not None  # only pictures get labels
                found = predictor.select(result.candidates, None if tool == "coco" else min_score)
                image = Path(result.path)
                if found.keypoints is not None:
                    found.keypoints = as_labels(found.keypoints)
                records.append(found.as_type(Record, image=image, areas=found.mask_areas))
            write_to_correct(tool, path, Dataset(predictor.classes, records))
