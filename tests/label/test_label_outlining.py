"""The server's side of outlining in the page, with a tiny random network."""

import shutil
import threading

import numpy as np
import pytest

from helpers import wait_until
from labelling_server import in_thread, write_photos
from rexdet.core.sam import Click
from rexdet.core.sam.model import VARIABLE
from rexdet.core.structures.outlines import Patch
from rexdet.tools.workflows.label import outlining
from rexdet.tools.workflows.label.outlining import without_specks
from sams import sam_weights, tiny_sam  # noqa: F401

BOX = [10, 8, 70, 50]


class Nearby:
    """Stands for the other process, and encodes only while `may_encode` is set."""

    def __init__(self):
        self.encoder, self.encoded = outlining.Encoder(), []
        self.may_encode, self.is_encoding = threading.Event(), threading.Event()
        self.kill = self.close = self.may_encode.set
        self.may_encode.set()

    def call(self, method, *arguments):
        if method == "encode":
            self.is_encoding.set()
            self.may_encode.wait()
            self.encoded.append(arguments[0].name)
        return getattr(self.encoder, method)(*arguments)


@pytest.fixture
def nearby(monkeypatch, sam_weights):  # noqa: F811
    remote = Nearby()
    monkeypatch.setattr(outlining, "Remote", lambda kind: remote)
    return remote


@pytest.fixture
def client(tmp_path):
    write_photos(tmp_path / "photos", 6)
    with in_thread(tmp_path / "photos", out=tmp_path / "labels") as client:
        yield client


def answer(client, picture, **body):
    """Ask as the page does, until it need wait no longer."""
    answers = []

    def has_come():
        answers.append(client.post(f"pictures/{picture}/outline", **{"box": BOX, **body}))
        return answers[-1]["state"] != "waiting"

    wait_until(has_come, 300)
    return answers[-1]


def test_a_lack_of_weights_is_told_and_the_next_request_tries_again(client, tmp_path, monkeypatch):
    (folder := tmp_path / "sam").mkdir()
    monkeypatch.setenv(VARIABLE, str(folder))
    picture = client.ids["000.png"]
    failed = answer(client, picture)
    assert failed["state"] == "failed"
    assert VARIABLE in failed["note"]
    tiny_sam(folder)
    done = answer(client, picture)
    points = np.concatenate(done["outline"]).reshape(-1, 2)
    assert done["box"] == BOX
    assert np.array_equal(points, points.clip(BOX[:2], BOX[2:]))


def test_clicks_change_the_outline_and_one_that_adds_grows_the_box(nearby, client):
    picture = client.ids["000.png"]
    plain = answer(client, picture)
    taken = answer(client, picture, clicks=[{"x": 90, "y": 30, "adds": False}])
    assert taken["box"] == BOX
    assert taken["outline"] != plain["outline"]
    added = answer(client, picture, clicks=[{"x": 500, "y": 30, "adds": True}])
    assert added["box"] == [10, 8, 96, 50]
    assert nearby.encoded == ["000.png"]
    path, click = f"/api/pictures/{picture}/outline", {"x": 1, "y": 1, "adds": True}
    assert client.ask("POST", path, {"box": [200, 0, 300, 9]}).status == 400
    assert client.ask("POST", path, {"box": BOX, "clicks": [click] * 65}).status == 422


def test_the_next_pictures_are_encoded_ahead_and_no_click_waits_for_that(nearby, client):
    ids = [one for _, one in sorted(client.ids.items())]
    client.state(ids[0])
    assert not nearby.encoded  # nobody has asked for an outline
    answer(client, ids[0])
    nearby.may_encode.clear()
    nearby.is_encoding.clear()
    client.state(*ids)
    assert nearby.is_encoding.wait(60)
    assert client.post(f"pictures/{ids[0]}/outline", box=BOX)["state"] == "done"
    nearby.may_encode.set()
    wait_until(lambda: nearby.encoded == ["000.png", "001.png", "002.png"], 60)
    assert client.post(f"pictures/{ids[1]}/outline", box=BOX)["state"] == "done"


def test_a_process_that_has_died_is_told_of_and_started_again(nearby, client):
    def die(*arguments):
        del nearby.call
        raise ChildProcessError("it died")

    answer(client, client.ids["000.png"])
    nearby.call = die
    assert answer(client, client.ids["001.png"]) == {"state": "failed", "note": "it died"}
    assert answer(client, client.ids["001.png"])["state"] == "done"


def test_old_encodings_go_and_a_changed_picture_is_encoded_anew(
    nearby, client, tmp_path, monkeypatch
):
    monkeypatch.setattr(outlining, "KEPT", 2)
    for number in (0, 1, 0, 2, 0, 1):
        answer(client, client.ids[f"00{number}.png"])
    shutil.copyfile(tmp_path / "photos/005.png", tmp_path / "photos/001.png")
    answer(client, client.ids["001.png"])
    assert nearby.encoded == ["000.png", "001.png", "002.png", "001.png", "001.png"]


def test_specks_and_pinholes_go_unless_they_are_clicked():
    wanted = np.zeros((60, 80), bool)
    wanted[10:50, 10:60], wanted[20:30, 20:30], wanted[2:4, 70:72] = True, False, True
    pixels = wanted.copy()
    pixels[55:57, 70:72], pixels[40:42, 40:42] = True, False
    clicks = [Click(170.5, 202.5, True), Click(900, 0, False)]
    cleaned = without_specks(Patch(100, 200, pixels), clicks)
    assert cleaned[:2] == (100, 200)
    np.testing.assert_array_equal(cleaned.pixels, wanted)
