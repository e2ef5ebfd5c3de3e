"""Keeps other sites that are open in the same browser from moving devices or reading frames."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

# Any port, since an SSH tunnel may have another one at the browser's end.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]{1,5})?")
_RESPONSE_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


def _is_ours(scope: Scope) -> bool:
    """The Host check stops DNS rebinding. Browsers always name a websocket's Origin."""
    headers = Headers(scope=scope)
    host, origin = headers.get("host", "").lower(), headers.get("origin")
    if not _LOOPBACK.fullmatch(host):
        return False
    return origin == f"http://{host}" or (origin is None and scope["type"] == "http")


def guarded(app: ASGIApp) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        chosen = app
        if not _is_ours(scope):
            refusal = PlainTextResponse("The viewer answers only its own page on 127.0.0.1.", 403)
            chosen = refusal if scope["type"] == "http" else WebSocketClose()
        await chosen(scope, receive, send_with_headers)

    return guard
