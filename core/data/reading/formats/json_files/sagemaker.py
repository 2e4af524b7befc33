"""SageMaker Ground Truth's output manifest: a line for each picture, with keys for each job."""

from pathlib import Path
from typing import Any

from .....problems import Problems
from ...labels import Labels, Picture
from ...parsing import class_name, number, numbers, read_json_lines, stated_size, truth
from ...tree import Tree
from ..common.files import candidates, folders_near, set_files, with_splits
from ..common.geometry import from_corner

DESCRIPTION = "SageMaker's output.manifest"


def find(tree: Tree, only: Path | None) -> list[Path]:
    files = set_files(candidates(tree, only, ".manifest", ".jsonl", ".json"), rb'"source-ref"')
    return set_files(files, rb'"annotations"')  # which a job's input manifest lacks


def read(files: list[Path], tree: Tree, problems: Problems) -> Labels:
    labels = Labels("SageMaker", problems)
    for file, split in with_splits(files, tree, labels):
        folders = folders_near(file)
        with labels.noting_errors(file):
            for line, entry in read_json_lines(file):
                with labels.reading_entry(file, "this line", line):
                    picture = Picture(
                        [str(entry["source-ref"])], str(file), split, folders, line=line
                    )
                    _read_entry(entry, picture, line, labels)
    return labels


def _read_entry(entry: dict[str, Any], picture: Picture, line: int, labels: Labels) -> None:
    def metadata(job: str) -> Any:
        return entry.get(f"{job}-metadata", {})

    jobs = [key for key, value in entry.items() if type(value) is dict and "annotations" in value]
    jobs.sort(
        key=lambda job: (
            "adjustment-status" in metadata(job),
            metadata(job).get("creation-date", ""),
        )
    )
    index = labels.add_picture(picture)
    if not jobs or "failure-reason" in metadata(jobs[-1]):
        picture.labelled = False
        return
    job = jobs[-1]
    labels.unused.update(key for key in entry if key != job and metadata(key))
    if len(jobs) > 1 and "adjustment-status" not in metadata(job):
        message = f"it was labelled by the jobs {', '.join(jobs)}; the last is used"
        labels.problems.warn("several-annotations", picture.source, message, line)
    for size in entry[job].get("image_size", [])[:1]:
        picture.size = stated_size(size.get("width"), size.get("height"))
    picture.by_model = not truth(metadata(job).get("human-annotated", "yes"))
    # Each line's map has only the classes of its own picture.
    names = {number(key): name for key, name in metadata(job).get("class-map", {}).items()}
    for box in entry[job]["annotations"]:
        label = number(box["class_id"])
        if names and label not in names:
            raise ValueError(f"its class-map has no class {label:g}")
        corners = from_corner(*numbers(box, "left", "top", "width", "height"))
        labels.add_box(index, class_name(names.get(label, label)), corners, line)
