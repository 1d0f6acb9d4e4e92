"""What the fakes share: a server that records requests, and misbehaves when told to."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Lock, Thread
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Seen:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def pairs(self):
        return parse_qsl(urlsplit(self.target).query, keep_blank_values=True)

    @property
    def query(self):
        return dict(self.pairs)

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))


@dataclass
class Answer:
    body: bytes | dict | list = b""
    status: int = 200
    headers: dict = field(default_factory=dict)

    def __post_init__(self):
        if not isinstance(self.body, bytes):
            self.body = json.dumps(self.body, ensure_ascii=False).encode()

    def head(self):
        headers = {"Content-Length": len(self.body)} | self.headers
        lines = [f"HTTP/1.1 {self.status} -", *(f"{name}: {value}" for name, value in headers.items())]
        return "\r\n".join([*lines, "", ""]).encode()


class Fake:
    """`requests` holds all that came, and `pages` those that ask for a page or apply for a bill."""

    environment = {}

    def __init__(self):
        self.requests, self.pages = [], []
        self.blocked, self.released = Event(), Event()
        self.hook = lambda moment, seen: None
        """Called with "before" as a request is handled, and "after" between its effect and its reply."""
        self.connections = 0
        self._faults, self._previous, self._delayed = {}, None, []
        self._lock, self._closed = Lock(), Event()

    def answer(self, seen):
        raise NotImplementedError

    def is_page(self, seen):
        return True

    def misbehave(self, fault, at=1, times=1):
        """From the page request number `at`, counted from 1 since the fake started. A fault is one of:

        an Answer, or a status such as 429 or 500 (with Retry-After: 0)
        "hang"          never answer
        "block"         set `blocked`, and answer once `released` is set
        "repeat"        send the previous page again
        "cut"           close the connection half way through the body
        "drip"          send the body a byte at a time, and "drip headers" the headers too
        "lose request"  close the connection, with no effect
        "lose reply"    take effect, then close the connection
        "delay"         close the connection, and take effect on `deliver_delayed()`
        """
        self._faults |= dict.fromkeys(range(at, at + times), fault)

    def deliver_delayed(self):
        """Returns the answers, which no client hears."""
        with self._lock:
            delayed, self._delayed = self._delayed, []
        return [self._handled(seen, None) for seen in delayed]

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.fake = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        Thread(target=self._server.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self.released.set()
        self._server.shutdown()
        self._server.server_close()

    def serve(self, seen, write):
        """Returns whether the connection can be used again."""
        fault = self._record(seen)
        if fault == "delay":
            with self._lock:
                self._delayed.append(seen)
        if fault in ("lose request", "delay"):
            return False
        if fault == "hang":
            self._closed.wait()
            return False
        if fault == "block":
            self.blocked.set()
            self.released.wait()
        answer = self._handled(seen, fault)
        if fault == "lose reply":
            return False
        data = answer.head() + answer.body
        if fault == "cut":
            write(data[: -len(answer.body) // 2])
        elif fault in ("drip", "drip headers"):
            sent = len(answer.head()) if fault == "drip" else 0
            write(data[:sent])
            while sent < len(data) and not self._closed.wait(0.02):
                write(data[sent : (sent := sent + 1)])
        else:
            write(data)
            return True
        return False

    def _record(self, seen):
        with self._lock:
            self.requests.append(seen)
            if not self.is_page(seen):
                return None
            self.pages.append(seen)
            return self._faults.get(len(self.pages))

    def _handled(self, seen, fault):
        self.hook("before", seen)
        answer = self._chosen(seen, fault)
        self.hook("after", seen)
        return answer

    def _chosen(self, seen, fault):
        if isinstance(fault, int):
            return Answer({"message": "not now"}, fault, {"Retry-After": 0})
        if isinstance(fault, Answer):
            return fault
        with self._lock:
            answer = self._previous if fault == "repeat" else self.answer(seen)
            if self.is_page(seen):
                self._previous = answer
            return answer


class Scripted(Fake):
    """Gives these answers in turn, and the last one from then on."""

    def __init__(self, *answers):
        super().__init__()
        self.answers = list(answers)

    def answer(self, seen):
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        return answer if isinstance(answer, Answer) else Answer(answer)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        self.server.fake.connections += 1
        with suppress(ConnectionError):  # Tests kill clients.
            super().handle()

    def do_GET(self):
        length = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:
            raise ConnectionError
        seen = Seen(self.command, self.path, self.headers, body)
        self.close_connection = not self.server.fake.serve(seen, self.wfile.write)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass
