"""Outlines, rotated boxes and keypoints in the labelling page, in Chromium."""

import json
from contextlib import closing

import numpy as np
import pytest
from pages import Page, expect

from browsers import chromium
from helpers import wait_until
from labelling_server import box, in_thread, write_photos
from rexdet.core.data import load_dataset
from rexdet.core.owl.model import FOLDER_VARIABLE
from rexdet.core.structures.boxes import to_xywh
from rexdet.core.structures.rotated import enclosing_boxes, from_rectangles
from rexdet.tools.workflows.label.runs import _finding
from rexdet.tools.workflows.label.store import NOTES
from sams import stand_in


@pytest.fixture(scope="module")
def context():
    window = {"viewport": {"width": 900, "height": 460}}
    with chromium() as browser, closing(browser.new_context(**window)) as context:
        yield context


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shapes")


@pytest.fixture(scope="module")
def client(folder):
    write_photos(folder / "photos", 10)
    with pytest.MonkeyPatch.context() as patch, stand_in(folder):
        patch.setenv(FOLDER_VARIABLE, str(folder))
        with in_thread(folder / "photos", classes="pear,leaf", out=folder / "out") as client:
            yield client


@pytest.fixture
def page(context, client):
    """A tab on a picture that no test has begun."""
    name = next(one["name"] for one in client.state()["pictures"] if one["status"] == "todo")
    page = Page(context, client, name)
    page.measure()
    yield page
    page.tab.close()
    assert not page.errors


def assert_near(points, expected):
    np.testing.assert_allclose(points, expected, rtol=0, atol=0.3)


def finished(page, folder):
    """Finish the picture, and return it as any command reads it."""
    name = page.name
    page.press("Enter")
    page.saved(name)
    return next(r for r in load_dataset(folder / "out", "all").records if r.image.name == name)


def test_a_polygon_is_drawn_and_its_vertices_are_added_moved_and_deleted(page, folder):
    page.press("Shift+P")
    for vertex in [(10, 10), (40, 10), (60, 60)]:
        page.click(*vertex)
    page.press("Backspace")
    for vertex in [(40, 40), (10, 40), (10, 10)]:
        page.click(*vertex)
    [square] = page.shapes()
    assert_near(square["outline"], [[(10, 10), (40, 10), (40, 40), (10, 40)]])
    page.click(25, 25)
    page.draw(25, 10, 25, 4)
    page.draw(40, 40, 50, 99)  # it stops at the picture's edge
    page.click(10, 40, "right")
    page.press("ArrowRight")
    edited = [(11, 10), (26, 4), (41, 10), (51, 64)]
    assert_near(page.shapes()[0]["outline"], [edited])
    page.press(*["Control+z"] * 4)
    assert page.shapes() == [square]
    page.press(*["Control+y"] * 4)

    with page.holding("Shift"):  # a further part of the selected object
        page.click(70, 10)
    page.draw(90, 10, 90, 30)
    page.press("Enter", "Escape", "Shift+B")
    page.draw(2, 50, 12, 60)
    record = finished(page, folder)
    assert_near(record.boxes, [(11, 4, 90, 64), (2, 50, 12, 60)])
    (first, second), none = record.polygons()
    assert_near(first, np.ravel(edited))
    assert_near(second, [70, 10, 90, 10, 90, 30])
    assert not none


@pytest.mark.slow
def test_a_polygon_is_traced_by_a_drag_and_survives_a_zoom_and_a_stray_key(page):
    page.press("Shift+P")
    page.tab.mouse.move(*page.at(10, 10))
    page.tab.mouse.down()
    for vertex in [(40, 10), (40, 40), (10, 10)]:
        page.tab.mouse.move(*page.at(*vertex), steps=10)
    page.tab.mouse.up()
    [traced] = page.shapes()
    assert len(traced["outline"][0]) > 20
    assert_near(traced["box"], (10, 10, 40, 40))
    page.click(60, 10)
    page.click(90, 10)
    page.tab.mouse.move(*page.at(70, 50))
    page.press(*"+" * 9)  # around the pointer
    page.click(70, 50)
    name = page.name
    page.press("d")
    expect(page["#name"]).not_to_have_text(name)
    page.wait_for_picture()
    assert_near(page.shapes(name)[1]["outline"], [[(60, 10), (90, 10), (70, 50)]])


