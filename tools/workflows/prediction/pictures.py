"""Pictures are decoded, run and drawn several at a time, and come out in order."""

import logging
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from ....core.inference.pipeline import in_order
from ....core.media.drawing import save_picture
from ....core.media.images import read_header, read_image
from ....core.names import printable
from ....core.problems import DataError
from .detecting import Detector, Result, count_classes, describe_counts, reaching
from .sources import Sources

logger = logging.getLogger(__name__)


def detect_in_pictures(detector: Detector, paths: list[Path], sources: Sources) -> Iterator[Result]:
    def detect(path: Path) -> tuple[Result, bool] | DataError:
        try:
            header = read_header(path)
            image = read_image(path, header)
        except DataError as error:
            return error
        candidates = detector.find(image)
        found = reaching(candidates, detector.min_scores)
        if drawing := sources.drawings.get(path):
            save_picture(found.draw(image), drawing)
        to_correct = reaching(candidates, detector.min_scores_to_correct)
        return Result(path, found, to_correct), header.has_more_pages

    with closing(in_order(detect, paths)) as outcomes:
        for path, outcome in zip(paths, outcomes, strict=True):
            if isinstance(outcome, DataError):
                sources.skip(path, outcome)
                continue
            result, has_more_pages = outcome
            name = printable(path)
            if has_more_pages:
                logger.warning("%s: its pages or frames after the first are skipped", name)
            seen = describe_counts(detector.classes, count_classes(result.found))
            logger.info("%s: %s", name, seen)
            yield result
