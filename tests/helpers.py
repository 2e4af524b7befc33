"""What several test files need."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def shared(*parts):
    """A path in the folder of real data and reference values beside the checkout."""
    path = ROOT.parent.joinpath("shared", *parts)
    if not path.exists():
        pytest.skip(f"../shared/{'/'.join(parts)} is not beside this checkout")
    return path