def test_a_key_outlines_a_box_and_the_outline_is_the_models_until_a_vertex_moves(page, folder):
    def outlined_by(action, *arguments):
        with page.tab.expect_response(is_outline) as answer:
            action(*arguments)
        polygons = [np.reshape(one, (-1, 2)).tolist() for one in answer.value.json()["outline"]]
        wait_until(lambda: page.shapes()[0]["outline"] == polygons)
        return answer.value.request.post_data_json["clicks"], page.shapes()[0]

    def is_outline(answer):
        return answer.url.endswith("/outline") and answer.json()["state"] != "waiting"

    page.draw(10, 10, 80, 50)
    page.tab.mouse.move(*page.at(40, 30))
    [box] = page.shapes()
    _, first = outlined_by(page.press, "o")
    assert (first["box"], first["outline_by_model"]) == (box["box"], True)
    outlined_by(page.click, 30, 20)
    clicks, third = outlined_by(page.click, 60, 40, "right")
    assert_near([list(one.values()) for one in clicks], [(30, 20, True), (60, 40, False)])
    assert third["outline"] != first["outline"]
    page.press("Control+z", "Control+z")
    assert page.shapes() == [first]
    name = page.name
    record = finished(page, folder)
    assert record.model_masks.tolist() == [True]
    assert_near(record.boxes, [box["box"]])

    expect(page["#name"]).not_to_have_text(name)
    page.press("b")
    expect(page["#name"]).to_have_text(name)
    page.wait_for_picture()
    page.press("Escape", "e")
    page.draw(*first["outline"][0][0], 5, 5)
    page.press("o")
    expect(page["#toast"]).to_contain_text("is kept")
    assert_near(page.shapes()[0]["outline"][0][0], (5, 5))
    assert finished(page, folder).model_masks is None


@pytest.mark.slow
def test_the_key_keeps_what_clicks_have_made_and_passes_over_a_crowd(context, client):
    name = next(one["name"] for one in client.state()["pictures"] if one["status"] == "todo")
    crowd = [{"label": "pear", "points": [[0, 0], [96, 64]], "shape_type": "rectangle"}]
    crowd[0]["flags"] = {"iscrowd": True}
    shapes = [box("pear", 0, 0, 96, 64, entries=crowd), box("pear", 10, 10, 40, 40)]
    client.save(client.ids[name], shapes, finished=False)
    page, asked = Page(context, client, name), []

    def answer(route):
        asked.append(prompt := route.request.post_data_json)
        x1, y1, x2, y2 = prompt["box"]
        triangle = [x1, y1, x2, y1, x1, y2 - len(prompt["clicks"])]
        route.fulfill(json={"state": "done", "outline": [triangle], "box": prompt["box"]})

    def wait_for_tips(*wanted):
        wait_until(
            lambda: [s["outline"] and s["outline"][0][2] for s in page.shapes()] == [*wanted]
        )

    with closing(page.tab):
        page.measure()
        page.tab.route("**/outline", answer)
        page.tab.mouse.move(*page.at(15, 15))
        page.press("o")
        page.click(15, 15)
        wait_for_tips([], [10, 39])
        page.press("Escape", "o")
        page.click(20, 15)
        wait_for_tips([], [10, 38])
        page.press("Escape")
        page.draw(60, 10, 90, 40)
        page.press("Control+a", "o")
        wait_for_tips([], [10, 38], [pytest.approx(60, abs=0.3), pytest.approx(40, abs=0.3)])
    assert [len(prompt["clicks"]) for prompt in asked][-2:] == [2, 0]


@pytest.mark.slow
def test_without_sam_the_box_stays_and_the_page_says_why(page):
    answers = iter([("waiting", "Downloading"), ("failed", "no network")])
    as_json = (dict(zip(("state", "note"), answer, strict=True)) for answer in answers)
    page.tab.route("**/outline", lambda route: route.fulfill(json=next(as_json)))
    page.press("o")
    page.draw(10, 10, 40, 40)
    expect(page["#toast"]).to_contain_text("no network")
    [shape] = page.shapes()
    assert not shape["outline"]
    assert_near(shape["box"], (10, 10, 40, 40))


def test_a_rotated_box_is_drawn_resized_along_its_sides_and_turned(page, folder):
    page.press("Shift+R")
    page.draw(30, 10, 62, 34)  # along (4, 3)
    page.click(37, 34)  # 15 from that side
    assert_near(page.shapes()[0]["corners"], [(30, 10), (62, 34), (53, 46), (21, 22)])
    page.click(42, 28)
    page.draw(57.5, 40, 62.5, 50)  # the middle of a side moves by 10, straight out
    longer = [(30, 10), (70, 40), (61, 52), (21, 22)]
    assert_near(page.shapes()[0]["corners"], longer)
    centre, reach = np.mean(longer, 0), 25 + 22 / page.scale
    page.draw(*(centre + reach * np.array([0.8, 0.6])), centre[0], centre[1] + 20)
    upright = np.array([(7.5, -25), (7.5, 25), (-7.5, 25), (-7.5, -25)])
    assert_near(page.shapes()[0]["corners"], centre + upright)
    page.press("Shift+O")
    assert page.shapes()[0]["corners"] is None
    page.press(">", ">", "<")
    (x1, y1), (x2, y2), *_ = page.shapes()[0]["corners"]
    assert np.degrees(np.arctan2(y2 - y1, x2 - x1)) == pytest.approx(1, abs=0.1)
    page.press(*["Control+z"] * 3)
    assert_near(finished(page, folder).corners, [longer])


