"""Serves the grading page on loopback, to that page alone."""

import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from lensfinder.errors import InputError, LensfinderError, redact_text
from lensfinder.grading.session import Session
from lensfinder.grading.sheets import grading_page

LOOPBACK = "127.0.0.1"
LARGEST_BODY = 16_384
USUAL_PORTS = range(20_000, 30_000)
HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
Reply = tuple[HTTPStatus, str, bytes]


class GradingServer(ThreadingHTTPServer):
    def __init__(self, session: Session, port: int = 0) -> None:
        """Port 0 is the run's usual one if that is free, so an open page outlives a restart."""
        usual = USUAL_PORTS[zlib.crc32(session.run.folder.url.encode()) % len(USUAL_PORTS)]
        for attempt in (port or usual, port):
            try:
                super().__init__((LOOPBACK, attempt), _Handler)
                break
            except (OSError, OverflowError) as error:
                if attempt == port:
                    raise InputError(
                        f"Port {port} cannot be used: {error}. Choose another."
                    ) from error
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
        except (InputError, ValueError, KeyError, TypeError, AttributeError) as error:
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
        if url.path == "/":
            return HTTPStatus.OK, "text/html; charset=utf-8", grading_page().encode()
        if url.path == "/session":
            return _json(session.progress(query.get("grader", "")))
        if url.path == "/candidate":
            return _json(session.candidate(int(query["index"]), query["grader"]))
        if url.path == "/similar":
            return _json(session.similar(query["id"], query["grader"]))
        if url.path == "/picture":
            key, subtract = query["id"], query["subtract"] == "1"
            view = {"band": query["band"], "stretch": query["stretch"]}
            return HTTPStatus.OK, "image/png", session.picture(key, subtract=subtract, **view)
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
        if (path := urlsplit(self.path).path) == "/grade":
            return _json(session.grade(body["grader"], body["answers"]))
        if path == "/undo":
            return _json(session.undo(body["grader"]))
        return _text(HTTPStatus.NOT_FOUND, "No such page.")
