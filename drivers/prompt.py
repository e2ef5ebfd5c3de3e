"""The dialogue of Thorlabs controllers that end each reply with the prompt `>`."""

import re
from threading import Event

from stokesd.drivers.kinds import BadReply
from stokesd.drivers.visa import Link


def converse(
    link: Link, command: str, pattern: str, cancel: Event, *, echoed: bool, extra_s: float = 0.0
) -> re.Match[str]:
    """Send a command, and match what comes before the prompt, less the echo."""
    with link.exchange(cancel, extra_s):
        link.write(f"{command}\r".encode())
        reply = link.read_until(b">")
        if refusal := re.search(rb"CMD_[A-Z_]+", reply):
            # It may be the late answer to the probe's line end, so the link must resynchronise.
            problem = f"refused {command!r} with {refusal[0].decode()}"
            raise BadReply(link.name, problem, "Check that the firmware has this command")
        return link.parse(reply, (re.escape(command) + r"\s*" if echoed else "") + pattern)
