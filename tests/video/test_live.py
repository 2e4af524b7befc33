"""Cameras and streams. The slow tests need MediaMTX on the PATH."""

import json
import os
import shutil
import signal
import ssl
import threading
import time
import traceback
from contextlib import ExitStack
from datetime import datetime, timezone
from itertools import islice, pairwise
from pathlib import Path

import av
import cv2
import pytest
from clips import write_clip
from hypothesis import given
from hypothesis import strategies as st
from streams import PASSWORD, USER, free_port, http_camera, rtsp_camera
from test_predicting import CHECKPOINT, PREDICT, patches, read, scene, table  # noqa: F401

import rexdet as api
from helpers import contents, finish, run, start, wait_until
from rexdet.core.media.video.addresses import as_address
from rexdet.core.media.video.reading import Video

pytestmark = pytest.mark.usefixtures("patches")
SCENE = scene(45)
needs_mediamtx = pytest.mark.skipif(not shutil.which("mediamtx"), reason="MediaMTX is absent")


def url(port, path, password=PASSWORD, scheme="http"):
    return f"{scheme}://{USER}:{password}@127.0.0.1:{port}/{path}?token={password}"


def lines(path):
    whole = Path(path).read_text().split("\n")[:-1] if os.path.exists(path) else []
    return [json.loads(line) for line in whole]


@pytest.mark.parametrize("path", ["mjpeg", "ts"])
def test_a_slow_reader_gets_the_newest_frame_and_goes_on_after_a_break(path, caplog):
    with ExitStack() as first:
        port = first.enter_context(http_camera(SCENE))
        with api.predict_video(CHECKPOINT, url(port, path)) as video:
            frames = [next(video)]
            while frames[-1].number - frames[max(len(frames) - 2, 0)].number < 10:
                assert len(frames) < 50, "no frames are dropped"
                time.sleep(1.2 if path == "ts" else 0.3)  # so that it skips to a key frame
                frames.append(next(video))
            assert frames[-1].found.names[0] == "red"
            first.close()
            wait_until(lambda: "Connection refused" in caplog.text)
            larger = SCENE.repeat(2, 1).repeat(2, 2)
            with http_camera(larger, port=port):
                back = datetime.now(timezone.utc)
                while frames[-1].time < back:
                    frames.append(next(video))
    assert all(a.number < b.number and a.seconds < b.seconds for a, b in pairwise(frames))
    assert frames[-1].seconds - frames[-2].seconds >= 0.25  # the clock runs through the break
    assert frames[-1].image.shape == SCENE[0].shape
    assert "the connection is lost" in caplog.text
    assert PASSWORD not in caplog.text


@pytest.mark.parametrize(("stop", "name"), [(signal.SIGINT, "a.jsonl"), (signal.SIGTERM, "a.json")])
def test_results_are_read_as_they_come_and_a_signal_leaves_whole_outputs(stop, name, rexdet):
    def has_crossed():
        return os.path.exists("n.json") and read("n.json")["lines"]["door"]["red"]["in"]

    def watch():
        try:
            wait_until(has_crossed, 60)
            early.extend(lines("a.jsonl"))
        finally:
            os.kill(os.getpid(), stop)

    early, outputs = [], ["--json", name, "--csv", "a.csv", "--draw", "out", "--counts", "n.json"]
    with http_camera(SCENE, 25) as port:
        threading.Thread(target=watch).start()
        result = rexdet(*PREDICT, url(port, "mjpeg"), "--line", "door=50,50,50,0", *outputs).ok()
    rows = lines(name) if name == "a.jsonl" else read(name)
    assert bool(early) == (name == "a.jsonl")
    assert rows[: len(early)] == early
    assert {row["image"] for row in rows} == {f"http://127.0.0.1:{port}/mjpeg"}
    assert datetime.fromisoformat(rows[0]["time"]) < datetime.now(timezone.utc)
    drawn = Video(Path("out/stream.mp4"))
    assert (len(list(drawn)), drawn.damage) == (len(table("a.csv")) - 1, None)
    assert f"line door: red {has_crossed()} in" in result.out
    assert len(contents(Path())) == 4
    assert PASSWORD not in f"{result}{contents(Path())}"


