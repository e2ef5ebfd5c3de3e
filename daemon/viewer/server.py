"""The web server."""

import asyncio
import concurrent.futures
import mimetypes
import os
import signal
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp
from starlette.websockets import WebSocket, WebSocketDisconnect

from stokesd.daemon.viewer.colours import colour_maps
from stokesd.daemon.viewer.guard import guarded
from stokesd.daemon.viewer.layers import catalogue
from stokesd.daemon.viewer.messages import MAX_MESSAGE_BYTES, FromPage, as_json
from stokesd.daemon.viewer.tab import Tab
from stokesd.protocol import Client

MAX_TABS = 16
_POLICY_VIOLATION, _SERVER_ERROR, _TRY_LATER = 1008, 1011, 1013


async def _converse(page: WebSocket, client: Client) -> None:
    loop = asyncio.get_running_loop()

    def send(message: bytes) -> None:
        sending = page.send_bytes(message)
        try:
            asyncio.run_coroutine_threadsafe(sending, loop).result()
        except (WebSocketDisconnect, RuntimeError, concurrent.futures.CancelledError) as error:
            sending.close()
            raise ConnectionError from error

    def failed() -> None:
        asyncio.run_coroutine_threadsafe(page.close(_SERVER_ERROR), loop)

    with closing(Tab(client, send, failed)) as tab:
        while (message := await page.receive())["type"] == "websocket.receive":
            try:
                tab.receive(FromPage.model_validate_json(message.get("text") or "").root)
            except ValueError as error:
                reason = " ".join(str(error).split()).encode("ascii", "replace")[:120].decode()
                await page.close(_POLICY_VIOLATION, reason)
                return


def make_app(connect: Callable[[], Client]) -> ASGIApp:
    """`connect` makes a client for each tab."""
    # Windows takes this from its registry, where it is often wrong, and modules then do not load.
    mimetypes.add_type("text/javascript", ".js")
    tables = as_json({"layers": catalogue(), "colours": colour_maps()})
    tabs: set[int] = set()

    async def talk(page: WebSocket) -> None:
        await page.accept()
        if len(tabs) >= MAX_TABS:
            await page.close(_TRY_LATER, f"{MAX_TABS} tabs are open already")
            return
        tabs.add(id(page))
        try:
            with suppress(WebSocketDisconnect):
                await _converse(page, connect())
        finally:
            tabs.remove(id(page))

    routes = [
        WebSocketRoute("/socket", talk),
        Route("/catalogue.json", lambda _: Response(tables, media_type="application/json")),
        Mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True)),
    ]
    return guarded(Starlette(routes=routes))


def serve(connect: Callable[[], Client], port: int) -> None:
    """On loopback, until Ctrl-C or SIGTERM."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise OSError(
            f"the viewer cannot listen on port {port}: {os.strerror(error.errno or 0)}. "
            "If another viewer has it, use that one; or choose another port (0 takes a free one)"
        ) from None
    config = uvicorn.Config(
        make_app(connect),
        lifespan="off",
        log_level="warning",
        proxy_headers=False,
        ws_max_size=MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    # uvicorn ends by raising the signal again, for whichever handler it found.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, server.handle_exit)
    with listener:
        print(f"viewer at http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        server.run([listener])
