"""How often AP's 95% interval holds the AP of 3,000 pictures, for simulated detectors."""

from pathlib import Path

import numpy as np

from rexdet.core.data import Dataset, Record
from rexdet.core.evaluation import Scores, score
from rexdet.core.structures.instances import Instances

CLASSES, TRIALS = ["a", "b", "c"], 200


def simulate(rng: np.random.Generator, pictures: int, knows_its_errors: bool) -> Scores:
    """Score a detector that finds each object with some error, and gives 20 false alarms."""
    records, detections = [], []
    for _ in range(pictures):
        count = rng.integers(1, 14)
        corners, labels = rng.uniform(0, 300, (count + 20, 2)), rng.integers(0, 3, count + 20)
        boxes = np.hstack([corners, corners + 60]).astype(np.float32)
        size = {"width": 400, "height": 400}
        records.append(Record(image=Path(), boxes=boxes[:count], labels=labels[:count], **size))
        errors = rng.normal(0, rng.uniform(2, 9), boxes.shape)
        doubts = abs(errors).mean(1) / 20 if knows_its_errors else 0.25
        scores = rng.normal(np.where(np.arange(len(boxes)) < count, 1 - doubts, 0.2), 0.2)
        detections.append(Instances(boxes + errors, labels, scores)[np.argsort(-scores)])
    return score(Dataset(CLASSES, records), detections)


def main() -> None:
    rng = np.random.default_rng(0)
    for knows_its_errors in (True, False):
        truth = simulate(rng, 3000, knows_its_errors).figures["AP"]
        for pictures in (4, 8, 30):
            trials = [simulate(rng, pictures, knows_its_errors).interval for _ in range(TRIALS)]
            held = np.mean([low <= truth <= high for low, high in trials])
            print(f"knows its errors: {knows_its_errors}; {pictures} pictures: {held:.0%}")


if __name__ == "__main__":
    main()
