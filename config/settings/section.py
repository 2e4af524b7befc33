"""A group of typed settings that refuses a wrong key or value in plain words."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from ...core.errors import YOLO_NAMES, InputError, nearest

_Self = TypeVar("_Self", bound="Section")


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", validate_assignment=True, allow_inf_nan=False, defer_build=True
    )

    # Sets of settings that each say one thing in another unit, by the name of that thing.
    _alternatives: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    # For a setting, the others that would overrule it. Setting it puts them back to their defaults
    # if they come from a lower layer: a recipe under a file, or a file under `--set`.
    _replaces: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    _given: frozenset[str] = frozenset()  # the settings that the current layer has given a value
    _is_locked: bool = False

    def model_post_init(self, context: Any) -> None:
        for name in sorted(self.model_fields_set):
            self._given = self._given_with(name, getattr(self, name))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__private_attributes__:
            return super().__setattr__(name, value)
        given = self._given_with(name, value)
        self.put(name, value)
        self._given = given
        if name in self._given:
            for other in set(self._replaces.get(name, ())) - self._given:
                self.put(other, self.default(other))

    def end_layer(self) -> None:
        """Let later settings replace those given so far, where otherwise they would conflict."""
        self._given = frozenset()
        for _, value in self:
            if isinstance(value, Section):
                value.end_layer()

    def lock(self) -> None:
        """Refuse all further changes, also in the groups."""
        for _, (section, _) in self.leaves():
            section._is_locked = True

    def _given_with(self, name: str, value: Any) -> frozenset[str]:
        """Return this layer's settings once `name` has `value`, or refuse two alternatives."""
        if value is None or (isinstance(value, list | tuple) and not value):
            return self._given - {name}
        given = self._given | {name}
        for meaning, names in self._alternatives.items():
            if len(rivals := [one for one in names if one in given]) > 1:
                raise InputError(f"{' and '.join(rivals)} both set {meaning}: give only one")
        return given

    @classmethod
    def default(cls, name: str) -> Any:
        return cls.model_fields[name].get_default(call_default_factory=True)

    def put(self, name: str, value: Any) -> None:
        """Validate and set one setting, and leave all others alone."""
        if self._is_locked:
            raise TypeError(f"{name} is part of a run's plan, which cannot be changed")
        if name not in type(self).model_fields:
            raise InputError(unknown_setting(name, dict(self.leaves())))
        try:
            super().__setattr__(name, value)
        except ValidationError as error:
            raise InputError(explain(error)) from None

    def duplicate(self: _Self) -> _Self:
        """Return a copy to change freely. The user's objects, such as callbacks, are shared."""
        twin = self.model_copy()
        twin._is_locked = False
        for name, value in self:
            if isinstance(value, Section | list):
                vars(twin)[name] = value.duplicate() if isinstance(value, Section) else list(value)
        return twin

    def leaves(self, prefix: str = "") -> Iterator[tuple[str, tuple["Section", str]]]:
        """Yield the dotted key of each plain setting, with its section and its name there."""
        for name, value in self:
            if isinstance(value, Section):
                yield from value.leaves(f"{prefix}{name}.")
            else:
                yield prefix + name, (self, name)


def unknown_setting(key: str, known: Iterable[str], prefix: str = "") -> str:
    """Return the message for a key that is none of the `known`, with a pointer if one is near."""
    hint = nearest(key, known)
    if "min_score" in (key, *YOLO_NAMES.get(key, ())):
        hint = "; the threshold is not set in training, but in prediction, as 'min_score'"
    return f"unknown setting {prefix + key!r}{hint}"


def explain(error: ValidationError) -> str:
    first = error.errors()[0]
    key = ".".join(part for part in first["loc"] if isinstance(part, str) and part.isidentifier())
    if first["type"] == "extra_forbidden":
        sections = (kind for kind in _subclasses(Section) if kind.__name__ == error.title)
        known = {name for kind in sections for name in kind.model_fields}
        return unknown_setting(key, known)
    cause = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if not key and first["type"] == "value_error":  # of several settings together
        return cause
    return f"{key} cannot be {str(first['input'])[:80]!r}: {cause}"


def _subclasses(kind: type[Section]) -> Iterator[type[Section]]:
    for child in kind.__subclasses__():
        yield child
        yield from _subclasses(child)
