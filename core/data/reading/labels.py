"""What a reader gives: the labels as written, not yet cleaned or tied to picture files."""

from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..problems import DataError, Problems

PLAIN, DIFFICULT, CROWD = 0, 1, 2
COLUMNS = ("picture", "label", "x1", "y1", "x2", "y2", "kind", "area", "place")


@dataclass(slots=True)
class Picture:
    names: Sequence[str]  # what the labels call it, the most trustworthy first
    source: str  # the label file
    split: str | None
    folders: Sequence[str] = ()  # what the names may be relative to
    size: tuple[float, float] | None = None  # width and height, if the labels state them
    relative: bool = False  # its boxes are in shares of its size, not in pixels
    labelled: bool = True  # False if there is no label file for it
    line: int | None = None


@dataclass
class Labels:
    format: str
    problems: Problems
    # What a box's `place` counts where it is not a line, as JSON has no lines to speak of.
    place_name: str | None = None
    # The format's custom: pictures without a label file are background, and unused classes stay.
    lists_everything: bool = False
    # The stated sizes are good enough to read the labels by without opening the pictures.
    trust_sizes: bool = False
    pictures: list[Picture] = field(default_factory=list)
    classes: dict[str, int] = field(default_factory=dict)
    class_order: list[str] | None = None  # as declared; None sorts them by name
    boxes: "array[float]" = field(default_factory=lambda: array("d"))  # rows of COLUMNS

    def add_picture(self, picture: Picture) -> int:
        self.pictures.append(picture)
        return len(self.pictures) - 1

    def add_box(
        self,
        picture: int,
        name: str,
        corners: Sequence[float],
        place: int,
        kind: int = PLAIN,
        area: float = 0.0,
    ) -> None:
        label = self.classes.setdefault(name, len(self.classes))
        self.boxes.extend((picture, label, *corners, kind, area, place))

    @contextmanager
    def noting_errors(self, file: object, line: int | None = None) -> Iterator[None]:
        """Records a fault and goes on, so that `check` can list them all."""
        try:
            yield
        except DataError as error:
            self.problems.append(error.problem)
        except ValueError as error:
            self.problems.error("bad-label", file, str(error), line)
