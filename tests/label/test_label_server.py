"""The server of `rexdet label`: who gets in, what it serves, and what kills leave."""

import io
import json
import random
import shutil
import threading
from http.client import HTTPException
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from helpers import children, is_running, run, wait_until
from labelling_server import box, in_process, in_thread, write_photos
from rexdet.core.data import load_dataset
from rexdet.core.owl.model import FOLDER_VARIABLE


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A server that has no weights, for twelve pictures, of which four are copies."""
    folder = tmp_path_factory.mktemp("served")
    write_photos(photos := folder / "photos", 8)
    for number in range(4):
        Image.open(photos / f"{number:03}.png").resize((144, 96)).save(photos / f"copy{number}.jpg")
    (photos / "broken.jpg").write_text("no picture")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(FOLDER_VARIABLE, str(folder))
        with in_thread(photos, classes="pear", out=folder / "out") as client:
            yield client


def test_nobody_gets_in_without_the_token_or_from_another_site(client):
    picture = f"/api/pictures/{client.ids['000.png']}"
    for path in ("/", "/page/main.js", picture, f"{picture}/preview", "/report", "/onnx"):
        client.ask("GET", path, headers={"authorization": ""}).refused(401, "token")
    client.ask("GET", "/", headers={"host": "example.org"}).refused(403, "Host")
    foreign = {"origin": "http://example.org"}
    client.ask("POST", "/api/classes/add", {"name": "x"}, foreign).refused(403, "Origin")
    assert client.state()["classes"] == ["pear"]


def test_no_file_is_served_but_the_page_and_the_listed_pictures(client):
    for path in (
        "/api/pictures/000.png/preview",
        "/page/..%2Fstore.py",
        "/page/../api.py",
        "/onnx",
    ):
        assert client.ask("GET", path).status == 404
    preview = client.ask("GET", f"/api/pictures/{client.ids['000.png']}/preview")
    assert np.shape(Image.open(io.BytesIO(preview.body))) == (64, 96, 3)


def test_bad_input_is_refused_with_its_cause(client):
    picture = client.ids["000.png"]
    client.save(picture, [box("pear", 9, 9, 1, 1)]).refused(422, "smaller values first")
    client.save(picture, [box(" ", 1, 1, 9, 9)]).refused(422, "label")
    client.save(picture, [box("pear", 1, 1, 9, 9, entries=[{}])]).refused(400, "points")
    client.ask("GET", f"/api/pictures/{picture}/tiles/0/5/0").refused(400, "outside")
    client.ask("GET", f"/api/pictures/{client.ids['broken.jpg']}").refused(400, "broken.jpg")
    client.ask("POST", "/api/classes/add", {"name": "__ignore__"}).refused(400, "LabelMe")
    assert client.read(picture)["revision"] == ""


def test_without_weights_it_says_why_and_still_leads_through_all_but_the_copies(client):
    assistant = client.until(lambda state: not state["assistant"]["available"])["assistant"]
    assert "model.safetensors" in assistant["troubles"][0]
    names, visited = {value: key for key, value in client.ids.items()}, []
    while True:
        queue = client.until(lambda s: s["queue"]["next"] or s["queue"]["complete"])["queue"]
        if not queue["next"]:
            break
        client.state(picture := queue["next"][0])
        assert client.save(picture, []).status == 200
        visited.append(int(Path(names[picture]).stem[-1]))
    assert sorted(visited) == list(range(8))
    assert queue["duplicates"] == 4


def test_mistakes_in_the_command_end_with_a_message(rexdet, tmp_path):
    (tmp_path / "empty").mkdir()
    rexdet("label").refused("folder of pictures")
    rexdet("label", "absent").refused("absent", "does not exist")
    rexdet("label", "empty").refused("no pictures")
    rexdet("label", "empty", "--checkpoint", "run").refused("run does not exist")
    rexdet("label", "empty", "--classes", "a,a").refused("twice")
    assert not (tmp_path / "labels").exists()


def keep_editing(client, picture, numbers, saved):
    """Save ever more boxes until the server dies, and note each number that it confirms."""
    try:
        revision = client.read(picture)["revision"]
        for number in numbers:
            shapes = [box("pear", 0, 0, 9, 9 + n / 100) for n in range(number % 40)]
            answer = client.save(picture, [*shapes, box(f"n{number}", 1, 1, 5, 5)], True, revision)
            revision, saved[picture] = answer.json()["revision"], number
    except (OSError, HTTPException):
        pass


@pytest.mark.slow
def test_every_confirmed_change_outlives_fifty_kills(tmp_path, monkeypatch):
    write_photos(tmp_path / "photos", 3)
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    chance, ports = random.Random(0), set()
    numbers = [count(1) for _ in range(3)]
    for _ in range(50):
        with in_process(tmp_path / "photos", "--out", tmp_path / "out") as client:
            ids, saved = client.ids, {}
            editors = [
                threading.Thread(target=keep_editing, args=(client, picture, own, saved))
                for picture, own in zip(ids.values(), numbers, strict=True)
            ]
            for editor in editors:
                editor.start()
            wait_until(lambda: len(saved) == 3)  # noqa: B023
            threading.Event().wait(chance.uniform(0, 0.2))
            helpers = children(client.process.pid)
            assert helpers
            ports.add(client.port)
        for editor in editors:
            editor.join()
        records = load_dataset(tmp_path / "out", "all").records
        assert len(records) == 3
        for record in records:
            number = int(record.names[-1][1:])
            assert number - saved[ids[record.image.name]] in (0, 1)  # 1 if only the answer was lost
            assert len(record) == number % 40 + 1
        wait_until(lambda: not any(map(is_running, helpers)))  # noqa: B023
    assert len(ports) == 1  # where an open page finds it again


@pytest.mark.slow
def test_a_full_disk_refuses_saves_loses_none_and_is_got_over(tmp_path):
    if not shutil.which("unshare") or run("unshare", "-rm", "true", check=False).returncode:
        pytest.skip("a small disk cannot be mounted here")
    write_photos(tmp_path / "photos", 40)
    (disk := tmp_path / "disk").mkdir()
    mount = (
        'mount -t tmpfs -o size=128k none "$0" && head -c 64k /dev/zero > "$0/other" && exec "$@"'
    )
    before = ["unshare", "-rm", "sh", "-c", mount, disk]
    with in_process(tmp_path / "photos", "--out", disk / "out", before=before) as client:
        seen = Path(f"/proc/{client.process.pid}/root{disk}")
        ids = client.ids
        answers = {name: client.save(ids[name], [box("_", 1, 1, 9, 9)]) for name in ids}
        saved = [name for name, answer in answers.items() if answer.status == 200]
        assert 5 < len(saved) < 40
        answers["039.png"].refused(500, "No space left")
        client.save(ids["000.png"], []).refused(500, "No space left", "earlier file is unchanged")
        files = {file.stem: json.loads(file.read_text()) for file in seen.glob("out/[!.]*")}
        assert {f"{name}.png": len(one["shapes"]) for name, one in files.items()} == dict.fromkeys(
            saved, 1
        )
        (seen / "other").unlink()
        assert client.save(ids["039.png"], []).status == 200
