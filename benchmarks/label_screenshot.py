"""Make the manual's picture of the labelling page, with the true labels in a person's place.

python benchmarks/label_screenshot.py docs/label.jpg
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from common import ROOT
from label_work import SLIDER, corrections
from playwright.sync_api import expect, sync_playwright

from rexdet.core.data import load_dataset
from rexdet.core.data.shapes import write_shapes
from rexdet.tools.workflows.label.annotations import Shape

LABELLED = 12


def main() -> None:
    expect.set_options(timeout=600_000)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        data = write_shapes(Path(scratch), {"shapes": 40}, [(960, 640)], seed=3)
        records = {record.image.name: record for record in load_dataset(data, "all").records}
        line = [sys.executable, str(ROOT / "tools/label.py"), "shapes", "--no-browser"]
        line += ["--classes", "circle,square,triangle"]
        server = subprocess.Popen(line, cwd=scratch, stdout=subprocess.PIPE, text=True)
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1280, "height": 680}, color_scheme="dark")
            page.goto(next(said[5:] for said in server.stdout if said.startswith("Open ")))
            for number in range(1, LABELLED + 1):
                expect(page.locator("#thinning")).to_be_visible()
                name, address = page.inner_text("#name"), page.url.replace("#", "api/pictures/")
                record, found = records[name], page.request.get(address).json()["proposals"]
                done = corrections([Shape(**s) for s in found if s["score"] >= SLIDER], record)
                pairs = zip(record.names, record.boxes.tolist(), strict=True)
                annotation = {
                    "shapes": [{"label": label, "box": box} for label, box in pairs],
                    "finished": True,
                    "accepted": done["accepted"],
                    "corrected": done["reclassed"] + done["adjusted"] + done["deleted"],
                }
                page.request.put(address, data={"annotation": annotation, "revision": ""})
                expect(page.locator("#model")).to_contain_text(f"refitted to {number}")
                page.keyboard.press("s")
                expect(page.locator("#name")).not_to_have_text(name)
                expect(page.locator("#stage")).to_have_attribute("aria-busy", "false")
            expect(page.locator("#thinning")).to_be_visible()
            expect(page.locator("#interval")).to_contain_text(f"on {LABELLED} pictures")
            for key in "evev":
                page.keyboard.press(key)
            expect(page.locator("#activity")).to_contain_text("is tried at")
            page.wait_for_timeout(2000)
            page.screenshot(path=sys.argv[1], quality=88)
        finally:
            server.terminate()
            server.wait()


if __name__ == "__main__":
    main()
