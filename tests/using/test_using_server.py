"""`rexdet serve` in a process of its own, which needs no MXNet."""

import re
import signal

import rexdet as api
from helpers import ROOT, finish, start, wait_until
from sites import answer_to, begin_post, call

STORED = ROOT / "tests/format_3"
PICTURE = STORED / "data/train/train_0000.png"


def test_an_onnx_file_is_served_until_sigterm_and_the_last_request_is_answered(tmp_path):
    file, content = api.export(STORED / "run", tmp_path / "a.onnx"), PICTURE.read_bytes()
    server = start("serve", "--checkpoint", file, "--port", 0)
    try:
        port = int(re.search(r"http://127.0.0.1:(\d+)", server.stdout.readline())[1])
        assert call(port, "/model").json()["classes"] == ["disc", "ring", "triangle"]
        assert b"page.js" in call(port, "/").body
        caller = begin_post(port, "/predict", len(content), content[:99])
        wait_until(lambda: b"rexdet_held_bytes 99" in call(port, "/metrics").body)
    finally:
        server.send_signal(signal.SIGTERM)
    server.send_signal(signal.SIGINT)  # a second signal is no more urgent
    caller.sendall(content[99:])
    rows = [{"image": str(PICTURE), **row} for row in answer_to(caller).json()["detections"]]
    assert rows == api.predict(file, PICTURE) != []
    assert finish(server).ok().err == ""
