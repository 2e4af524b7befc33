import pytest

import fuzzing


@pytest.mark.parametrize(
    ("target", "numbers"),
    [(fuzzing.labels, [*range(400), 1353, 1645, 4691]), (fuzzing.checkpoints, range(150))],
    ids=["labels", "checkpoints"],
)
def test_a_spoiled_file_is_read_soundly_or_refused(tmp_path, target, numbers):
    """The late numbers are a name too long for the file system, and two infinite values."""
    outcomes = {fuzzing.run_case(target, number, tmp_path) for number in numbers}
    assert outcomes == {"read", "refused"}


def test_a_spoiled_run_is_resumed_or_refused(tmp_path):
    """Spoiled in its origin, its settings, a callback's state, its counters and its cap."""
    for number in (18, 39, 40, 63, 126, 193, 225, 475, 556, 779):
        assert fuzzing.run_case(fuzzing.runs, number, tmp_path) == "refused"
    assert fuzzing.run_case(fuzzing.runs, 787, tmp_path) == "read"  # a billion updates without rows
