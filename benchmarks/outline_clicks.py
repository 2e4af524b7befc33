"""How soon the labelling page shows SAM's outline after a click, once the picture is encoded.

python benchmarks/outline_clicks.py [--clicks 20] [--size 4000x3000]

The pictures are generated. Chromium shares the cores, and so do the proposals and the encoding of
the next pictures, as the clicks begin with the first outline.
"""

import argparse
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import ROOT
from label_speed import write_photos
from playwright.sync_api import Page, sync_playwright

from rexdet.core.data.shapes import CLASSES

# Resolves with the milliseconds from the next release of a button to the frame with its outline.
OUTLINE_SHOWN = """() => { window.shown = new Promise((done, fail) => addEventListener("pointerup",
    release => {
        const json = Response.prototype.json;
        Response.prototype.json = async function () {
            const answer = await json.call(this);
            if (answer?.state === "failed") fail(answer.note);
            if (answer?.state !== "done") return answer;
            Response.prototype.json = json;
            const end = () => done(performance.now() - release.timeStamp);
            requestAnimationFrame(() => setTimeout(end));
            return answer;
        };
    }, {once: true, capture: true})); }"""
BOX = 450, 200, 800, 480  # in the window


def time_clicks(page: Page, count: int, seconds: float) -> str:
    """Click in the box, to add and to take in turn, and say how long the outlines took."""
    random, waits = np.random.default_rng(0), []
    for number in range(count):
        page.wait_for_timeout(1000 * seconds)
        page.evaluate(OUTLINE_SHOWN)
        page.mouse.click(*random.uniform(BOX[:2], BOX[2:]), button=("left", "right")[number % 2])
        waits.append(page.evaluate("shown") / 1000)
    return f"median {statistics.median(waits):.2f} s, longest {max(waits):.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clicks", type=int, default=20)
    parser.add_argument("--size", default="4000x3000")
    parser.add_argument("--seconds", type=float, default=1, help="between clicks")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        write_photos(Path(scratch, "photos"), 4, *map(int, options.size.split("x")))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 680})
        page.set_default_timeout(300_000)
        line = [sys.executable, str(ROOT / "tools/label.py"), "photos", "--no-browser"]
        line += ["--classes", ",".join(CLASSES)]
        with subprocess.Popen(line, cwd=scratch, stdout=subprocess.PIPE, text=True) as server:
            try:
                page.goto(next(said[5:] for said in server.stdout if said.startswith("Open ")))
                page.locator("#finish:enabled").wait_for()
                page.keyboard.press("o")
                page.evaluate(OUTLINE_SHOWN)
                page.mouse.move(*BOX[:2])
                page.mouse.down()
                page.mouse.move(*BOX[2:])
                page.mouse.up()
                print(f"The first outline, with SAM's start: {page.evaluate('shown') / 1000:.1f} s")
                for when in ("The first clicks:", "As many again:"):
                    print(when, time_clicks(page, options.clicks, options.seconds))
            finally:
                server.send_signal(signal.SIGINT)


if __name__ == "__main__":
    main()
