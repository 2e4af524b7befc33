import pytest

import fuzzing


@pytest.mark.parametrize(
    ("target", "numbers"),
    [
        (fuzzing.labels, [*range(400), 1353, 1645, 4691]),
        (fuzzing.checkpoints, range(150)),
        (fuzzing.runs, [*range(12), 787]),
    ],
    ids=["labels", "checkpoints", "runs"],
)
def test_a_spoiled_file_is_read_soundly_or_refused(tmp_path, target, numbers):
    """The late numbers are a name too long to open, two infinite values and a billion updates."""
    outcomes = {fuzzing.run_case(target, number, tmp_path) for number in numbers}
    assert outcomes == {"read", "refused"}
