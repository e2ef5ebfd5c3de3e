"""A viewer in a process of its own, and Chromium to look at it."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager

from tests.waiting import until

PATIENCE_S = 60
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS)
        try:
            yield browser
        finally:
            browser.close()


class ViewerProcess:
    def __init__(self, control, *options):
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        command = [sys.executable, "-m", "stokesd.daemon", "view", "--control", control]
        self.process = subprocess.Popen(
            [*command, "--port", "0", *options],
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
        )
        found = re.fullmatch(
            r"viewer at (http://127\.0\.0\.1:(\d+))\n", self.process.stdout.readline()
        )
        if not found:
            raise RuntimeError(f"the viewer did not start: {self.close()}")
        self.url, self.port = found[1], int(found[2])

    def close(self):
        """End it, and return what it wrote to stderr."""
        if not self._errors.closed:
            self.process.terminate()
            self.process.communicate(timeout=60)
            with self._errors:
                self._errors.seek(0)
                self.errors = self._errors.read()
        return self.errors

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def decode(message):
    """A message from the viewer's server: its JSON and its payload."""
    end = 4 + int.from_bytes(message[:4], "little")
    return json.loads(message[4:end]), message[end:]


_COLOURS = """canvas => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width - 60, canvas.height);
    const pixels = new Uint32Array(data.buffer);
    return [new Set(pixels).size, pixels.reduce((sum, pixel) => (sum * 31 + pixel) >>> 0, 0)];
}"""


class Screen:
    """The page, as an operator uses it. Any error in it, or request elsewhere, fails the test."""

    def __init__(self, browser, url, size=(1366, 768)):
        from playwright.sync_api import expect

        expect.set_options(timeout=PATIENCE_S * 1000)
        self.expect = lambda selector: expect(self.page.locator(selector))
        self.problems = []
        self.page = page = browser.new_page(viewport={"width": size[0], "height": size[1]})
        page.set_default_timeout(PATIENCE_S * 1000)
        page.on("pageerror", lambda error: self.problems.append(error.stack))
        page.on("console", self._check_console)
        page.on("request", lambda sent: url in sent.url or self.problems.append(sent.url))
        page.goto(url)
        page.wait_for_selector(".panel")

    def _check_console(self, message):
        if message.type == "error" and "WebSocket connection" not in message.text:
            self.problems.append(message.text)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.close()
        assert not self.problems, self.problems

    def reset(self):
        """As on a first visit."""
        self.page.evaluate("localStorage.clear()")
        self.page.reload()
        self.page.wait_for_selector(".panel")

    def click(self, *names):
        for name in names:
            self.page.get_by_role("button", name=name, exact=True).click()

    def enter(self, name, text):
        self.page.locator(f'[name="{name}"]').fill(text)
        self.page.keyboard.press("Enter")
        self.page.keyboard.press("Escape")

    def press(self, key):
        self.page.keyboard.press(key)

    def text(self, selector):
        return self.page.locator(selector).first.inner_text()

    def expect_state(self, words):
        self.expect("#vital-state output").to_have_text(words)

    def show(self, panel, layer):
        self.page.locator(".panel .head select").nth(panel).select_option(layer)

    def pixels(self, panel):
        """A checksum of a panel's image, once it has one."""

        def checksum():
            colours, checksum = self._canvas(panel).evaluate(_COLOURS)
            return colours > 8 and checksum + 1

        return until(checksum, PATIENCE_S)

    def expect_changing(self, panel):
        before = self.pixels(panel)
        until(lambda: self.pixels(panel) != before, PATIENCE_S)

    def place(self, panel, across, down):
        """The point of the page at these fractions of a panel, less its colour bar."""
        box = self._canvas(panel).bounding_box()
        return box["x"] + across * (box["width"] - 60), box["y"] + down * box["height"]

    def drag(self, panel, start, end):
        mouse = self.page.mouse
        mouse.move(*self.place(panel, *start))
        mouse.down()
        mouse.move(*self.place(panel, *end), steps=2)
        mouse.up()

    def reading(self, panel):
        """The value at the cursor, None if masked, and its index along each axis."""
        value, place = (
            self.page.locator(".panel .head")
            .nth(panel)
            .evaluate("head => ['.reading', '.place'].map(s => head.querySelector(s).textContent)")
        )
        number = re.match(r"[-+.e\d]+", value)
        return number and float(number[0]), tuple(map(int, re.findall(r"\d+", place)))

    def download(self, name):
        with self.page.expect_download() as download:
            self.click(name)
        return download.value.path()

    def _canvas(self, panel):
        return self.page.locator(".panel canvas").nth(panel)
