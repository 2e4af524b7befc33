"""The server's page, in Chromium."""

import io
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from browsers import chromium
from helpers import ROOT
from posed import CAT, FLAT, POINTS, coco
from rexdet import train
from rexdet.core.limits import MB
from rexdet.core.predictor import Predictor
from rexdet.utils.serving.app import DetectorServer
from rexdet.utils.serving.schema import Limits
from rexdet.utils.web.site import Site
from sites import in_thread

MARKUP = "<img src=x>"
DROP = """([name, bytes]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""
PIXEL = """([across, down]) => {
    const canvas = document.querySelector("canvas");
    const [x, y] = [across * canvas.width, down * canvas.height];
    return [...canvas.getContext("2d").getImageData(x, y, 1, 1).data].slice(0, 3);
}"""
COLOURS = [(255, 102, 102), (102, 147, 255), (191, 255, 102)]  # of the three classes


@pytest.fixture
def page():
    with chromium() as browser:
        yield browser.new_page(viewport={"width": 1000, "height": 700})


def test_a_dropped_picture_is_drawn_and_the_slider_thins_its_objects(page, tmp_path):
    def listed():
        return dict(text.rsplit(" ", 1) for text in page.locator("li").all_text_contents())

    def counted(min_score):
        return {name: str(n) for name, n in Counter(predictor(turned, min_score).names).items()}

    def drawn_at(x, y):
        return page.evaluate(PIXEL, [x / upright.width, y / upright.height])

    upright = Image.open(ROOT / "tests/format_3/data/train/train_0000.png").crop((0, 0, 64, 56))
    (exif := Image.Exif())[0x0112] = 6
    upright.rotate(90, expand=True).save(file := io.BytesIO(), "JPEG", quality=98, exif=exif)
    turned, predictor = file.getvalue(), Predictor(ROOT / "tests/format_3/run")
    predictor.classes[0] = MARKUP
    best = predictor(turned)[0]
    left, top, _, bottom = best.boxes[0].tolist()
    inside = np.argwhere(best.masks[0] & np.roll(best.masks[0], 2, 0))[-1][::-1] + np.array(
        [0.5, -0.5]
    )

    server, site = DetectorServer(predictor, MARKUP, Limits(MB, MB, 4)), Site(token="s3cret")
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    with in_thread(site, lambda: server.run(site, "")):
        page.goto(site.page_url)
        page.get_by_text(MARKUP).wait_for()
        assert page.locator("output").text_content() == f"{predictor.min_score:.2f}"
        page.evaluate(DROP, [MARKUP, list(turned)])
        page.get_by_text("64 × 56").wait_for()  # noqa: RUF001
        assert listed() == counted(None)
        colour = COLOURS[best.labels[0]]
        np.testing.assert_allclose(drawn_at(left, (top + bottom) / 2), colour, atol=3)
        tinted = drawn_at(*inside)

        page.get_by_role("slider").press("Home")
        assert listed() == counted(0.01) != counted(None)
        assert MARKUP in listed()
        page.get_by_role("slider").press("End")
        assert page.locator("li").text_content() == "Nothing reaches this threshold."
        plain = np.array(drawn_at(*inside))
        np.testing.assert_allclose(plain, upright.getpixel(tuple(inside.astype(int)))[:3], atol=40)
        np.testing.assert_allclose(tinted, 0.6 * plain + 0.4 * np.array(colour), atol=5)
        assert len([url for url in requests if "/predict" in url]) == 1

        upright.save(tmp_path / "a.tif")
        (tmp_path / "notes.txt").write_text("This is no picture.")
        for name, said in [("a.tif", "cannot show such a file"), ("notes.txt", "known format")]:
            with page.expect_file_chooser() as chooser:
                page.get_by_role("button", name="Choose a picture").click()
            chooser.value.set_files(tmp_path / name)
            page.get_by_text(said).wait_for()
        assert page.locator("canvas").is_hidden()
    page.evaluate(DROP, ["a.jpg", list(turned)])
    page.get_by_text("the server does not answer").wait_for()
    assert not errors
    assert page.locator("img").count() == 0
    assert [url for url in requests if not url.startswith(site.url)] == []


def test_rotated_boxes_and_keypoints_reach_the_report_and_the_page(page, tmp_path, tiny_config):
    for split, picture in (("train", "a.jpg"), ("val", "b.png")):
        coco(tmp_path / "set" / split, picture=picture)
    noise = np.random.default_rng(0).integers(0, 256, (100, 200, 3), np.uint8)
    Image.fromarray(noise).save(val := tmp_path / "set/val/b.png")
    run = train(tiny_config, tmp_path / "set", tmp_path / "run", epochs=1)
    assert {"rotated", "keypoints"} <= run.scores.keys()
    page.goto((run.folder / "report.html").as_uri())
    assert page.locator("#summary th").all_text_contents()[1:3] == [
        "Best keypoint AP",
        "Rotated AP",
    ]
    assert page.locator(".missed polygon").count() == page.locator(".missed circle").count() == 3

    server, site = DetectorServer(Predictor(run.folder), "posed", Limits(MB, MB, 4)), Site()
    cat = {"label": "cat", "bbox": [72, 25, 55, 50], "score": 1, "corners": FLAT}
    answer = {
        "width": 200,
        "height": 100,
        "detections": [cat | {"keypoints": np.ravel(CAT).tolist()}],
    }
    with in_thread(site, lambda: server.run(site, "")):
        model = page.request.get(f"{site.url}/model").json()
        assert (model["rotated"], model["keypoints"]["cat"]["names"]) == (True, POINTS)
        given = page.request.post(f"{site.url}/predict?min_score=0", data=val.read_bytes()).json()
        lengths = {
            (r["label"], len(r["corners"]), len(r["keypoints"])) for r in given["detections"]
        }
        assert set() < lengths <= {("cat", 8, 9), ("ball", 8, 0), ("stick", 8, 3)}
        page.route("**/predict*", lambda route: route.fulfill(json=answer))
        page.goto(site.page_url)
        page.get_by_text("posed").wait_for()
        page.evaluate(DROP, ["b.png", list(val.read_bytes())])
        page.get_by_text("200 × 100").wait_for()  # noqa: RUF001
        for x, y in [(107.5, 40), (100, 50), (95, 45)]:  # a side, a point and a link
            np.testing.assert_allclose(
                page.evaluate(PIXEL, [x / 200, y / 100]), COLOURS[0], atol=30
            )
