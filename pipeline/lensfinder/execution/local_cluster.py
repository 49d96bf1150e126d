"""Workers on this machine: one for each core, or several for each GPU.

This module imports nothing heavy, so that the workers can do their imports while the driver does.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING

from lensfinder.errors import LensfinderError
from lensfinder.execution import memory
from lensfinder.execution.gpus import LOCAL, Plan, gpu_cluster

if TYPE_CHECKING:
    from distributed import Client

# Batch systems often set these to the size of the whole job, which every worker would then take.
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
MODULES = (
    *("lensfinder.execution.dask_runner", "lensfinder.searching.tasks"),
    *("lensfinder.searching.overlaps", "lensfinder.selection.radii", "zarr"),
    *("lensfinder_core.screening", "lensfinder_core.radii"),
)
WORKER_BYTES = 2e9
CLUSTER_OPTIONS = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    # The size of a block bounds memory. Dask's limit counts mapped files, and would stall.
    "memory_limit": 0,
    "silence_logs": logging.CRITICAL,
    "preload": [memory.__name__],
}
CONFIG = {
    # With no dashboard to show them, Dask's measurements would take 5% of two cores.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "30s",
    # The runner gives the tasks of a dead worker their second chance.
    "distributed.scheduler.allowed-failures": 0,
    "distributed.scheduler.no-workers-timeout": "3 minutes",
    # Else Dask gives a worker up for good if it is restarting 15 s after an earlier death.
    "distributed.deploy.lost-worker-timeout": "365 days",
}

_prestarted: ContextVar[subprocess.Popen[bytes] | None] = ContextVar("prestarted", default=None)


def may_have_gpus(device: str) -> bool:
    """Looking for the driver's device files spares a CPU machine the import of torch."""
    present = any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg")))
    return device == "cuda" or (device == "auto" and present)


@contextmanager
def prestarted_workers() -> Iterator[None]:
    """Begin the imports of a cluster, which the block may or may not ask for."""
    with _host() as host:
        token = _prestarted.set(host)
        try:
            yield
        finally:
            _prestarted.reset(token)


def are_prestarted() -> bool:
    return _prestarted.get() is not None


@contextmanager
def local_client(
    workers: int | None, device: str, *, on_gpus: bool, share_gpus: bool
) -> Iterator[Client]:
    """The client of a new cluster."""
    ready = _prestarted.get()
    with nullcontext(ready) if ready else _host() as host:
        from distributed import Client

        from lensfinder.execution.tls import Tls

        plan = _cpu_cluster(workers)
        if on_gpus:
            plan = gpu_cluster(workers, device, cores=local_cores(), shared=share_gpus)
        # A scheduler runs whatever it is sent, and other users of this machine can reach loopback.
        security = Tls.temporary()
        assert host.stdin
        assert host.stdout
        with suppress(BrokenPipeError):
            options = CLUSTER_OPTIONS | plan.options | {"security": security}
            host.stdin.write(pickle.dumps((plan.kind, options, CONFIG, plan.total)))
        if not (address := host.stdout.readline().decode().strip()):
            raise LensfinderError("The workers could not be started, for the reason given above.")
        with Client(address, security=security, set_as_default=False) as client:
            yield client


@contextmanager
def _host() -> Iterator[subprocess.Popen[bytes]]:
    """`cluster_host` in a process group of its own, so that Ctrl-C reaches the driver alone."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        environment = os.environ | ONE_THREAD | memory.ONE_HEAP
        # Workers import what this process would, and nothing from the working folder.
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        environment |= {"PYTHONPATH": path, "PYTHONSAFEPATH": "1", "TMPDIR": scratch}
        # With `-m`, each worker would run the module again, and print a warning that it does.
        code = f"from {__package__}.cluster_host import main; main()"
        # multiprocessing frees the semaphores of stopped workers, and would warn that it did.
        program = ["-W", "ignore:resource_tracker", "-c", code]
        with subprocess.Popen(
            [sys.executable, *program, scratch, *MODULES],
            bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment,
            process_group=0,
        ) as host:  # fmt: skip
            try:
                yield host
            finally:
                with suppress(OSError):
                    # Windows has no process groups, and there the workers end with their host.
                    getattr(os, "killpg", os.kill)(host.pid, signal.SIGTERM)


def local_cores() -> int:
    """As many as this process may use, and as have the memory of a worker."""
    from dask.system import CPU_COUNT
    from distributed.system import MEMORY_LIMIT

    return max(1, min(CPU_COUNT, int(MEMORY_LIMIT // WORKER_BYTES)))


def _cpu_cluster(workers: int | None) -> Plan:
    return Plan(LOCAL, {"n_workers": workers or local_cores(), "threads_per_worker": 1})