def test_a_file_on_a_web_server_is_read_whole_and_once(rexdet):
    files = {"/a.mkv": write_clip(Path("a.mkv"), SCENE[:12]).read_bytes()}
    files["/a.jpg"] = cv2.imencode(".jpg", SCENE[0])[1].tobytes()
    with http_camera(SCENE, files=files) as port:
        assert "a.jpg: 1 frames" in rexdet(*PREDICT, url(port, "a.jpg")).ok().out
        said = rexdet(*PREDICT, url(port, "a.mkv"), "--track", "--json", "a.jsonl").ok().out
    assert said == f"http://127.0.0.1:{port}/a.mkv: 12 frames; distinct objects: 1 red\n"
    rows = [row | {"image": "a.mkv"} for row in lines("a.jsonl")]
    assert rows == api.predict(CHECKPOINT, "a.mkv", track=True)


def test_json_lines_replace_only_their_own_and_outlast_a_mistyped_name(rexdet):
    line = [*PREDICT, write_clip("a.mp4", SCENE[:2]), "--json", "a.jsonl"]
    for _ in range(2):
        rexdet(*line).ok()
    rexdet(*PREDICT, "b.mp4", "--json", "a.jsonl").refused("b.mp4")
    assert [row["frame"] for row in lines("a.jsonl")] == [0, 1]
    Path("a.jsonl").write_text("{}\n")
    rexdet(*line).refused("add --overwrite")


def test_what_cannot_be_opened_is_named_without_its_password(rexdet, monkeypatch):
    monkeypatch.setattr("rexdet.core.media.video.connecting.PATIENCE", 0.5)
    clip = write_clip(Path("a.ts").absolute(), SCENE[:3])
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nfile:{clip}\n#EXT-X-ENDLIST\n"
    files = {"/page": b"<html>a camera's own page</html>", "/a.m3u8": playlist.encode()}
    with http_camera(SCENE, files=files) as port:
        good = url(port, "mjpeg")
        cases = [
            ([url(port, "mjpeg", f"{PASSWORD}!")], "it wants a user and a password"),
            (
                [url(port, "absent")],
                f"127.0.0.1:{port}/absent: cannot open it: Server returned 404",
            ),
            ([url(port, "page")], "not a video in a known format"),
            ([url(port, "a.m3u8")], "cannot open it"),
            ([url(port, "silent")], "no video for 0.5 s"),
            ([url(free_port(), "a", scheme="rtsp")], "Connection refused"),
            ([url(port, "a", scheme="ftp")], "begins with one of rtsp://"),
            ([good, "a.ts"], "give it a command of its own"),
            ([good, "--coco", "b.json"], f"{port}/mjpeg is a video"),
            ([f"source={good}"], "with no flag"),
            (["a.ts", "--every", good], "not a whole number"),
            (["999"], "camera 999: cannot open it: there is no camera of that number"),
        ]
        for words, message in cases:
            result = rexdet(*PREDICT, *words, "--csv", "a.csv")
            result.refused(message)
            assert PASSWORD not in str(result)
        with pytest.raises(api.InputError) as raised:
            api.predict_video(CHECKPOINT, Path(url(port, "absent")))
    assert "404" in str(raised.value)
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))
    assert (raised.value.__context__, os.listdir()) == (None, ["a.ts"])


@given(
    st.lists(st.text("@:/?#&=;%a ", max_size=3), min_size=2, max_size=2).map("SECRET".join),
    st.sampled_from(["u:{0}{0}@h/a", "h/a?key={0}{0}", "u:{0}@h:1/a?p={0}", "h/user=u&pwd={0}{0}"]),
)
def test_no_part_of_any_password_is_in_an_address_as_text(password, form):
    address = as_address("rtsp://" + form.format(password))
    assert "SECRET" not in f"{address} {address!r}"


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        ("aB3dE5gH7jK9mN1p?enableSrtp", "…"),
        ("live/k2m4-7xq9-ab3d-55fg-0zzy", "live/…"),
        ("0f8fad5b-d9cb-469f-a165-70867728950e/index.m3u8", "…/index.m3u8"),
        ("hls/live_12345678_Zx81Qw.m3u8", "hls/….m3u8"),
        ("Streaming/Channels/101", "Streaming/Channels/101"),
        ("the_front_door_camera", "the_front_door_camera"),
    ],
)
def test_a_key_in_the_path_is_left_out_of_an_address_as_text(path, shown):
    host = "rtsp://camera-at-the-gate-12.example:7441/"
    address = as_address(host + path)
    assert (str(address), address.url) == (host + shown, host + path)


