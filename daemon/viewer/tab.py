"""One browser tab: its frames, its news of the daemon, and its commands.

Each part is a thread, and all of them sleep while the tab is hidden.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from stokesd.daemon.viewer.feed import Feed
from stokesd.daemon.viewer.messages import Command, Pull, SaveValues, View, encode
from stokesd.daemon.viewer.picture import Painter, needed_products
from stokesd.daemon.viewer.playback import Playback
from stokesd.daemon.viewer.scene import Scene, as_npz
from stokesd.protocol import Client, CommandError, Event, Status
from stokesd.protocol.subscriptions import Events

log = logging.getLogger(__name__)

MAX_PICTURES_HZ = 35
"""A faster display would only take cores from the daemon."""
_PLOTS_EVERY_S = 0.15
"""Plots are made less often than images, to keep those fast."""
MAX_COMMANDS = 16
_STATUS_EVERY_S = 0.4
_GONE_AFTER_S = 2.5
_COMMAND_TIMEOUT_S = 900.0
"""A calibration step can take minutes."""
_MAX_EVENTS = 200


class Tab:
    """`send` blocks until the message is on its way. `failed` is called if a thread breaks."""

    def __init__(
        self, client: Client, send: Callable[[bytes], None], failed: Callable[[], None]
    ) -> None:
        self._client, self._send, self._failed = client, send, failed
        self._feed = Feed(client, self._redraw)
        self._playback, self._painter = Playback(client), Painter()
        self._news = threading.Condition()
        self._view = View()
        self._rig = ""
        self._pulled = self._outdated = self._closed = False
        self._commands = threading.Semaphore(MAX_COMMANDS)
        self._threads = [self._start(work) for work in (self._feed.run, self._watch, self._paint)]

    def receive(self, message: View | Pull | Command | SaveValues) -> None:
        """Never blocks."""
        with self._news:
            if isinstance(message, View):
                self._view, self._outdated = message, True
                self._subscribe()
            elif isinstance(message, Pull):
                self._pulled = True
            elif self._commands.acquire(blocking=False):
                self._start(lambda: self._answer(message))
            elif isinstance(message, Command) and message.name == "stop":
                self._start(lambda: self._reply(message))
            else:
                raise ValueError(f"more than {MAX_COMMANDS} commands are waiting")
            self._news.notify_all()

    def close(self) -> None:
        with self._news:
            self._closed = True
            self._news.notify_all()
        self._feed.close()
        self._start(self._release)

    def _release(self) -> None:
        for thread in self._threads:
            thread.join()
        self._client.close()

    def _start(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except ConnectionError:  # The tab has closed.
                pass
            except Exception:
                log.exception("the viewer failed; the page will reconnect")
                self._failed()

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _redraw(self) -> None:
        with self._news:
            self._outdated = True
            self._news.notify_all()

    def _subscribe(self) -> None:
        view = self._view
        live = view.visible and not view.hold and view.recording is None
        region = view.region if view.region and view.region_space == "z,x" else (0, 0, 1, 1)
        products = needed_products(self._rig, view) if live else frozenset()
        self._feed.want(products, (region[1], region[3]))

    def _wait_until(self, ready: Callable[[], bool], timeout_s: float | None = None) -> bool:
        """False once the tab has closed."""
        with self._news:
            self._news.wait_for(lambda: self._closed or ready(), timeout_s)
            return not self._closed

    def _paint(self) -> None:
        live, plotted_at = Scene(), -math.inf
        while self._wait_until(lambda: self._view.visible and self._pulled and self._outdated):
            began = time.monotonic()
            with self._news:
                view, self._pulled, self._outdated = self._view, False, False
            if position := view.recording:
                scene = self._playback.scene(position, needed_products(position.rig, view))
            else:
                scene = live = replace(live, newest=None) if view.hold else self._feed.scene()
            if plots := began >= plotted_at + _PLOTS_EVERY_S:
                plotted_at = began
            self._send(self._painter.picture(scene, view, plots))
            time.sleep(max(0, began + 1 / MAX_PICTURES_HZ - time.monotonic()))
            if not plots:  # They follow, even if nothing else changes.
                self._wait_until(lambda: self._outdated, _PLOTS_EVERY_S)
                self._redraw()

    def _watch(self) -> None:
        while self._wait_until(lambda: self._view.visible):
            with suppress(CommandError, TimeoutError, ValueError):
                self._watch_one_daemon()
            time.sleep(_STATUS_EVERY_S)

    def _watch_one_daemon(self) -> None:
        """Until it is replaced or goes silent, or the tab is hidden."""
        if (status := self._report([])) is None:
            return
        instance = status.instance
        with self._client.events() as events:
            while status and status.instance == instance:
                self._feed.follow(status)
                awake = self._wait_until(lambda: not self._view.visible, _STATUS_EVERY_S)
                status = self._report(_drained(events)) if awake and self._view.visible else None

    def _report(self, events: list[Event]) -> Status | None:
        status, problem = None, ""
        try:
            status = Status.model_validate(self._client.command("status", timeout_s=_GONE_AFTER_S))
        except TimeoutError:
            problem = f"Nothing answers at {self._client.control}, or the keys are not right."
        except (CommandError, ValueError) as error:
            problem = f"{self._client.control} gives no status: {error}."
        self._send(
            encode({"type": "status", "status": status, "problem": problem, "events": events})
        )
        with self._news:
            self._rig = status.rig if status else self._rig
            self._subscribe()
        return status

    def _answer(self, request: Command | SaveValues) -> None:
        try:
            self._reply(request)
        finally:
            self._commands.release()

    def _reply(self, request: Command | SaveValues) -> None:
        reply: dict[str, Any] = {"type": "reply", "id": request.id}
        if isinstance(request, SaveValues):
            self._send(encode(reply, as_npz(self._painter.frames)))
            return
        try:
            # A request would wait for an absent daemon, and move its devices when it comes back.
            self._client.command("status", timeout_s=2 * _GONE_AFTER_S)
            result = self._client.command(request.name, request.args, timeout_s=_COMMAND_TIMEOUT_S)
        except (CommandError, TimeoutError, OverflowError, ValueError) as error:
            code = error.code if isinstance(error, CommandError) else None
            self._send(encode({**reply, "error": str(error), "code": code}))
        else:
            self._send(encode({**reply, "result": result}))


def _drained(events: Events) -> list[Event]:
    news: list[Event] = []
    with suppress(TimeoutError):
        while len(news) < _MAX_EVENTS:
            if (event := events.receive(0)).event != "heartbeat":
                news.append(event)
    return news
