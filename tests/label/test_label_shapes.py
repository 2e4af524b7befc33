"""Outlines, rotated boxes and keypoints in the labelling page, in Chromium."""

from contextlib import closing

import numpy as np
import pytest
from pages import Page

from browsers import chromium
from labelling_server import in_thread, write_photos
from rexdet.core.data import load_dataset
from rexdet.core.owl.model import FOLDER_VARIABLE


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
    write_photos(folder / "photos", 6)
    with pytest.MonkeyPatch.context() as patch:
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
    assert_near(finished(page, folder).boxes, [(21, 10, 70, 52)])
