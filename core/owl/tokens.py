"""CLIP's byte-pair tokeniser.

The `tokenizers` library is not used: Python 3.10 gets its version 0, whose calls version 1 lacks.
"""

import json
import re
import unicodedata
from itertools import pairwise
from pathlib import Path

from ..errors import InputError

_WORD = re.compile(r"'s|'t|'re|'ve|'m|'ll|'d|[^\W\d_]+|\d|(?:[^\s\w]|_)+")
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
# The vocabulary spells each byte as one printable character.
LETTERS = {byte: chr(byte) for byte in _PRINTABLE} | {b: chr(n) for n, b in enumerate(_OTHERS, 256)}
START, END, WORD_END = "<|startoftext|>", "<|endoftext|>", "</w>"


class Tokeniser:
    def __init__(self, vocabulary: Path, merges: Path) -> None:
        try:
            self._ids = json.loads(vocabulary.read_bytes())
            self._start, self._end = self._ids[START], self._ids[END]
            lines = merges.read_text("utf-8").splitlines()[1:]  # the first is its version
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"cannot read {vocabulary} and {merges.name}: {error}") from None
        self._ranks = {tuple(line.split()): rank for rank, line in enumerate(lines)}

    def __call__(self, text: str, most: int) -> list[int]:
        """Return up to `most` token ids, with those of the start and the end."""
        words = _WORD.findall(unicodedata.normalize("NFC", text).lower())
        ids = [self._ids.get(piece, self._end) for word in words for piece in self._pieces(word)]
        return [self._start, *ids[: most - 2], self._end]

    def _pieces(self, word: str) -> list[str]:
        """Split a word into bytes, and join neighbours in the order in which that was learnt."""
        pieces = [LETTERS[byte] for byte in word.encode(errors="replace")]
        pieces[-1] += WORD_END
        while known := [
            (self._ranks[pair], place)
            for place, pair in enumerate(pairwise(pieces))
            if pair in self._ranks
        ]:
            _, place = min(known)
            pieces[place : place + 2] = [pieces[place] + pieces[place + 1]]
        return pieces
