"""The detector's server, on a stored checkpoint with masks."""

import gc
import io
import json
import re
import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

import rexdet as api
from helpers import ROOT, wait_until
from rexdet.core.limits import MB
from rexdet.core.predictor import Predictor
from rexdet.tools.workflows import serving
from rexdet.utils.serving.app import DetectorServer
from rexdet.utils.serving.schema import Limits, Prediction
from rexdet.utils.web.site import Site
from sites import answer_to, begin_post, call, in_thread

RUN = ROOT / "tests/format_3/run"
PICTURES = sorted((ROOT / "tests/format_3/data/train").glob("*.png"))
PNG = PICTURES[0].read_bytes()
FORM = {"Content-Type": "multipart/form-data; boundary=edge"}


@contextmanager
def served(predictor, queue=32, token=None):
    server, site = DetectorServer(predictor, "run", Limits(MB, 10**6, queue)), Site(token=token)
    with in_thread(site, lambda: server.run(site, "")):
        yield site


@pytest.fixture(scope="module")
def predictor():
    return Predictor(RUN)


@pytest.fixture(scope="module")
def port(predictor):
    with served(predictor) as site:
        yield site.port


@pytest.fixture
def gate(monkeypatch):
    """Holds every picture in the detector until it is set."""
    gate, detect = threading.Event(), Predictor.__call__
    monkeypatch.setattr(Predictor, "__call__", lambda *given: gate.wait(60) and detect(*given))
    return gate


def form(*parts):
    head = '--edge\r\nContent-Disposition: form-data; name="{}"{}\r\n\r\n'
    body = b""
    for name, value in parts:
        is_file = isinstance(value, bytes)
        body += head.format(name, '; filename="a.png"' if is_file else "").encode()
        body += (value if is_file else value.encode()) + b"\r\n"
    return body + b"--edge--\r\n"


