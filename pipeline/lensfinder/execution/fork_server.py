"""A process that imports what workers need once, and of which each local worker is then a copy.

This module imports nothing heavy, so that the server can start before the driver's own imports.
"""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import forkserver, resource_tracker
from typing import Any

# Batch systems often set these to the size of the whole job, which every worker would then take.
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
MODULES_VARIABLE = "LENSFINDER_PRELOAD"
CUTTING = ("distributed", "lensfinder.execution.dask_runner", "lensfinder.execution.planning")
SCORING = (
    *("lensfinder_core.committee", "lensfinder_core.screening", "lensfinder_core.radii"),
    *("lensfinder.execution.radii", "zarr"),
)

# Python has one such server in a process, and no public way to ask after it or to stop it.
_server: Any = vars(forkserver)["_forkserver"]
_lock = threading.Lock()
_ours = False
_clusters = 0


def may_have_gpus(device: str) -> bool:
    """Looking for the driver's device files spares a CPU machine the import of torch."""
    present = any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg")))
    return device == "cuda" or (device == "auto" and present)


@contextmanager
def head_start(*, wanted: bool, scoring: bool) -> Iterator[None]:
    """Let the server do its imports on another core while this process does its own."""
    try:
        if wanted and sys.platform == "linux" and len(os.sched_getaffinity(0)) > 1:
            _start(scoring)
        yield
    finally:
        stop_if_idle()


@contextmanager
def serving(*, scoring: bool) -> Iterator[str]:
    """The start method for a cluster's workers: "spawn" where they cannot be forked safely."""
    global _clusters
    with _lock:
        _clusters += 1
    try:
        yield "forkserver" if sys.platform == "linux" and _start(scoring) else "spawn"
    finally:
        with _lock:
            _clusters -= 1
        stop_if_idle()


def stop_if_idle() -> None:
    """A server that stayed would give the next search's workers this one's environment."""
    global _ours
    with _lock:
        if _ours and not _clusters:
            _ours = False
            # It holds no state, and would take longer to unload PyTorch than to be killed.
            os.kill(_server._forkserver_pid, signal.SIGKILL)
            _server._stop()


@contextmanager
def deaf_to_ctrl_c() -> Iterator[None]:
    """Ctrl-C reaches every process of a terminal, and it is for the driver to stop the workers.

    Threads and processes that are started meanwhile inherit the signal mask, and so do theirs.
    """
    if sys.platform == "win32":
        yield
        return
    # Started later, the tracker would clear the mask of the thread that first needs it.
    resource_tracker.ensure_running()
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def _start(scoring: bool) -> bool:
    """Whether our server runs. One that the calling program started is left to it."""
    global _ours
    settings = ONE_THREAD | {
        MODULES_VARIABLE: " ".join(CUTTING + SCORING * scoring),
        # The server must import what this process would, and nothing from the working folder.
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "PYTHONSAFEPATH": "1",
    }
    # The path of its socket is too long where TMPDIR is.
    with _lock, suppress(OSError):
        if _server._forkserver_pid is None:
            with _environment(settings), deaf_to_ctrl_c():
                forkserver.set_forkserver_preload(["lensfinder.execution.preload"])
                forkserver.ensure_running()
                _ours = True
    return _ours


@contextmanager
def _environment(settings: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)
