"""Processes and servers for tests. All listen on loopback, and all are ended by their own ids."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from unittest import mock

import psutil
from werkzeug import Request
from werkzeug.exceptions import Unauthorized
from werkzeug.serving import make_server
from werkzeug.utils import send_from_directory

HOST = "127.0.0.1"
PATIENCE_S = 300
S3_SECRET = "a-secret-that-must-not-leak"


def wait_until(condition, what, patience_s=PATIENCE_S):
    deadline = time.monotonic() + patience_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {patience_s} s for {what}"
        time.sleep(0.1)
    return result


def free_port():
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def listening_hosts(processes):
    sockets = [each for process in processes for each in process.net_connections("inet")]
    return {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def in_session(leader):
    """The live processes that descend from `leader`, even those whose parent has died."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if os.getsid(process.pid) == leader.pid and is_alive(process):
                found.append(process)
    return found


@contextmanager
def started(*arguments, log, cwd=None, **environment):
    """Python with these arguments, in a session of its own of which nothing outlives the block."""
    with open(log, "a") as output:
        leader = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=cwd,
            env=os.environ | {name: str(value) for name, value in environment.items()},
            start_new_session=True,
        )
    try:
        yield leader
    finally:
        family = []
        with suppress(psutil.NoSuchProcess):
            family = [] if leader.poll() is not None else psutil.Process(leader.pid).children(True)
        # A Dask nanny may replace a worker while we are at it.
        while doomed := [*in_session(leader), *family]:
            family = []
            for process in doomed:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGKILL)
            time.sleep(0.05)
        leader.wait()


def run_to_end(*arguments, log, **options):
    """The exit code of Python with these arguments, which must leave no process behind."""
    with started(*arguments, log=log, **options) as leader:
        code = leader.wait(PATIENCE_S)
        wait_until(lambda: not in_session(leader), "its other processes to end", 60)
    return code


class WebServer:
    """Serves a WSGI application, and can go away after a number of requests and come back."""

    def __init__(self, application):
        self._application, self._server, self._lock = application, None, threading.Lock()
        self.port = free_port()
        self.url = f"http://{HOST}:{self.port}"
        self.methods = set()
        logging.getLogger("werkzeug").setLevel(logging.ERROR)

    def __enter__(self):
        self._environment = mock.patch.dict(os.environ, no_proxy=HOST)
        self._environment.start()
        self.come_back()
        return self

    def __exit__(self, *_):
        self._close()
        self._environment.stop()

    def go_away(self, *, after, method, busy=False):
        """Refuse connections, or if `busy` answer 503, after this many requests of `method`."""
        self._left, self._counted, self._busy = after, method, busy

    def come_back(self):
        self._left, self._counted = 0, None
        with self._lock:
            if self._server is None:
                self._server = make_server(HOST, self.port, self._answer, threaded=True)
                threading.Thread(target=self._server.serve_forever, args=[0.02]).start()

    def _close(self):
        with self._lock:
            if self._server is not None:
                self._server.shutdown()
                self._server.server_close()
                self._server = None

    def _answer(self, request, start_response):
        self.methods.add(request["REQUEST_METHOD"])
        self._left -= request["REQUEST_METHOD"] == self._counted
        if self._left >= 0:
            return self._application(request, start_response)
        if not self._busy:
            self._close()
        start_response("503 Service Unavailable", [])
        return [b""]


def files_in(folder, *, password=None):
    """A read-only web site with range requests, as archives have."""

    @Request.application
    def answer(request):
        if password and getattr(request.authorization, "password", None) != password:
            raise Unauthorized
        return send_from_directory(folder, request.path.lstrip("/"), request.environ)

    return answer


@contextmanager
def s3_server():
    """moto with a bucket `survey`, and this process's environment pointing at it alone.

    A bucket named `public` refuses these keys, as one of another account may.
    """
    import s3fs
    from moto.server import create_backend_app

    moto = create_backend_app("s3")

    def answer(request, start_response):
        if request["PATH_INFO"].startswith("/public") and request["REQUEST_METHOD"] != "PUT":
            if "HTTP_AUTHORIZATION" in request:
                start_response("403 Forbidden", [])
                return [b"<Error><Code>InvalidAccessKeyId</Code></Error>"]
            request["HTTP_AUTHORIZATION"] = "anyone may read"
        return moto(request, start_response)

    with WebServer(answer) as server, mock.patch.dict(os.environ):
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
            del os.environ[name]
        os.environ.update(
            AWS_ENDPOINT_URL=server.url,
            AWS_ACCESS_KEY_ID="testing",
            AWS_SECRET_ACCESS_KEY=S3_SECRET,
            AWS_CONFIG_FILE=os.devnull,
            AWS_SHARED_CREDENTIALS_FILE=os.devnull,
            AWS_EC2_METADATA_DISABLED="true",
            AWS_MAX_ATTEMPTS="1",
        )
        s3fs.S3FileSystem.clear_instance_cache()
        server.files = s3fs.S3FileSystem(use_listings_cache=False)
        server.files.makedirs("survey", exist_ok=True)
        yield server
        s3fs.S3FileSystem.clear_instance_cache()
