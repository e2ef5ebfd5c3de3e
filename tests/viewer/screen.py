"""A viewer in a process of its own, and Chromium to look at it."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager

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


def set_hidden(page, hidden):
    """Headless Chromium has no tabs to switch between, so tell the page as a browser would."""
    page.evaluate(
        """hidden => {
            Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
            document.dispatchEvent(new Event("visibilitychange"));
        }""",
        hidden,
    )


def decode(message):
    """A message from the viewer's server: its JSON and its payload."""
    end = 4 + int.from_bytes(message[:4], "little")
    return json.loads(message[4:end]), message[end:]
