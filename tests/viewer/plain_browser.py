"""Chromium with nothing watching its traffic, and with real tabs.

Playwright has every websocket message copied to it, which costs more than painting does, and it
keeps every page visible.
"""

import json
import os
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.viewer.screen import FLAGS, PATIENCE_S, find_chromium
from tests.waiting import until


class PlainBrowser:
    """A few calls of the DevTools protocol."""

    def __init__(self, process, socket):
        self.process, self._socket, self._calls = process, socket, 0

    def call(self, method, session=None, **params):
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params}
        self._socket.send(json.dumps(request | ({"sessionId": session} if session else {})))
        while (reply := json.loads(self._socket.recv(PATIENCE_S))).get("id") != self._calls:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def open(self, url, width, height):
        self._tab = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.page = self.call("Target.attachToTarget", targetId=self._tab, flatten=True)[
            "sessionId"
        ]
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", self.page, **size)
        self.call("Page.navigate", self.page, url=url)

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", self.page, expression=expression, returnByValue=True)
        return reply["result"].get("value")

    @contextmanager
    def another_tab_in_front(self):
        self.call("Target.createTarget", url="about:blank")
        until(lambda: self.evaluate("document.hidden"))
        yield
        self.call("Target.activateTarget", targetId=self._tab)


@contextmanager
def plain_browser():
    root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        options = "--headless", "--remote-debugging-port=0", f"--user-data-dir={profile}"
        command = [
            find_chromium(),
            *options,
            *FLAGS,
            *root,
            "--window-size=1920,1220",
            "about:blank",
        ]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            found = Path(profile, "DevToolsActivePort")
            port, path = until(lambda: found.exists() and found.read_text().split())
            with connect(f"ws://127.0.0.1:{port}{path}", proxy=None, max_size=None) as socket:
                browser = PlainBrowser(process, socket)
                yield browser
                with suppress(ConnectionClosed):
                    browser.call("Browser.close")
        finally:
            process.terminate()
            process.wait(PATIENCE_S)
