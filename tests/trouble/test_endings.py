"""Commands whose terminal, memory or arithmetic gives out."""

import fcntl
import os
import pty
import signal
import termios

from helpers import finish, start


def test_a_closed_terminal_leaves_a_saved_run_and_its_report(shapes, tiny_config, tmp_path):
    ours, theirs = pty.openpty()
    process = start(
        "train",
        *["--config", tiny_config, "--data", shapes, "--out", tmp_path, "--set", "epochs=500"],
        stdin=theirs,
        stdout=theirs,
        env={**os.environ, "TERM": "xterm"},
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        shown = b""
        while b"Epoch 2 of" not in shown:
            shown += terminal.read(4096)
    process.send_signal(signal.SIGHUP)  # as the shell does too
    result = finish(process)
    assert result.status == 128 + signal.SIGHUP
    assert result.err.endswith("error: stopped by SIGHUP\n")
    assert "Traceback" not in result.err
    assert (tmp_path / "report.html").exists()


def test_output_to_a_full_device_ends_in_one_message(shapes, tmp_path):
    with open("/dev/full", "w") as full:
        result = finish(start("check", "--data", shapes, stdout=full, cwd=tmp_path))
    assert result.status == 1
    assert result.err == "error: cannot write to the standard output: No space left on device\n"


def test_a_run_outlives_its_output(train, tmp_path, monkeypatch):
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", full)
        assert "log.txt has all of it" in train("epochs=1").ok().err
    assert "The report is in" in (tmp_path / "run/log.txt").read_text()
