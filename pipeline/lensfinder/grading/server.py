"""Serves the grading page on loopback, to that page alone."""

import json
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from lensfinder.errors import InputError, LensfinderError, redact_text
from lensfinder.grading.session import Session
from lensfinder.storage.grades import Grade

LOOPBACK = "127.0.0.1"
LARGEST_BODY = 4096
STATIC = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
Reply = tuple[HTTPStatus, str, bytes]


class GradingServer(ThreadingHTTPServer):
    def __init__(self, session: Session, port: int = 0) -> None:
        try:
            super().__init__((LOOPBACK, port), _Handler)
        except (OSError, OverflowError) as error:
            raise InputError(f"Port {port} cannot be used: {error}. Choose another.") from error
        self.session = session
        self.url = f"http://{LOOPBACK}:{self.server_port}/"


def _text(status: HTTPStatus, message: str) -> Reply:
    return status, "text/plain; charset=utf-8", message.encode()


def _json(value: Any) -> Reply:
    return HTTPStatus.OK, "application/json", json.dumps(value).encode()


class _Handler(BaseHTTPRequestHandler):
    server: GradingServer
    timeout = 60

    def do_GET(self) -> None:
        self._answer(self._read)

    def do_POST(self) -> None:
        self._answer(self._write)

    def log_message(self, format: str, *args: Any) -> None:
        """The page shows every failure, and a line for each picture would bury the address."""

    def _answer(self, act: Callable[[], Reply]) -> None:
        try:
            # Another site can point its own name at loopback, but it cannot change this header.
            local = self.headers.get("Host", "").partition(":")[0] in (LOOPBACK, "localhost")
            reply = act() if local else _text(HTTPStatus.FORBIDDEN, "Use a loopback address.")
        except (InputError, ValueError, KeyError, TypeError) as error:
            reply = _text(HTTPStatus.BAD_REQUEST, redact_text(str(error)))
        except (LensfinderError, OSError) as error:
            reply = _text(HTTPStatus.INTERNAL_SERVER_ERROR, redact_text(str(error)))
        status, content_type, body = reply
        self.send_response(status)
        sent = HEADERS | {"Content-Type": content_type, "Content-Length": str(len(body))}
        for name, value in sent.items():
            self.send_header(name, value)
        # The browser hangs up on pictures that a quick grader has already passed.
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body)

    def _read(self) -> Reply:
        session, url = self.server.session, urlsplit(self.path)
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        if url.path in STATIC:
            name, content_type = STATIC[url.path]
            content = (files("lensfinder.grading") / "static" / name).read_bytes()
            return HTTPStatus.OK, f"{content_type}; charset=utf-8", content
        if url.path == "/session":
            return _json(session.progress(query.get("grader", "")))
        if url.path == "/candidate":
            return _json(session.candidate(int(query["index"]), query["grader"]))
        if url.path == "/picture":
            index, subtract = int(query["index"]), query["subtract"] == "1"
            view = {"band": query["band"], "stretch": query["stretch"]}
            return HTTPStatus.OK, "image/png", session.picture(index, subtract=subtract, **view)
        return _text(HTTPStatus.NOT_FOUND, "No such page.")

    def _write(self) -> Reply:
        length = int(self.headers.get("Content-Length", "0"))
        if not 0 <= length <= LARGEST_BODY:
            return _text(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "That is too long for a grade.")
        content = self.rfile.read(length)
        own_page = self.headers.get("Origin") == f"http://{self.headers['Host']}"
        if not own_page or self.headers.get_content_type() != "application/json":
            return _text(HTTPStatus.FORBIDDEN, "Only the grading page itself can save grades.")
        session, body = self.server.session, json.loads(content)
        if self.path == "/grade":
            grade = Grade(**{key: body.get(key) for key in ("id", "place", "grader", "grade")})
            return _json(session.grade(grade))
        if self.path == "/undo":
            return _json(session.undo(body["grader"]))
        return _text(HTTPStatus.NOT_FOUND, "No such page.")
