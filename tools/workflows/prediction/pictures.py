"""Pictures are decoded, run and drawn several at a time, and come out in order."""

import logging
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from ....core.inference.pipeline import in_order
from ....core.media.drawing import save_picture
from ....core.media.images import read_header, read_image
from ....core.names import printable
from ....core.predictor import Predictor
from ....core.problems import DataError
from .results import Result, count_classes, describe_counts
from .sources import Sources

logger = logging.getLogger(__name__)


def detect_in_pictures(
    predictor: Predictor, paths: list[Path], sources: Sources
) -> Iterator[Result]:
    """Yield each readable picture's result, and log it."""

    def detect(path: Path) -> tuple[Result, bool] | DataError:
        try:
            header = read_header(path)
            image = read_image(path, header)
        except DataError as error:
            return error
        candidates = predictor.candidates(image)
        found = predictor.select(candidates)
        if drawing := sources.drawings.get(path):
            save_picture(found.draw(image), drawing)
        return Result(path, found, candidates), header.has_more_pages

    with closing(in_order(detect, paths)) as outcomes:
        for path, outcome in zip(paths, outcomes, strict=True):
            if isinstance(outcome, DataError):
                sources.skip(path, outcome)
                continue
            result, has_more_pages = outcome
            name = printable(path)
            if has_more_pages:
                logger.warning("%s: its pages or frames after the first are skipped", name)
            seen = describe_counts(predictor.classes, count_classes(result.found))
            logger.info("%s: %s", name, seen)
            yield result
