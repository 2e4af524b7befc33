"""Running an app on a free port of loopback, and calling it as clients do."""

import json
import socket
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage, HTTPResponse


@dataclass
class Answer:
    status: int
    headers: HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)

    def refused(self, status, *words):
        assert self.status == status, self.body
        for word in words:
            assert word in self.json()["detail"]


@contextmanager
def in_thread(site, serve):
    """Call `serve`, which runs the site, in a thread until the block ends."""
    with site:
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield site
        finally:
            site.stop()
            thread.join()


def call(port, path, body=None, headers=None):
    """GET, or with a body POST. Like most clients, it reads only when it has sent all."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        answer = connection.getresponse()
        return Answer(answer.status, answer.headers, answer.read())


def begin_post(port, path, length, start=b""):
    """Return a socket that has announced a body of this length, and has sent only its start."""
    caller = socket.create_connection(("127.0.0.1", port), timeout=60)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
    caller.sendall(head.encode() + start)
    return caller


def answer_to(caller):
    with caller, closing(HTTPResponse(caller)) as answer:
        answer.begin()
        return Answer(answer.status, answer.headers, answer.read())
