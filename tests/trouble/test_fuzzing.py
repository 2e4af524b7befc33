import pytest

import fuzzing


@pytest.mark.parametrize(
    ("target", "numbers"),
    [
        pytest.param(fuzzing.labels, [*range(200), 1353, 1645, 4691], id="labels"),
        pytest.param(fuzzing.posed_labels, range(40), id="posed labels"),
        pytest.param(fuzzing.checkpoints, range(40), id="checkpoints"),
        pytest.param(fuzzing.runs, [*range(4), 787], id="runs"),
        pytest.param(fuzzing.labels, range(400), id="more labels", marks=pytest.mark.slow),
        pytest.param(
            fuzzing.checkpoints, range(150), id="more checkpoints", marks=pytest.mark.slow
        ),
        pytest.param(fuzzing.runs, range(12), id="more runs", marks=pytest.mark.slow),
    ],
)
def test_a_spoiled_file_is_read_soundly_or_refused(tmp_path, target, numbers):
    """The late numbers are a name too long to open, two infinite values and a billion updates."""
    outcomes = {fuzzing.run_case(target, number, tmp_path) for number in numbers}
    assert outcomes == {"read", "refused"}
