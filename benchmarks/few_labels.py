"""OWL-ViT's AP on a data set's validation split: by names alone, and fitted on a few pictures."""

import argparse
import time
from pathlib import Path

import numpy as np

from rexdet.core.data import Dataset, load_dataset
from rexdet.core.evaluation import score
from rexdet.core.owl import Head, Owl


def figures(owl: Owl, head: Head, val: Dataset) -> list[float]:
    """Return AP, AP50, and precision and recall at the head's own threshold."""
    scores = score(val, [head.detect(owl.features(record.image)) for record in val.records])
    assert scores.review
    at_threshold = scores.review.precision_and_recall(head.min_score)
    return [scores.figures["AP"], scores.figures["AP50"], *at_threshold]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--pictures", type=int, nargs="+", default=[5, 10, 40], help="to fit on")
    parser.add_argument("--draws", type=int, default=3, help="of each number of pictures")
    parser.add_argument("--no-names", action="store_true", help="call the classes 1, 2 and so on")
    given = parser.parse_args()
    owl, val = Owl.open(), load_dataset(given.data, "val")
    records = load_dataset(given.data).records
    prompts = {name: str(n) for n, name in enumerate(val.classes, 1)} if given.no_names else None

    print("pictures  AP     AP50   precision  recall  seconds to refit  AP of each draw")
    for count in [0, *given.pictures]:
        rows = []
        for seed in range(given.draws if count else 1):
            drawn = [
                records[n] for n in np.random.default_rng(seed).permutation(len(records))[:count]
            ]
            owl.fit(drawn, val.classes, prompts)  # which computes the features, if need be
            began = time.perf_counter()
            head = owl.fit(drawn, val.classes, prompts)
            seconds = time.perf_counter() - began
            rows.append([*figures(owl, head, val), seconds])
        mean, each = np.mean(rows, 0), " ".join(f"{row[0]:.3f}" for row in rows)
        print("{:8}  {:.3f}  {:.3f}  {:9.3f}  {:6.3f}  {:16.2f}  {}".format(count, *mean, each))


if __name__ == "__main__":
    main()
