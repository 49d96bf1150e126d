"""One driver at a time in a run folder, on any file system.

Each driver writes a claim of its own and then looks for others, so no atomic create is needed.
"""

import logging
import os
import re
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
from pydantic import BaseModel, ValidationError

from lensfinder.errors import LensfinderError
from lensfinder.io.files import Folder

HEARTBEAT_S = 3.0
LEASE_S = 30.0
_CLAIM_NAME = re.compile(r"[0-9a-f]{32}\.json")

log = logging.getLogger(__name__)
_held_here: set[str] = set()


class _Claim(BaseModel):
    host: str
    pid_space: str
    pid: int
    started_s: float | None
    granted: bool = False
    beat: int = 0


class Lease:
    """A claim on a run, renewed for as long as no other driver has withdrawn it."""

    def __init__(self, run: Folder) -> None:
        self._run, self.claims, self.name = run, run / "locks", f"{uuid.uuid4().hex}.json"
        pid, host = os.getpid(), socket.gethostname()
        self._claim = _Claim(host=host, pid_space=_pid_space(), pid=pid, started_s=_started_s(pid))
        self._lost = False
        self.ended = threading.Event()

    def write(self, *, grant: bool = False) -> None:
        if grant:
            self._claim.granted = True
        self._claim.beat += 1
        self.claims.write(self.name, self._claim.model_dump_json())

    def renew(self) -> None:
        while not self._lost and not self.ended.wait(HEARTBEAT_S):
            # The search itself reports storage that is full or away.
            with suppress(Exception):
                self._lost = self.claims.read_if_present(self.name) is None
                if not self._lost:
                    self.write()

    def require_held(self) -> None:
        if self._lost:
            raise LensfinderError(
                f"Another driver took {self._run} over while this one was suspended or cut off."
            )


@contextmanager
def locked(run: Folder) -> Iterator[Lease]:
    """Hold the run, or raise if a live driver holds it."""
    lease = Lease(run)
    heart = threading.Thread(target=lease.renew, daemon=True)
    _held_here.add(lease.name)
    try:
        lease.write()
        heart.start()
        for name in filter(_CLAIM_NAME.fullmatch, lease.claims.names()):
            if name != lease.name:
                _outlast(run, lease.claims, name, defer=name < lease.name)
        lease.write(grant=True)
        yield lease
    finally:
        _held_here.discard(lease.name)
        lease.ended.set()
        if heart.is_alive():
            heart.join()
        # A claim left behind is harmless, and this must not hide the error that ended the search.
        with suppress(Exception):
            lease.claims.remove(lease.name)


def _outlast(run: Folder, claims: Folder, name: str, *, defer: bool) -> None:
    """Return once the claim `name` is withdrawn or its owner is dead; else raise.

    Of two drivers that ask at the same moment, the one that is told to `defer` withdraws.
    """
    while (rival := _read(claims, name)) and _is_alive(claims, name, rival):
        if rival.granted or defer:
            raise LensfinderError(
                f"{run} is in use by process {rival.pid} on {rival.host}. "
                "Wait for it to end, or stop it."
            )
        time.sleep(HEARTBEAT_S / 30)
    with suppress(FileNotFoundError):
        claims.remove(name)


def _read(claims: Folder, name: str) -> _Claim | None:
    """Claims are written whole, so one that cannot be read is from a machine that went down."""
    try:
        return _Claim.model_validate_json(claims.read(name))
    except FileNotFoundError, ValidationError:
        return None


def _is_alive(claims: Folder, name: str, rival: _Claim) -> bool:
    if (rival.host, rival.pid_space) != (socket.gethostname(), _pid_space()):
        return _beats(claims, name, rival)
    if rival.pid == os.getpid():
        return name in _held_here
    started_s = _started_s(rival.pid)
    return started_s is not None and abs(started_s - (rival.started_s or 0)) < 2


def _beats(claims: Folder, name: str, seen: _Claim) -> bool:
    """Watch for a change, so that the clocks of two machines need not agree."""
    log.info("Waiting up to %.0f s for a sign of life from the driver on %s.", LEASE_S, seen.host)
    deadline = time.monotonic() + LEASE_S
    while time.monotonic() < deadline:
        time.sleep(HEARTBEAT_S / 3)
        if (now := _read(claims, name)) != seen:
            return now is not None
    return False


def _pid_space() -> str:
    """Two containers may share a host name, and yet not see each other's processes."""
    namespace = "/proc/self/ns/pid"
    return os.readlink(namespace) if os.path.exists(namespace) else ""


def _started_s(pid: int) -> float | None:
    """Seconds from boot to the start of a live process, which tells a reused pid apart."""
    try:
        process = psutil.Process(pid)
        alive = process.status() != psutil.STATUS_ZOMBIE
        return float(process.create_time() - psutil.boot_time()) if alive else None
    except psutil.NoSuchProcess:
        return None
