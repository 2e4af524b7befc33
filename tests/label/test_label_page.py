"""The labelling page, in Chromium."""

import errno
import json
import os
import re
import shutil
from contextlib import closing

import numpy as np
import pytest
from pages import Page, expect
from PIL import Image, ImageOps

import rexdet
from browsers import chromium
from labelling_server import box, in_process, in_thread, write_photos
from owls import owl_weights  # noqa: F401
from rexdet.core.data import load_dataset
from rexdet.core.owl.model import FOLDER_VARIABLE
from rexdet.tools.workflows.label.store import NOTES, picture_id

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def context(browser):
    with closing(browser.new_context(viewport={"width": 900, "height": 460})) as context:
        yield context


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A server that has no weights. Each test takes pictures of its own."""
    folder = tmp_path_factory.mktemp("page")
    write_photos(photos := folder / "photos", 6)
    (photos / "005.png").rename(photos / f"{HOSTILE}.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(FOLDER_VARIABLE, str(folder))
        with in_thread(photos, classes="pear,leaf", out=folder / "out") as client:
            yield client


def near(*boxes):
    return [(label, pytest.approx(corners, abs=0.25)) for label, corners in boxes]


def test_boxes_are_drawn_moved_resized_reclassed_deleted_and_brought_back(context, client):
    page = Page(context, client, "000.png")
    page.measure()
    page.draw(40, 40, 10, 10)
    page.press("2")
    page.draw(20, 20, 120, 30)  # from inside another box to beyond the picture
    leaf = "leaf", [20, 20, 96, 30]
    assert page.saved() == near(("pear", [10, 10, 40, 40]), leaf)
    page.click(14, 35)
    page.draw(14, 35, 0, 40)  # it stops at the picture's edge
    page.draw(30, 45, 35, 50)
    page.press("ArrowRight", "Shift+ArrowDown", "Alt+ArrowLeft", "2")
    edited = "leaf", [1, 25, 35, 60]
    assert page.saved() == near(edited, leaf)
    page.press("Delete")
    assert page.saved() == near(leaf)
    page.press(*["Control+z"] * 3)
    assert page.saved() == near(("pear", [0, 15, 35, 50]), leaf)
    page.press("Control+y", "Control+Shift+Z", "Control+c", "d")
    expect(page["#name"]).to_have_text("001.png")
    page.wait_for_picture()
    page.press("Control+v")
    assert (page.saved(), page.saved("000.png")) == (near(edited), near(edited, leaf))

    page["text=To do"].click()
    page["#filter-class"].select_option("leaf")
    expect(page["#rows button"]).to_have_text(["000.png", "001.png"])
    page.press("?")
    expect(page["dialog"]).to_contain_text("Undo")
    assert not page.errors


def test_names_stay_text_and_nothing_comes_from_outside(context, client):
    requests = []
    context.on("request", lambda request: requests.append(request.url))
    page = Page(context, client, f"{HOSTILE}.png")
    page.press("c")
    page.tab.keyboard.type("<b>x\n")
    expect(page["[aria-pressed=true] bdi"]).to_have_text("<b>x")
    page.measure()
    page.draw(10, 10, 40, 40)
    page.press("F2")
    page["#classes input"].fill(HOSTILE)
    page.press("Enter")
    expect(page["[aria-pressed=true] bdi"]).to_have_text(HOSTILE)
    assert page.name == f"{HOSTILE}.png"
    assert [label for label, _ in page.saved()] == [HOSTILE]
    assert page["b, img[src=x]"].count() == 0
    assert all(url.startswith(f"http://127.0.0.1:{client.port}/") for url in requests)
    assert "token" not in page.tab.url
    expect(page["#troubles"]).to_contain_text("model.safetensors")


def test_a_full_disk_and_a_second_tab_are_shown_and_lose_nothing(context, client, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    first, second = Page(context, client, "002.png"), Page(context, client, "002.png")
    first.measure()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        first.draw(10, 10, 40, 40)
        expect(first["#saving"]).to_have_text("Not saved")
        expect(first["#alarm"]).to_contain_text("No space left")
    assert first.saved() == near(("pear", [10, 10, 40, 40]))
    second.measure()
    second.draw(50, 10, 60, 20)
    expect(second["#alarm"]).to_contain_text("another tab")
    assert first.saved() == near(("pear", [10, 10, 40, 40]))
    second["#keep-mine"].click()
    assert second.saved() == near(("pear", [50, 10, 60, 20]))
    first.draw(70, 10, 80, 20)
    first["#take-theirs"].click()
    first.wait_for_picture()
    first.draw(70, 30, 80, 40)
    assert first.saved() == near(("pear", [50, 10, 60, 20]), ("pear", [70, 30, 80, 40]))


@pytest.mark.slow
def test_a_save_whose_answer_is_lost_is_no_conflict(context, client):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    page = Page(context, client, "003.png")
    page.measure()
    page.tab.route(re.compile(r"/api/pictures/\w+$"), lose_the_answer, times=1)
    page.draw(10, 10, 40, 40)
    page.draw(50, 10, 60, 20)
    assert len(page.saved()) == 2


@pytest.mark.parametrize(
    ("size", "orientation", "density"),
    [
        ((2400, 1400), 6, 1),
        *(pytest.param((700, 500), n, 1.5, marks=pytest.mark.slow) for n in (1, 3, 7)),
        pytest.param((12_000, 8400), 8, 2, marks=pytest.mark.slow),
    ],
)
def test_a_box_lands_within_a_pixel_at_any_zoom(
    browser, tmp_path, monkeypatch, size, orientation, density
):
    """Of the picture, or of the screen where those are larger. Pillow says where the mark is."""
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    stored, exif = Image.new("L", size), Image.Exif()
    x, y = size[0] * 3 // 4 + 3, size[1] // 3 + 1
    stored.paste(255, (x, y, x + size[0] // 70, y + size[0] // 90))
    exif[0x0112] = orientation
    (tmp_path / "photos").mkdir()
    stored.save(path := tmp_path / "photos/turned.jpg", exif=exif, quality=98)
    upright = ImageOps.exif_transpose(Image.open(path))
    mark = upright.point(lambda value: value // 128).getbbox()
    window = {"viewport": {"width": 1100, "height": 600}, "device_scale_factor": density}
    with (
        in_thread(path.parent, classes="mark", out=tmp_path / "out") as client,
        closing(browser.new_context(**window)) as context,
    ):
        page, zooms, loading = Page(context, client), [], set()
        page.tab.on("request", lambda request: "/tiles/" in request.url and loading.add(request))
        page.tab.on("requestfinished", lambda request: loading.discard(request))
        page.press("g")
        for _ in range(4):
            while page.bounds("red") and loading:
                page.tab.wait_for_timeout(50)
            x1, y1, x2, y2 = page.bounds("red")
            page.drag((x1, y1), (x2, y2))
            [(_, drawn)] = page.saved()
            zooms.append(zoom := (x2 - x1) / (mark[2] - mark[0]))
            np.testing.assert_allclose(drawn, mark, rtol=0, atol=max(1, 1 / zoom))
            page.press("Control+z")
            page.drag(((x1 + x2) / 2, (y1 + y2) / 2), (490, 300), "right")
            for _ in range(3):
                page.tab.mouse.wheel(0, -220 * density)
        assert zooms[-1] > 25 * zooms[0]


@pytest.mark.slow
def test_findings_are_accepted_or_dismissed_with_a_key(context, tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    write_photos(data := tmp_path / "data", 2)
    pears = [[10 * n, 10, 10 * n + 8, 20] for n in (0, 1, 2, 3, 3, 5)]
    shapes = [
        {"label": "pear", "points": [one[:2], one[2:]], "shape_type": "rectangle"} for one in pears
    ]
    (data / "000.json").write_text(json.dumps({"imagePath": "000.png", "shapes": shapes}))
    kinds = ["wrong_class", "loose", "spurious", "duplicate", "duplicate", "spurious", "missing"]
    findings = [
        {"id": number, "picture": picture_id(str(data / "000.png")), "kind": kind, "box": corners}
        | {"label": None if kind == "missing" else "pear", "suggested": "leaf"}
        | {"suggested_box": [10, 10, 19, 30]}
        for number, (kind, corners) in enumerate(zip(kinds, [*pears, [70, 5, 80, 9]], strict=True))
    ]
    (out := tmp_path / "out").mkdir()
    (out / NOTES).write_text(json.dumps({"photos": "../data", "findings": findings}))
    with in_thread(None, data=data, out=out) as client:
        page = Page(context, client)
        page.press("r")
        for left, key in zip(range(7, 0, -1), "yyyyyny", strict=True):
            expect(page["#review-count"]).to_have_text(str(left))
            expect(page["#findings li:first-child [aria-current=true]"]).to_be_visible()
            page.press(key)
        expect(page["#review-intro"]).to_have_text("No finding is left.")
        kept = [("pear", [10, 10, 19, 30]), ("pear", pears[3]), ("pear", pears[5])]
        assert page.saved() == [("leaf", pears[0]), *kept, ("leaf", [70, 5, 80, 9])]


@pytest.mark.usefixtures("owl_weights")
def test_the_whole_way_from_photos_to_an_onnx_file(context, tiny_config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth, classes = write_photos(tmp_path / "photos", 6), ["circle", "square", "triangle"]
    with in_thread("photos", classes=classes, config=tiny_config) as client:
        page = Page(context, client)
        page["#threshold"].wait_for()
        page.measure()
        counts = []
        for end in ("Home", "End"):
            page["#threshold"].press(end)
            page.bounds("red")
            counts.append(int(page["#proposal-count"].inner_text().split()[0]))
        assert counts[0] < counts[1]
        page.tab.wait_for_timeout(400)  # proposals that have only just come cannot be accepted
        accepted = page.name
        page.press("Enter")
        assert len(page.saved(accepted)) == counts[1]
        expect(page["#model"]).to_have_text("OWL-ViT, refitted to 1")
        for _ in range(4):
            page["#threshold"].wait_for()
            name = page.name
            page.press("Shift+X")
            for label, corners in truth[name]:
                page.press(str(label + 1))
                page.draw(*corners)
            page.tab.wait_for_timeout(400)
            page.press("Enter")
            expect(page["#name"]).not_to_have_text(name)
            page.wait_for_picture()
            assert page.saved(name) == near(*((classes[n], corners) for n, corners in truth[name]))
        expect(page["#curve polyline"]).to_be_visible()
        expect(page["#interval"]).to_contain_text("on 5 pictures")

        page.press("t")
        page["#train"].click()
        expect(page["#phase"]).to_have_text(re.compile("Finished|Failed"))
        assert page["#phase"].inner_text() == "Finished", page["#training-failure"].inner_text()
        command = f"rexdet train --data labels/photos --out runs/photos-1 --config {tiny_config}"
        assert page["#run-command"].inner_text() == command
        with page.tab.expect_download() as download:
            page["#onnx"].click()
        download.value.save_as(tmp_path / "mine.onnx")
        with context.expect_page() as report:
            page["#report"].click()
        expect(report.value.locator("h1")).to_have_text("photos-1")
        assert not page.errors
    assert rexdet.load(tmp_path / "mine.onnx").classes == classes
    assert len(load_dataset("labels/photos", "all")) == 5  # the sixth was only looked at


@pytest.mark.slow
def test_a_later_start_opens_no_copy_of_a_finished_picture(context, tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    write_photos(photos := tmp_path / "photos", 2)
    shutil.copy(photos / "000.png", photos / "000b.png")
    with in_thread(photos, out=(out := tmp_path / "out")) as client:
        client.save(client.ids["000.png"], [])
    (out / NOTES).write_text(json.dumps({"photos": "../photos"}))  # with no choice remembered
    with in_thread(photos, out=out) as client:
        assert Page(context, client).name == "001.png"


@pytest.mark.slow
def test_changes_wait_in_the_tab_for_a_killed_server(context, tmp_path):
    write_photos(tmp_path / "photos", 2)
    line = tmp_path / "photos", "--out", tmp_path / "out"
    with in_process(*line) as client:
        client.save(client.ids["000.png"], [box("pear", 1, 1, 5, 5)])
        page = Page(context, client, "000.png")
        page.measure()
    page.draw(10, 10, 40, 40)
    expect(page["#saving"]).to_have_text("Not saved")
    with in_process(*line) as page.client:
        expect(page["#alarm"]).to_contain_text("started anew")
        Page(context, page.client, "001.png")
        assert page.saved() == near(("pear", [1, 1, 5, 5]), ("pear", [10, 10, 40, 40]))
