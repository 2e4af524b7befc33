"""The kinds of label are in `structures/kinds.py`."""

from ..structures.kinds import leading_scores as leading_scores
