"""The old formats number their classes, and keep the names elsewhere."""

from dataclasses import dataclass
from pathlib import Path

from ...problems import DataError
from ..reading.formats.common.class_lists import read_class_list


@dataclass(frozen=True)
class ClassNames:
    listed: list[str] | None  # None names each class by its number

    @classmethod
    def read(cls, file: Path | None) -> "ClassNames":
        if file is None:
            return cls(None)
        names = read_class_list(file)
        if names[0] == "__background__":  # as SimpleDet begins its lists
            del names[0]
        if len(set(names)) < len(names) or not names:
            raise DataError(file, "it must name each class once, a line each")
        return cls(names)

    def of(self, number: float, first: int) -> str:
        if not float(number).is_integer() or number < first:
            raise ValueError(f"{number:g} is no class, as they are numbered from {first}")
        if self.listed is None:
            return str(int(number))
        if number - first >= len(self.listed):
            raise ValueError(
                f"there is a class {number:g}, but --classes names only {len(self.listed)}"
            )
        return self.listed[int(number) - first]
