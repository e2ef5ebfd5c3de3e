"""CURVE keys: ZeroMQ certificate files in one folder.

`daemon.key` and `daemon.key_secret` are the daemon's pair. `control/<name>.key` and
`view/<name>.key` are the clients that it lets in. A client's folder holds `daemon.key` and its own
`client.key_secret`.
"""

import re
from pathlib import Path

import zmq
from zmq.auth.certs import load_certificate

_KEY = re.compile(rb"[!-~]{40}")


def read_key(path: Path) -> tuple[bytes, bytes | None]:
    """The public key and, if the file has one, the secret key."""
    try:
        public, secret = load_certificate(path)
    except OSError:
        raise ValueError(f"cannot read the key {path}; make keys with `stokesd keys`") from None
    if not all(_KEY.fullmatch(key) for key in (public, secret) if key is not None):
        raise ValueError(f"the key {path} is damaged; copy it again")
    return public, secret


def read_pair(path: Path) -> tuple[bytes, bytes]:
    """The public and the secret key."""
    public, secret = read_key(path)
    if secret is None:
        raise ValueError(f"{path} holds no secret key; is it a copy of the public one?")
    return public, secret


def present_keys(socket: zmq.Socket[bytes], folder: Path) -> None:
    """Make `socket` a CURVE client."""
    public, secret = read_pair(folder / "client.key_secret")
    socket.curve_serverkey = read_key(folder / "daemon.key")[0]
    socket.curve_publickey = public
    socket.curve_secretkey = secret