def encoded(picture, kind="PNG", **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def metric(port, name, **labels):
    families = text_string_to_metric_families(call(port, "/metrics").body.decode())
    samples = [sample for family in families for sample in family.samples]
    return sum(one.value for one in samples if (one.name, one.labels) == (name, labels))


@pytest.mark.parametrize(
    ("query", "options"),
    [
        ("", {}),
        ("min_score=0.05&classes=ring,disc", {"min_score": 0.05, "classes": "ring,disc"}),
        ("classes=ring&classes=disc", {"classes": ["ring", "disc"]}),
        ("min_score=per-class", {"min_score": "per-class"}),
    ],
)
def test_callers_side_by_side_get_the_rows_of_predict(port, query, options):
    def rows_of(path):
        answer = call(port, f"/predict?{query}", path.read_bytes()).json()
        promised = Prediction(**answer).model_dump(mode="json", exclude_unset=True)  # by OpenAPI
        assert promised == answer
        assert (answer["width"], answer["height"]) == Image.open(path).size
        return [{"image": str(path), **row} for row in answer["detections"]]

    with ThreadPoolExecutor(4) as callers:
        rows = [row for some in callers.map(rows_of, PICTURES) for row in some]
    assert rows == api.predict(RUN, PICTURES, **options)
    assert len(rows) > 3


def test_classes_are_chosen_before_the_best_are_kept_and_only_among_those_served():
    weakest = str(Predictor(RUN)(PNG, 0.1).names[-1])
    other = str(Predictor(RUN)(PNG, 0.1).names[0])
    with served(Predictor(RUN, classes=[weakest, other], max_detections=1)) as site:
        [row] = call(site.port, f"/predict?min_score=0.1&classes={weakest}", PNG).json()[
            "detections"
        ]
        assert row["label"] == weakest != other
        [unserved] = {"disc", "ring", "triangle"} - {*call(site.port, "/model").json()["classes"]}
        call(site.port, f"/predict?classes={unserved}", PNG).refused(400, "no class")


def test_a_form_a_chunked_body_and_a_turned_picture_give_the_same(port):
    expected, exif = call(port, "/predict", PNG).json(), Image.Exif()
    exif[0x0112] = 6
    turned = encoded(Image.open(PICTURES[0]).rotate(90, expand=True), exif=exif)
    assert call(port, "/predict", form(("file", PNG)), FORM).json() == expected
    assert call(port, "/predict", iter([PNG[:99], PNG[99:]])).json() == expected
    assert call(port, "/predict", turned).json() == expected


@pytest.mark.parametrize(
    ("query", "body", "headers", "status", "cause"),
    [
        ("", b"", {}, 400, "there is no picture"),
        ("", PNG[:200], {}, 400, "cut short"),
        ("", bytes(PICTURES[0]), {}, 400, "not in a known format"),
        (
            "",
            json.dumps({"path": str(PICTURES[0])}),
            {"Content-Type": "application/json"},
            415,
            "JSON",
        ),
        ("", form(("file", str(PICTURES[0]))), FORM, 400, "one file"),
        ("", form(("image", PNG)), FORM, 400, "['image']"),
        ("", form(("file", PNG), ("file", PNG)), FORM, 400, "one file"),
        ("", form(("file", PNG), ("min_score", "0.1")), FORM, 400, "go in the query"),
        ("", PNG, FORM, 400, "form cannot be read"),
        ("", PNG, {"Content-Type": "multipart/form-data"}, 400, "boundary"),
        ("", bytes(MB + 1), {}, 413, "over the limit"),
        ("", form(("file", bytes(MB))), FORM, 413, "over the limit"),
        ("path=a.png", PNG, {}, 400, "no parameter 'path'"),
        ("conf=0.3", PNG, {}, 400, "did you mean 'min_score'"),
        ("min_score=2", PNG, {}, 400, "min_score: 2.0 is not from 0 to 1"),
        ("min_score=nan", PNG, {}, 400, "min_score: nan"),
        ("min_score=", PNG, {}, 400, "min_score: ''"),
        ("classes=rings", PNG, {}, 400, "classes: the detector has no class 'rings'; did you"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_bad_request_is_told_its_cause(port, query, body, headers, status, cause):
    call(port, f"/predict?{query}", body, headers).refused(status, cause)


def test_pixels_over_the_limit_are_refused_from_the_header_alone(port):
    def only_a_header(width, height):
        chunk = b"IHDR" + struct.pack(">II", width, height) + PNG[24:29]
        return PNG[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + PNG[33:100]

    call(port, "/predict", only_a_header(1000, 1000)).refused(400, "cut short")
    for size in [(1001, 1000), (60_000, 60_000)]:
        call(port, "/predict", only_a_header(*size)).refused(413, "limit of 1,000,000")
    call(port, "/predict", only_a_header(70_000, 1)).refused(413, "a side")
    bands = np.zeros((900, 900, 12), np.uint16)
    tifffile.imwrite(file := io.BytesIO(), bands, planarconfig="contig", compression="zlib")
    call(port, "/predict", file.getvalue()).refused(413, "its bands")
    icon = encoded(Image.open(PICTURES[0]), "ICO")  # which Pillow would decode to learn its size
    call(port, "/predict", icon).refused(400, "not in a known format")


@given(st.booleans(), st.integers(0, 300), st.binary(max_size=8), st.integers(0, 8))
def test_a_spoilt_upload_is_answered_or_refused_and_holds_nothing(port, is_form, at, new, cut):
    body = form(("file", PNG)) if is_form else encoded(Image.open(PICTURES[0]), "JPEG")
    answer = call(port, "/predict", body[:at] + new + body[at + cut :], FORM if is_form else {})
    assert answer.status in (200, 400, 413), answer.body
    assert metric(port, "rexdet_held_bytes") == metric(port, "rexdet_queued_pictures") == 0


def test_a_full_queue_refuses_at_once_skips_who_left_and_is_finished_at_a_stop(predictor, gate):
    def queued(count):
        wait_until(lambda: metric(site.port, "rexdet_queued_pictures") == count)

    with served(predictor, queue=5) as site:
        slow = [begin_post(site.port, "/predict", len(PNG), PNG[:9]) for _ in range(6)]
        callers = []
        for count in range(1, 6):  # the slow ones take no place
            callers.append(begin_post(site.port, "/predict", len(PNG), PNG))
            queued(count)
        refused = answer_to(begin_post(site.port, "/predict", len(PNG)))
        refused.refused(503, "queue of 5 is full")
        assert refused.headers["Retry-After"] == "1"
        for caller in slow:
            caller.sendall(PNG[9:])
            answer_to(caller).refused(503)
        callers.pop().close()
        assert call(site.port, "/health").json() == {"status": "ok"}
        gate.set()
        assert [answer_to(caller).status for caller in callers] == [200] * 4
        queued(0)
        assert metric(site.port, "rexdet_picture_seconds_count") == 4
        gate.clear()
        callers = [begin_post(site.port, "/predict", len(PNG), PNG) for _ in range(5)]
        queued(5)
        site.stop()
        threading.Timer(0.3, gate.set).start()
        assert [answer_to(caller).status for caller in callers] == [200] * 5


def test_unfinished_uploads_hold_a_bounded_memory_which_a_cut_frees(port, caplog):
    callers = [begin_post(port, "/predict", MB, bytes(MB - 1)) for _ in range(8)]
    wait_until(lambda: metric(port, "rexdet_held_bytes") == 8 * (MB - 1))
    call(port, "/predict", PNG).refused(503, "large pictures")
    for caller in callers:
        caller.close()
    wait_until(lambda: metric(port, "rexdet_held_bytes") == 0)
    assert call(port, "/predict", PNG).status == 200
    assert caplog.text == ""


def test_metrics_count_answers_and_objects_under_no_name_of_the_callers(predictor):
    with served(predictor) as site:
        rows = call(site.port, "/predict", PNG).json()["detections"]
        call(site.port, "/predict", PNG, {"Origin": "null"})
        call(site.port, "/made-up")
        for path, status in [("/predict", "200"), ("/predict", "403"), ("other", "404")]:
            assert metric(site.port, "rexdet_requests_total", path=path, status=status) == 1
        assert metric(site.port, "rexdet_request_seconds_count") == 1
        labels = [row["label"] for row in rows]
        assert metric(site.port, "rexdet_detections_total", label=labels[0]) == labels.count(
            labels[0]
        )


def test_with_a_token_only_health_is_open_and_openapi_says_so(predictor):
    with served(predictor, token="s3cret") as site:
        for path in ("/", "/page/page.js", "/model", "/metrics", "/openapi.json"):
            call(site.port, path).refused(401)
        call(site.port, "/predict", PNG).refused(401)
        assert call(site.port, "/health").status == 200
        document = call(site.port, "/openapi.json?token=s3cret").json()
    assert list(document["paths"]) == ["/predict", "/model", "/health", "/metrics"]
    assert document["security"] == [{"token": []}]
    predict = document["paths"]["/predict"]["post"]
    assert [one["name"] for one in predict["parameters"]] == ["min_score", "classes"]
    assert list(predict["responses"]) == ["200", "4XX", "503"]


def test_the_command_prints_a_token_that_it_made_but_never_the_users(rexdet, monkeypatch):
    sites = []

    def stopped_site(*given):
        sites.append(site := Site(*given))
        site.stop()
        return site

    monkeypatch.setattr(serving, "Site", stopped_site)
    monkeypatch.setenv("REXDET_TOKEN", " ")
    line = ["serve", "--checkpoint", RUN, "--port", 0]
    assert re.fullmatch(r"Serving run at http://127.0.0.1:\d+ .*\n", rexdet(*line).ok().out)
    said = rexdet(*line, "--host", "0.0.0.0").ok().out
    assert f"Authorization: Bearer {sites[-1].token}\n" in said
    monkeypatch.setenv("REXDET_TOKEN", "s3cret")
    assert "s3cret" not in rexdet(*line).ok().out
    assert sites[-1].token == "s3cret"


def test_a_garbage_collection_while_it_serves_does_not_go_over_all_that_was_loaded(monkeypatch):
    counts = []
    monkeypatch.setattr(DetectorServer, "run", lambda *_: counts.append(len(gc.get_objects())))
    api.serve(RUN, port=0)
    assert counts[0] < len(gc.get_objects()) / 10


def test_a_mistake_in_the_command_is_refused(rexdet, port):
    rexdet("serve", "--checkpoint", RUN, "--port", port).refused("already in use", "--port 0")
    rexdet("serve", "--checkpoint", RUN, "--queue", 0).refused("--queue")
    rexdet("serve", "--checkpoint", "nothing").refused("nothing")