def test_a_number_is_a_camera_unless_a_folder_has_that_name(rexdet, monkeypatch):
    def as_if_a_device(file, format, **options):
        assert (file, format) == ("/dev/video0", "v4l2")
        return really_open("color=red:s=64x48,realtime", format="lavfi", **options)

    really_open = av.open
    monkeypatch.setattr(av, "open", as_if_a_device)
    for name in (0, "0", "/dev/video0"):
        with api.predict_video(CHECKPOINT, name, every=2) as video:
            first, second = islice(video, 2)
        assert (second.number - first.number >= 2, second.found.names.tolist()) == (True, ["red"])
    Path("0").mkdir()
    rexdet(*PREDICT, "0").refused("0 holds no pictures")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is absent")
def test_a_certificate_is_trusted_only_if_it_is_named(rexdet, monkeypatch):
    made = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem"
    run(*made.split(), "-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    with http_camera(SCENE, tls=tls) as port:
        for scheme in ("https", "rtsps"):
            rexdet(*PREDICT, url(port, "mjpeg", scheme=scheme)).refused("SSL_CERT_FILE")
        monkeypatch.setenv("SSL_CERT_FILE", "cert.pem")
        with api.predict_video(CHECKPOINT, url(port, "mjpeg", scheme="https")) as video:
            assert len(next(video).found)


@pytest.mark.slow
@needs_mediamtx
def test_the_command_goes_on_after_an_rtsp_server_is_killed_and_restarted(rexdet, tmp_path):
    camera = ["mediamtx", tmp_path, SCENE, 25, free_port()]
    outputs = ["--min-score", 0, "--max-detections", 1, "--json", "a.jsonl", "--draw", "out"]
    with ExitStack() as stack:
        with rtsp_camera(*camera) as address:
            rexdet(*PREDICT, address.replace(PASSWORD, "wrong")).refused("a user and a password")
            process = start(*PREDICT, address, *outputs)
            stack.callback(process.kill)
            wait_until(lambda: len(lines("a.jsonl")) > 10)
        time.sleep(1)
        before = len(lines("a.jsonl"))
        with rtsp_camera(*camera):
            wait_until(lambda: len(lines("a.jsonl")) > before + 10)
            process.send_signal(signal.SIGINT)
            result = finish(process).ok()
    assert "the connection is lost" in result.err
    assert "connected again" in result.out
    assert len(list(Video(Path("out/stream.mp4")))) == len(lines("a.jsonl"))
    assert PASSWORD not in f"{result}{lines('a.jsonl')}"


@pytest.mark.slow
@needs_mediamtx
def test_a_stream_that_comes_in_pieces_is_played_evenly(tmp_path):
    with rtsp_camera("mediamtx", tmp_path, SCENE, 25, free_port(), port := free_port()):
        address = f"http://{USER}:{PASSWORD}@127.0.0.1:{port}/camera/index.m3u8"
        with api.predict_video(CHECKPOINT, address) as video:
            *_, last = islice(video, 60)
    assert last.number < 300  # with only the last frame of each piece, it would be 1,500


@pytest.mark.slow
def test_ctrl_c_ends_the_command_while_its_source_is_silent(rexdet):
    class Freezing(list):
        def __getitem__(self, number):
            if len(lines("a.jsonl")) > 5:
                frozen.set()
                thawed.wait()
            return super().__getitem__(number)

    frozen, thawed = threading.Event(), threading.Event()
    outputs = ["--min-score", 0, "--max-detections", 1, "--json", "a.jsonl", "--csv", "a.csv"]
    with http_camera(Freezing(SCENE), 25) as port, ExitStack() as stack:
        process = start(*PREDICT, url(port, "ts"), *outputs)
        stack.callback(process.kill)
        stack.callback(thawed.set)
        wait_until(frozen.is_set)
        process.send_signal(signal.SIGINT)
        result = finish(process).ok()
    assert (result.err, len(table("a.csv")) - 1) == ("", len(lines("a.jsonl")))
