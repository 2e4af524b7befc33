"""A data set in the layout that every entrant reads, whole or in part."""

import json
import random
import shutil
from pathlib import Path

from rexdet.core.data import load_dataset


def export(data: Path, folder: Path) -> None:
    """Write the data in YOLO's layout."""
    for split in ("train", "val"):
        dataset = load_dataset(data, split)
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True, exist_ok=True)
        for number, record in enumerate(dataset.records):
            link = folder / "images" / split / f"{number:06}{record.image.suffix}"
            link.write_bytes(record.image.read_bytes())
            lines = []
            for label, (x1, y1, x2, y2) in zip(record.labels, record.boxes.tolist(), strict=True):
                x, y, width, height = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
                across, down = record.width, record.height
                lines.append(f"{label} {x / across} {y / down} {width / across} {height / down}\n")
            (folder / "labels" / split / f"{number:06}.txt").write_text("".join(lines))
    layout = {"train": "images/train", "val": "images/val", "names": dataset.classes}
    (folder / "data.yaml").write_text(json.dumps({"path": str(folder), **layout}))


def subset(data: Path, count: int, seed: int) -> Path:
    """Copy what `export` wrote, with only so many training pictures, drawn at random."""
    chosen = random.Random(seed).sample(sorted((data / "images/train").iterdir()), count)
    folder = data.with_name(f"data-{count}-{seed}")
    for picture in [*chosen, *(data / "images/val").iterdir()]:
        labels = data / "labels" / picture.parent.name / f"{picture.stem}.txt"
        for file in (picture, labels):
            (copy := folder / file.relative_to(data)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
    layout = json.loads((data / "data.yaml").read_text())
    (folder / "data.yaml").write_text(json.dumps(layout | {"path": str(folder)}))
    return folder