def test_keypoints_are_named_placed_hidden_skipped_moved_and_removed(page, folder):
    page.press("2", "k")
    page["#new-keypoint"].fill("tip, stalk, vein, spot, typo")
    page.press("Enter")
    expect(page["#keypoints bdi"]).to_have_text(["tip", "stalk", "vein", "spot", "typo"])
    page.draw(10, 10, 60, 50)
    page.click(15, 15)
    with page.holding("Shift"):
        page.click(55, 45)
    page.click(30, 40, "right")
    page.click(30, 20)
    expect(page["#keypoints .soft"]).to_have_text(
        ["visible", "hidden", "unlabelled", "visible", "unlabelled"]
    )
    page.draw(15, 15, 20, 12)
    page.press("j", "ArrowDown")
    page.click(30, 21, "right")
    page.press("1")  # whose objects have no points
    assert not page.shapes()[0]["keypoints"]
    page.press("Control+z", "2")
    page["[aria-label^='Remove tip']"].click()
    expect(page["#toast"]).to_contain_text("while objects have it: 1")
    page["[aria-label^='Remove typo']"].click()
    expect(page["#keypoints .soft"]).to_have_text([""] * 4)  # read anew, with none selected
    page.wait_for_picture()
    record = finished(page, folder)
    assert record.skeletons[record.labels[0]].names == ("tip", "stalk", "vein", "spot")
    assert_near(record.keypoints, [[(20, 13, 1), (55, 46, 1), (0, 0, 0), (0, 0, 0)]])


@pytest.mark.slow
def test_accepted_findings_keep_corners_and_keypoints(context, tmp_path, monkeypatch):
    """The boxes lie side by side or cross, so that their upright boxes do not tell them apart."""
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    write_photos(data := tmp_path / "data", 1)
    places = [[40 + 2 * n, 32 - 2 * n, 50, 2, np.pi / 4] for n in range(4)]
    places += [[40, 32, 50, 2, -np.pi / 4], [44, 28, 40, 2, 0.9], [46, 26, 48, 2, np.pi / 4]]
    first, missing, loose, kept, crossing, better, twin = from_rectangles(np.array(places)).round(2)
    shapes = []
    for group, corners in enumerate([first, loose, kept, crossing, twin]):
        common = {"label": "pear", "shape_type": "oriented_rectangle", "group_id": group}
        shapes.append(common | {"points": corners.tolist()})
        if corners is loose or corners is twin:
            shapes.append(common | {"label": "tip", "shape_type": "point", "points": [[group, 9]]})
    (data / "000.json").write_text(json.dumps({"imagePath": "000.png", "shapes": shapes}))

    def row(kind, corners, better, **more):
        values = {"image": str(data / "000.png"), "kind": kind, "label": "pear", "suggested": None}
        for prefix, one in {"": corners, "suggested_": better}.items():
            values[f"{prefix}bbox"] = to_xywh(enclosing_boxes(one)).tolist()
            values[f"{prefix}corners"] = one.ravel().tolist()
        return values | more

    rows = [row("missing", missing, missing, label=None, suggested="pear")]
    rows += [row("spurious", crossing, crossing), row("duplicate", twin, kept)]
    rows += [row("loose", loose, better), row("loose", first, first + 1)]
    del rows[-1]["suggested_corners"]  # as from a detector of upright boxes
    findings = [_finding(number, one) for number, one in enumerate(rows)]
    (out := tmp_path / "out").mkdir()
    (out / NOTES).write_text(json.dumps({"photos": "../data", "findings": findings}))
    with in_thread(None, data=data, out=out) as client:
        page = Page(context, client)
        page.press("r")
        for left in range(len(rows), 0, -1):
            expect(page["#review-count"]).to_have_text(str(left))
            expect(page["#findings li:first-child [aria-current=true]"]).to_be_visible()
            page.press("y")
        expect(page["#review-intro"]).to_have_text("No finding is left.")
        page.saved()
    assert not page.errors
    [record] = load_dataset(out, "all").records
    assert_near(record.corners, [first + 1, better, kept, missing])
    assert_near(record.boxes, enclosing_boxes(record.corners))
    assert record.keypoints[:, 0].tolist() == [[0, 0, 0], [1, 9, 2], [4, 9, 2], [0, 0, 0]]
