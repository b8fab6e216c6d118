"""A scripted OpenAI-compatible server on loopback."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from groundling import ChatModel


@dataclass
class Raw:
    """A response other than a completion."""

    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)


def refusal(status, message, **headers):
    return Raw(status, {"error": {"message": message}}, headers)


def completion(*texts, finish="stop", prompt_tokens=100, completion_tokens=10, logprobs=None):
    choices = [
        {
            "index": index,
            "finish_reason": finish,
            "message": {"role": "assistant", "content": text},
            "logprobs": logprobs,
        }
        for index, text in enumerate(texts)
    ]
    return Raw(
        200, {"choices": choices, "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}}
    )


def marking(*quotes, **more):
    spans = [{"quote": each} if isinstance(each, str) else each for each in quotes]
    return json.dumps({"reasoning": "I compared them.", "spans": spans, **more})


def judgement(score, **more):
    criteria = [{"general": "factual", "name": "Right city", "weight": 1, "evidence": "I recall it.", "score": score}]
    return json.dumps({"criteria": criteria, "score": score, **more})


def tagged(body, tag):
    return body["messages"][-1]["content"].partition(f"<{tag}>\n")[2].partition(f"\n</{tag}>")[0]


def in_turn(*replies):
    """A script that gives these, and then the last for ever."""
    left = list(replies)
    return lambda body: left.pop(0) if len(left) > 1 else left[0]


@dataclass
class Scripted:
    script: object
    """From a request's body to a `Raw`, or to the text of one choice, whatever `n` is."""
    owner: str = "someone"
    url: str = ""
    bodies: list = field(default_factory=list)
    keys: list = field(default_factory=list)

    def model(self, **settings):
        return ChatModel("scripted", self.url, **{"retries": 0, **settings})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(Raw(200, {"data": [{"id": "scripted", "owned_by": self.server.scripted.owner}]}))

    def do_POST(self):
        scripted = self.server.scripted
        scripted.bodies.append(body := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        scripted.keys.append(self.headers["Authorization"])
        reply = scripted.script(body)
        self._send(reply if isinstance(reply, Raw) else completion(reply))

    def _send(self, raw):
        data = (raw.body if isinstance(raw.body, str) else json.dumps(raw.body)).encode()
        self.send_response(raw.status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **raw.headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):  # a client that has given up
        pass


@contextmanager
def scripted_server(script=None):
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.scripted = Scripted(script, url=f"http://127.0.0.1:{server.server_port}/v1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.scripted
        finally:
            server.shutdown()
