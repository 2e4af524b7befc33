"""How soon the labelling page shows pictures and proposals in a large folder, and its memory.

python benchmarks/label_speed.py [--photos 10000] [--size 4000x3000]

The photos are links to 100 generated JPEGs, the weights are downloaded already, and no features
are cached. Chromium shares the cores. Memory is the peak of the server with all its processes.
The second series of pictures begins once the training has finished an epoch.
"""

import argparse
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import psutil
from common import ROOT, with_cache
from playwright.sync_api import Page, sync_playwright

from rexdet.core.data.shapes import CLASSES, draw_shapes

DISTINCT = 100
# Resolves with the milliseconds from the next Enter to the frame that shows another picture.
NEXT_SHOWN = """() => { window.shown = new Promise(done => addEventListener("keydown", key => {
    const stage = document.querySelector("#stage");
    new MutationObserver((_, observer) => {
        if (stage.ariaBusy !== "false" || location.hash === before) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => done(performance.now() - key.timeStamp)));
    }).observe(stage, {attributes: true});
}, {once: true, capture: true})); const before = location.hash; }"""


def write_photos(folder: Path, count: int, width: int, height: int) -> None:
    folder.mkdir()
    random = np.random.default_rng(0)
    grain = random.integers(0, 12, (height, width, 3), np.uint8)
    for number in range(count):
        if number < DISTINCT:
            pixels = cv2.resize(draw_shapes(640, 480, random)[0], (width, height))
            cv2.imwrite(str(folder / f"{number:05}.jpg"), cv2.add(pixels, grain))
        else:
            os.link(folder / f"{number % DISTINCT:05}.jpg", folder / f"{number:05}.jpg")


def watch_memory(server: psutil.Process, samples: list[float]) -> None:
    with suppress(psutil.Error):
        while server.is_running():
            total = 0
            for process in [server, *server.children(recursive=True)]:
                with suppress(psutil.Error):
                    total += process.memory_full_info().pss
            samples.append(total / 2**30)
            time.sleep(0.5)


def label_some(page: Page, count: int, seconds: float) -> str:
    """Draw a box on each of some pictures, and say how long the next took to show."""
    waits = []
    for _ in range(count):
        page.keyboard.down("Shift")
        page.mouse.move(500, 250)
        page.mouse.down()
        page.mouse.move(600, 350)
        page.mouse.up()
        page.keyboard.up("Shift")
        page.wait_for_timeout(1000 * seconds)
        page.evaluate(NEXT_SHOWN)
        page.keyboard.press("Enter")
        waits.append(page.evaluate("shown") / 1000)
    return f"median {statistics.median(waits):.2f} s, longest {max(waits):.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=10_000)
    parser.add_argument("--size", default="4000x3000")
    parser.add_argument("--pictures", type=int, default=20, help="to label, and as many again")
    parser.add_argument("--seconds", type=float, default=3, help="spent on each picture")
    parser.add_argument("--config", help="the recipe, if not the default one")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder, samples = Path(scratch), []
        write_photos(folder / "photos", options.photos, *map(int, options.size.split("x")))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 680})
        page.set_default_timeout(300_000)
        line = [sys.executable, str(ROOT / "tools/label.py"), "photos", "--no-browser"]
        line += ["--classes", ",".join(CLASSES)]
        line += ["--config", options.config] if options.config else []
        began, env = time.perf_counter(), with_cache(folder / "cache")
        with psutil.Popen(line, cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as server:
            try:
                threading.Thread(target=watch_memory, args=(server, samples), daemon=True).start()
                page.goto(next(said[5:] for said in server.stdout if said.startswith("Open ")))
                page.locator("#finish:enabled").wait_for()
                print(f"The first picture can be edited after {time.perf_counter() - began:.1f} s")
                page.locator("#thinning:visible, #no-proposals:text-is('No proposals')").wait_for()
                print(f"It has its proposals after {time.perf_counter() - began:.1f} s")
                print("The next picture:", label_some(page, options.pictures, options.seconds))
                print(f"Memory so far: {max(samples):.2f} GB")
                page.keyboard.press("t")
                page.click("#train")
                page.locator("#phase", has_text=re.compile("Epoch|Failed|Finished")).wait_for()
                print("During training:", label_some(page, options.pictures, options.seconds))
                print(f"Memory: {max(samples):.2f} GB; the run is at:", page.inner_text("#phase"))
            finally:
                server.send_signal(signal.SIGINT)


if __name__ == "__main__":
    main()
