"""Start the server."""

import ipaddress
import os
import socket
import sys

import uvicorn

from groundling.detector import Detector
from groundling.errors import InputError
from groundling.server.app import create_app
from groundling.server.gate import Limits
from groundling.tagger.engine import Tagger
from groundling.text.context import Context


def run(detector: Detector, host: str, port: int, limits: Limits, *, open_to_all: bool = False) -> None:
    api_key = os.environ.get("GROUNDLING_API_KEY", "").strip()
    family, *_, address = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)[0]
    if not (api_key or open_to_all or ipaddress.ip_address(address[0]).is_loopback):
        raise InputError(
            f"Other machines could reach {host!r}. Set GROUNDLING_API_KEY, or give --no-api-key to let anyone in."
        )
    if isinstance(engine := detector.load(), Tagger):
        engine.check("Ready.", Context("Ready."), "", 1)  # the first request should not wait for it to warm up
    with socket.create_server(address, family=family, backlog=2048) as listener:
        # Accepted sockets inherit this. Without it, each reply on a kept connection waits 40 ms for an ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        shown = f"[{address[0]}]" if family == socket.AF_INET6 else address[0]
        print(f"groundling is serving {detector.model} at http://{shown}:{listener.getsockname()[1]}", file=sys.stderr)
        # An access log would keep whatever a client put in a URL.
        config = uvicorn.Config(create_app(detector, api_key, limits), access_log=False, log_level="warning")
        uvicorn.Server(config).run([listener])
