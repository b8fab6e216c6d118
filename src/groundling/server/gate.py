"""What a request must pass before it is parsed: the key, a place in the queue, and the size limit."""

import hmac
import time
from dataclasses import dataclass
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from groundling.files.formats import to_json

_PUBLIC = ("/", "/health", "/openapi.json")
_CODES = {401: "unauthorized", 404: "not_found", 405: "wrong_method", 413: "too_large", 503: "busy"}


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return to_json(content).encode()


def refusal(status: int, message: str, code: str | None = None) -> Json:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return Json({"error": {"code": code or _CODES.get(status, "invalid_input"), "message": message}}, status, headers)


@dataclass(frozen=True)
class Limits:
    queue: int = 128
    """Requests that are being read, waiting or running."""
    body_bytes: int = 8 << 20


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.requests = Counter("groundling_requests", "Requests to the API.", ["status"], registry=registry)
        self.seconds = Histogram("groundling_request_seconds", "Their time, with the wait.", registry=registry)
        self.queued = Gauge("groundling_queued_requests", "Requests waiting or running.", registry=registry)
        self.checks = Counter("groundling_checks", "Cases checked.", ["verdict"], registry=registry)


@dataclass
class Gate:
    app: ASGIApp
    api_key: str | None
    limits: Limits
    metrics: Metrics
    _queued: int = 0

    def _has_key(self, headers: Headers) -> bool:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        given = token if scheme.lower() == "bearer" else headers.get("x-api-key", "")
        return not self.api_key or hmac.compare_digest(given.strip().encode("latin-1"), self.api_key.encode())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (scope["path"] in _PUBLIC and scope["method"] == "GET"):
            return await self.app(scope, receive, send)
        headers, received, began = Headers(scope=scope), 0, time.perf_counter()
        too_large = f"The body is over the limit of {self.limits.body_bytes:,} bytes."

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self.limits.body_bytes:  # a chunked body states no length
                raise HTTPException(413, too_large)
            return message

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                self.metrics.requests.labels(message["status"]).inc()
            await send(message)

        if not self._has_key(headers):
            await refusal(401, "Send the API key as 'Authorization: Bearer KEY'.")(scope, receive, counted)
        elif scope["method"] != "POST":
            await self.app(scope, receive, send)
        elif int(headers.get("content-length", 0)) > self.limits.body_bytes:
            await refusal(413, too_large)(scope, receive, counted)
        elif self._queued >= self.limits.queue:
            await refusal(503, "The queue is full. Try again shortly.")(scope, receive, counted)
        else:
            self._queued += 1
            try:
                with self.metrics.queued.track_inprogress():
                    await self.app(scope, limited, counted)
            finally:
                self._queued -= 1
                self.metrics.seconds.observe(time.perf_counter() - began)
        return None
