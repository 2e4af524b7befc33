"""The labelling page in Chromium, worked with real events of the mouse and the keys."""

from contextlib import contextmanager

from playwright.sync_api import expect

expect.set_options(timeout=120_000)

# The bounds of the canvas's pixels that pass a test, in the window, after the next frame.
_BOUNDS = """async (test) => {
    await new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)));
    const canvas = document.querySelector("canvas"), {width, height} = canvas;
    const pixels = canvas.getContext("2d").getImageData(0, 0, width, height).data;
    const offset = {opaque: 3, red: 0}[test];
    let [x1, y1, x2, y2] = [width, height, 0, 0];
    for (let y = 0; y < height; y++) for (let x = 0; x < width; x++) {
        if (pixels[4 * (y * width + x) + offset] < 128) continue;
        [x1, y1, x2, y2] = [Math.min(x1, x), Math.min(y1, y), Math.max(x2, x + 1), y + 1];
    }
    const {left, top} = canvas.getBoundingClientRect();
    return [x1, y1, x2, y2].map((value, n) => value / devicePixelRatio + (n % 2 ? top : left));
}"""


class Page:
    """One tab. It learns where the picture is from what is drawn, and not from the page's code."""

    def __init__(self, context, client, name=None):
        self.tab, self.client, self.errors = context.new_page(), client, []
        self.tab.set_default_timeout(120_000)
        self.tab.on("pageerror", lambda error: self.errors.append(error))
        self.tab.goto(client.url + (f"#{client.ids[name]}" if name else ""))
        self.wait_for_picture()

    def __getitem__(self, selector):
        return self.tab.locator(selector)

    @property
    def name(self):
        return self["#name"].inner_text()

    def wait_for_picture(self):
        expect(self["#stage"]).to_have_attribute("aria-busy", "false")
        expect(self["#name"]).not_to_be_empty()

    def bounds(self, test):
        return self.tab.evaluate(_BOUNDS, test)

    def measure(self):
        """Note where the fitted picture lies, so that `at` can convert its pixels."""
        self.press("h")
        self.tab.mouse.move(0, 0)
        x1, y1, x2, _ = self.bounds("opaque")
        self.press("h")
        self._origin = x1, y1
        self.scale = (x2 - x1) / int(self["#size"].inner_text().split()[0])

    def at(self, x, y):
        return self._origin[0] + x * self.scale, self._origin[1] + y * self.scale

    def drag(self, start, end, button="left"):
        self.tab.mouse.move(*start)
        self.tab.mouse.down(button=button)
        self.tab.mouse.move(*end)
        self.tab.mouse.up(button=button)

    def draw(self, x1, y1, x2, y2):
        self.drag(self.at(x1, y1), self.at(x2, y2))

    def click(self, x, y, button="left"):
        self.tab.mouse.click(*self.at(x, y), button=button)

    @contextmanager
    def holding(self, key):
        self.tab.keyboard.down(key)
        yield
        self.tab.keyboard.up(key)

    def press(self, *keys):
        for key in keys:
            self.tab.keyboard.press(key)

    def shapes(self, name=None):
        """Wait until the page says that all is saved, and return the person's shapes on disk."""
        expect(self["#saving"]).to_have_text("Saved")
        shapes = self.client.read(self.client.ids[name or self.name])["annotation"]["shapes"]
        return [one for one in shapes if one["score"] is None]

    def saved(self, name=None):
        return [(one["label"], one["box"]) for one in self.shapes(name)]
