"""The files that a command reads when it is given a checkpoint, a data set or pictures."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ..outputs.rule import Inputs
from .reading.collection import Collection
from .reading.formats.common.class_lists import is_class_list
from .reading.tree import Tree
from .splits import split_named

_RUN_FILES = ("config.json", "metrics.jsonl", "speed.jsonl", "log.txt")
# A file of these types describes a YOLO set, whose labels are the other files in its folder.
_DESCRIBING = (".yaml", ".yml", ".data", ".names", ".labels", ".txt")
_LABELS = (*_DESCRIBING, ".json", ".jsonl", ".manifest", ".xml", ".csv", ".tsv", ".ini")
_NOT_READ = ("unused-labels", "unused-list")  # kinds of problem


def file_inputs(paths: Iterable[Path | None]) -> Inputs:
    """Return these files as inputs. None stands for a file that was not given."""
    files = [path for path in paths if path]
    return Inputs(lambda: files)


def run_inputs(*runs_or_files: Path) -> Inputs:
    """Return checkpoints or exported files as inputs, and of run folders what training stored."""

    def files() -> Iterator[Path]:
        for path in runs_or_files:
            yield path
            yield from (path / name for name in _RUN_FILES)
            yield from path.glob("*.safetensors")

    return Inputs(files)


def data_inputs(data: Collection) -> Inputs:
    """Return a data set's pictures and label files as inputs, also those that it leaves out."""
    given = [path.expanduser() for path in data.paths]

    def files() -> Iterator[Path | str]:
        yield from given
        yield from (record.image for record in data.records)
        yield from {record.source for record in data.records if record.source}

    def nearby() -> Iterator[Path | str]:
        yield from (problem.file for problem in data.problems if problem.kind not in _NOT_READ)
        for path in given:
            tree = Tree(path if path.is_dir() else path.parent)
            if path.is_dir() or path.suffix.lower() in _DESCRIBING:
                yield from tree.pictures
                yield from tree.files(*_LABELS)
            elif path.suffix.lower() != ".zip":
                lists = tree.files(*_DESCRIBING)
                yield from (file for file in lists if is_class_list(file) or split_named(file.stem))

    return Inputs(files, nearby)
