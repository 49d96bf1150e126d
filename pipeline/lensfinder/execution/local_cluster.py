"""Workers on this machine: one for each core, or one for each GPU.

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
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from lensfinder.errors import InputError, LensfinderError
from lensfinder.execution import memory

if TYPE_CHECKING:
    from distributed import Client

# Batch systems often set these to the size of the whole job, which every worker would then take.
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
CUTTING_MODULES = (
    *("lensfinder.execution.dask_runner", "lensfinder.searching.tasks"),
    "lensfinder.searching.overlaps",
)
SCORING_MODULES = (
    *("lensfinder_core.committee", "lensfinder_core.screening", "lensfinder_core.radii"),
    *("lensfinder.selection.radii", "zarr"),
)
# The threads of a GPU worker read and cut while one of them holds the GPU.
MAX_THREADS_PER_GPU = 8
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
    "distributed.worker.profile.enabled": False,
    # The runner gives the tasks of a dead worker their second chance.
    "distributed.scheduler.allowed-failures": 0,
    "distributed.scheduler.no-workers-timeout": "3 minutes",
    # Else Dask gives a worker up for good if it is restarting 15 s after an earlier death.
    "distributed.deploy.lost-worker-timeout": "365 days",
}

log = logging.getLogger(__name__)
_prestarted: ContextVar[subprocess.Popen[bytes] | None] = ContextVar("prestarted", default=None)


def may_have_gpus(device: str) -> bool:
    """Looking for the driver's device files spares a CPU machine the import of torch."""
    present = any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg")))
    return device == "cuda" or (device == "auto" and present)


@contextmanager
def prestarted_workers(*, scoring: bool) -> Iterator[None]:
    """Begin the imports of a cluster of CPU workers, which the block may or may not ask for."""
    with _host(on_gpus=False, scoring=scoring) as host:
        token = _prestarted.set(host)
        try:
            yield
        finally:
            _prestarted.reset(token)


@contextmanager
def local_client(
    workers: int | None, device: str, *, on_gpus: bool, scoring: bool
) -> Iterator[Client]:
    """The client of a new cluster. Workers that will do no `scoring` start without PyTorch."""
    ready = _prestarted.get()
    with nullcontext(ready) if ready else _host(on_gpus=on_gpus, scoring=scoring) as host:
        from distributed import Client, Security

        kind, options = _gpu_cluster(workers, device) if on_gpus else _cpu_cluster(workers)
        # A scheduler runs whatever it is sent, and other users of this machine can reach loopback.
        security = Security.temporary()
        assert host.stdin
        assert host.stdout
        with suppress(BrokenPipeError):
            host.stdin.write(
                pickle.dumps((kind, CLUSTER_OPTIONS | options | {"security": security}, CONFIG))
            )
        if not (address := host.stdout.readline().decode().strip()):
            raise LensfinderError("The workers could not be started, for the reason given above.")
        with Client(address, security=security, set_as_default=False) as client:
            yield client


@contextmanager
def _host(*, on_gpus: bool, scoring: bool) -> Iterator[subprocess.Popen[bytes]]:
    """`cluster_host` in a process group of its own, so that Ctrl-C reaches the driver alone."""
    modules = () if on_gpus else CUTTING_MODULES + SCORING_MODULES * scoring
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        environment = os.environ | ONE_THREAD | ({} if on_gpus else memory.ONE_HEAP)
        # Workers import what this process would, and nothing from the working folder.
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        environment |= {"PYTHONPATH": path, "PYTHONSAFEPATH": "1", "TMPDIR": scratch}
        # With `-m`, each worker would run the module again, and print a warning that it does.
        code = f"from {__package__}.cluster_host import main; main()"
        # multiprocessing frees the semaphores of stopped workers, and would warn that it did.
        program = ["-W", "ignore:resource_tracker", "-c", code]
        with subprocess.Popen(
            [sys.executable, *program, scratch, *modules],
            bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment,
            process_group=0,
        ) as host:  # fmt: skip
            try:
                yield host
            finally:
                with suppress(OSError):
                    # Windows has no process groups, and there the workers end with their host.
                    getattr(os, "killpg", os.kill)(host.pid, signal.SIGTERM)


def _cpu_cluster(workers: int | None) -> tuple[str, dict[str, Any]]:
    from dask.system import CPU_COUNT
    from distributed.system import MEMORY_LIMIT

    fitting = max(1, min(CPU_COUNT, int(MEMORY_LIMIT // WORKER_BYTES)))
    return "distributed:LocalCluster", {"n_workers": workers or fitting, "threads_per_worker": 1}


def _gpu_cluster(workers: int | None, device: str) -> tuple[str, dict[str, Any]]:
    """One worker for each GPU."""
    import torch
    from dask.system import CPU_COUNT

    gpus = torch.cuda.device_count()
    if workers and workers > gpus:
        raise InputError(
            f"--workers is {workers}, and there is a GPU for only {gpus}. Ask for fewer, "
            "or use --device cpu."
        )
    threads = min(MAX_THREADS_PER_GPU, max(2, CPU_COUNT // (workers or gpus)))
    options = {"n_workers": workers, "threads_per_worker": threads, "resources": {"GPU": 1}}
    if find_spec("dask_cuda"):
        return "dask_cuda:LocalCUDACluster", options | {"device_memory_limit": None}
    advice = "Install lensfinder with its `cuda` extra"
    if (workers or gpus) > 1:
        if device == "cuda":
            raise InputError(f"Several GPUs need dask-cuda. {advice}, or use --workers 1.")
        log.warning("Only the first of %d GPUs is used. %s to use them all.", gpus, advice)
    return "distributed:LocalCluster", options | {"n_workers": 1}
