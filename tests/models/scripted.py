"""A paid service's HTTP boundary, on loopback: it gives the replies that a test lists, and keeps the requests."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-4f9a1c"


@dataclass
class Reply:
    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)


HANG, HANG_UP = Reply(), Reply()


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    at: float

    @property
    def text(self):
        return "\n".join(message["content"] for message in self.body["messages"])


def said(content, finish="stop", usage=(100, 20), **message):
    content = json.dumps(content) if isinstance(content, dict) else content
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish}
    counts = usage and {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    return Reply({"choices": [choice], "usage": counts})


def failed(status, message="no", **headers):
    return Reply({"error": {"message": message}}, status, {name.replace("_", "-"): v for name, v in headers.items()})


class Scripted(ThreadingHTTPServer):
    """`replies` has a list for each model, and one under None for searches. The last reply of a list repeats."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies, self.listing, self.requests = {}, None, []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    @property
    def posts(self):
        return [request for request in self.requests if request.body]

    @property
    def asked(self):
        return [request.body["model"] for request in self.posts]

    def answer(self, request):
        self.requests.append(request)
        if not request.body:
            return self.listing or Reply({"data": [{"id": name} for name in self.replies if name]})
        replies = self.replies.get(request.body.get("model"), [failed(404, "no such model")])
        return replies.pop(0) if len(replies) > 1 else replies[0]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.answer(Request(self.path, headers, body, time.monotonic()))
        if reply is HANG:
            self.server.closing.wait()
        if reply is HANG or reply is HANG_UP:
            return
        data = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        for name, value in {"content-type": "application/json", "content-length": len(data), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        with suppress(ConnectionError):  # A client stops reading a reply that is too long.
            self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *_):
        pass
