"""The words by which OWL-ViT looks for each class."""

import os
import re
from collections.abc import Iterable, Sequence

from ..errors import InputError, nearest, some_of

MOST_CLASSES = 2000
_OTHER_SEPARATOR = re.compile("[;\t\n\r\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}]")
_LONGEST = 1000  # characters; it reads only the first dozen words


def parse_classes(given: str | Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Return the names, and the words of those that are written as `NAME=words`.

    One text is a list with commas.
    """
    if not isinstance(given, Iterable):
        raise InputError(f"--classes: {given!r} is neither a name nor a list of names")
    names: list[str] = []
    words = {}
    for entry in given.split(",") if isinstance(given, str) else map(str, given):
        _refuse_other_lists(entry.strip())
        name, equals, own = (part.strip() for part in entry.partition("="))
        if equals and not (name and own):
            raise InputError(f"--classes: write {entry.strip()!r} as NAME or as NAME=words")
        if name in names:
            raise InputError(f"--classes: {name!r} is given twice")
        if len(names) == MOST_CLASSES and name:
            raise InputError(f"--classes: there are over {MOST_CLASSES:,} names")
        if name:
            names.append(name)
        if own:
            words[name] = own
    if not names:
        raise InputError('--classes: give the names of what to find, such as "fish,shark"')
    return names, words


def _refuse_other_lists(entry: str) -> None:
    """Refuse several names in another form, which OWL-ViT would look for as one."""
    if found := _OTHER_SEPARATOR.search(entry):
        raise InputError(f"--classes: separate the names with commas, not with {found[0]!r}")
    if os.path.splitext(entry)[1] and os.path.isfile(entry):
        raise InputError(f'--classes: {entry!r} is a file. Give the names, such as "fish,shark"')


def prompts_of(given: str | Sequence[str] | None, classes: Sequence[str]) -> dict[str, str]:
    """Return the words that `given` has for some of a data set's classes."""
    names, words = parse_classes(given) if given else ([], {})
    for name in (name for name in names if name not in classes):
        hint = nearest(name, classes) or f"; it has {some_of(map(repr, classes), 20)}"
        raise InputError(f"--classes: the data set has no class {name!r}{hint}")
    return words


def prompt_for(words: str) -> str:
    """Return the sentence that the text tower reads for a class's name, or for its own words."""
    return f"a photo of a {words[:_LONGEST].replace('_', ' ')}"
