"""The page, in a real browser where there is one."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from browsers import chromium
from helpers import contents, rows
from rexdet.core.data import Dataset, load_dataset
from rexdet.core.data.reading.locating import FIRST_EDITION
from rexdet.core.evaluation import score
from rexdet.core.storage.checkpoint import open_checkpoint, save_checkpoint
from rexdet.core.storage.provenance import Provenance
from rexdet.core.structures.instances import Instances
from rexdet.utils.report import report_run
from rexdet.utils.report.spectrum import kernel_spectrum


@pytest.fixture(scope="module")
def browse():
    with chromium() as browser:

        def open_page(path, width):
            page, requests = browser.new_page(viewport={"width": width, "height": 800}), []
            page.on("request", lambda request: requests.append(request.url))
            page.goto(path.as_uri())
            assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            return page

        yield open_page


def test_the_page_shows_the_run_and_users_text_stays_text(browse, train, shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    for file in data.glob("*/annotations.json"):
        text = file.read_text().replace("circle", "<b>x</b>").replace("square", "=1+1")
        file.write_text(text.replace("val_0000", "<b>x&amp;"))
    (data / "val/val_0000.png").rename(data / "val/<b>x&amp;.png")
    train("log_every=1", "spectral.enabled=true", data=data, out="<b>run").ok()
    best = max(row.get("AP", 0) for row in rows(tmp_path / "<b>run"))
    for width in (1280, 360):
        page = browse(tmp_path / "<b>run/report.html", width)
        assert page.locator("b").count() == 0
        assert page.inner_text("h1") == "<b>run"
        assert f"{best:.3f}" in page.inner_text("#summary")
        for table in ("#classes", "#confusion"):
            assert page.locator(f"{table} tbody th").all_inner_texts()[:2] == ["<b>x</b>", "=1+1"]
        assert "<b>x&amp;.png" in "".join(page.locator(".picture figcaption").all_inner_texts())
        assert page.locator(".picture .missed polygon").first.is_visible()
        assert page.locator("#spectrum tr").count() > 5
        assert page.locator("#counts tbody th").all_inner_texts()[:2] == ["<b>x</b>", "=1+1"]
        charts = page.locator(".chart")
        assert charts.count() == 6
        assert all(chart.bounding_box()["width"] > 300 for chart in charts.all())


def test_runs_are_laid_over_each_other(browse, train, rexdet, tmp_path):
    train(out="a/run").ok()
    train("optimizer.lr=0.001", "epochs=1", out="b/run").ok()
    rexdet("report", "a/run", "b/run").ok()
    page = browse(tmp_path / "report.html", 360)
    assert page.locator(".chart").nth(1).locator("li").all_inner_texts() == ["a/run", "b/run"]
    assert page.locator("#settings tbody th").all_inner_texts() == ["epochs", "optimizer.lr"]


def test_the_command_writes_the_runs_own_page_and_changes_nothing_else(rexdet, trained, tmp_path):
    before = contents(trained)
    rexdet("report", trained, "--out", "again.html").ok()
    page = (tmp_path / "again.html").read_text()
    assert page == (trained / "report.html").read_text()
    assert f"<strong>{open_checkpoint(trained).min_score:.3f}</strong>" in page
    assert contents(trained) == before
    rexdet("report", tmp_path).refused("no run folder")
    rexdet("report", trained, "--out", trained / "best.safetensors").refused(".html")


def test_a_run_whose_data_has_gone_keeps_its_page_and_still_has_curves(
    train, rexdet, shapes, tmp_path
):
    train(data=shutil.copytree(shapes, tmp_path / "data")).ok()
    shutil.rmtree(tmp_path / "data")
    rexdet("report", "run").refused("--data")
    assert "no longer at" in rexdet("report", "run", "--out", "a.html").ok().err
    assert "Learning rate" in (tmp_path / "a.html").read_text()


def two_copies(trained, folder, change):
    """Return two copies of a run, whose best checkpoints have been passed through `change`."""
    runs = [shutil.copytree(trained, folder / name) for name in ("a", "b")]
    for run in runs:
        save_checkpoint(run / "best.safetensors", change(open_checkpoint(run)))
    return runs


def summary_has_scores(page):
    summary = page.read_text().partition('id="summary"')[2].partition("</table>")[0]
    return bool(re.search(r"<td>\d\.\d{3}", summary))


@pytest.mark.parametrize("is_first_edition", [False, True])
def test_logged_scores_stand_in_for_lost_data_unless_copies_could_flatter_them(
    is_first_edition, trained, rexdet, tmp_path
):
    def lose_data(checkpoint):
        checkpoint.settings["data"] = str(tmp_path / "gone")
        if is_first_edition:
            checkpoint.provenance = replace(checkpoint.provenance, edition=FIRST_EDITION)
        return checkpoint

    said = rexdet("report", *two_copies(trained, tmp_path, lose_data)).ok().err
    assert ("not ranked" if is_first_edition else "the runs' own scores") in said
    assert summary_has_scores(tmp_path / "report.html") != is_first_edition


def test_runs_that_have_seen_their_validation_pictures_show_no_scores(
    trained, shapes, rexdet, tmp_path
):
    def see_all(checkpoint):
        seen = Provenance.of_records(load_dataset(shapes, "all").records, []).seen
        return replace(checkpoint, provenance=replace(checkpoint.provenance, seen=seen))

    assert "not ranked" in rexdet("report", *two_copies(trained, tmp_path, see_all)).ok().err
    assert not summary_has_scores(tmp_path / "report.html")
    assert "Validation AP" not in (tmp_path / "report.html").read_text()


def test_the_end_of_a_resumed_run_leaves_a_persons_own_page_alone(train, tmp_path):
    train("epochs=1").ok()
    (page := tmp_path / "run/report.html").write_text("<p>My notes</p>")
    assert "report.html is left alone" in train("epochs=1", "--resume").ok().err
    assert page.read_text() == "<p>My notes</p>"


def test_the_spectrum_is_numpys():
    weight = np.random.default_rng(0).normal(1, 1, (5, 4, 3, 3)).astype(np.float32)
    energy = (abs(np.fft.fft2(weight)) ** 2).sum((0, 1))
    expected = np.array(
        [energy[0, 0], energy[0, 1:].sum() + energy[1:, 0].sum(), energy[1:, 1:].sum()]
    )
    [(name, shares)] = kernel_spectrum({"a.weight": weight, "b.weight": weight[..., :1]})
    assert name == "a"
    np.testing.assert_allclose(shares, expected / energy.sum(), rtol=1e-5)


@pytest.mark.slow
def test_5000_pictures_and_a_long_run_stay_under_10_mb(trained, shapes, tmp_path):
    rng = np.random.default_rng(0)
    Image.fromarray(rng.integers(0, 255, (640, 640, 3), np.uint8)).save(tmp_path / "noise.png")
    one = replace(
        load_dataset(shapes).records[0], image=tmp_path / "noise.png", width=640, height=640
    )
    corners = rng.uniform(0, 500, (100, 2))
    detections = Instances(
        np.hstack([corners, corners + 50]), rng.integers(0, 80, 100), np.linspace(1, 0.5, 100)
    )
    scores = score(Dataset([f"class {n}" for n in range(80)], [one] * 5000), [detections] * 5000)
    run = shutil.copytree(trained, tmp_path / "run")
    long = ({"iter": n, "epoch": 0, "lr": 0.1, "loss": rng.random()} for n in range(90_000))
    (run / "metrics.jsonl").write_text("\n".join(map(json.dumps, long)))
    report_run(run, scores)
    assert (run / "report.html").read_text().count("<image") == 12
    assert (run / "report.html").stat().st_size < 10 * 2**20
