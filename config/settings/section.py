"""A group of typed settings that refuses a wrong key or value in plain words."""

from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from ...core.errors import InputError, nearest

_Self = TypeVar("_Self", bound="Section")


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", validate_assignment=True, allow_inf_nan=False, defer_build=True
    )

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in type(self).model_fields:
            raise InputError(f"unknown setting {name!r}{nearest(name, dict(self.leaves()))}")
        try:
            super().__setattr__(name, value)
        except ValidationError as error:
            raise InputError(explain(error)) from None

    def duplicate(self: _Self) -> _Self:
        """A copy to change freely. The user's own objects, such as callbacks, are shared."""
        twin = self.model_copy()
        for name, value in self:
            if isinstance(value, Section | list):
                vars(twin)[name] = value.duplicate() if isinstance(value, Section) else list(value)
        return twin

    def leaves(self, prefix: str = "") -> Iterator[tuple[str, tuple["Section", str]]]:
        """Each plain setting's dotted key, with the section that has it and its name there."""
        for name, value in self:
            if isinstance(value, Section):
                yield from value.leaves(f"{prefix}{name}.")
            else:
                yield prefix + name, (self, name)


def explain(error: ValidationError) -> str:
    first = error.errors()[0]
    key = ".".join(part for part in first["loc"] if isinstance(part, str) and part.isidentifier())
    if first["type"] == "extra_forbidden":
        sections = (kind for kind in _subclasses(Section) if kind.__name__ == error.title)
        known = {name for kind in sections for name in kind.model_fields}
        return f"unknown setting {key!r}{nearest(key, known)}"
    cause = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{key} cannot be {str(first['input'])[:80]!r}: {cause}"


def _subclasses(kind: type[Section]) -> Iterator[type[Section]]:
    for child in kind.__subclasses__():
        yield child
        yield from _subclasses(child)
