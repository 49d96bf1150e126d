"""Workers on this machine: one for each core, or one for each GPU."""

import functools
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import LocalCluster, Status
from distributed.system import MEMORY_LIMIT

from lensfinder.errors import InputError
from lensfinder.execution.clusters import Device
from lensfinder.execution.fork_server import ONE_THREAD, deaf_to_ctrl_c

# The threads of a GPU worker read and cut while one of them holds the GPU.
MAX_THREADS_PER_GPU = 8
WORKER_BYTES = 2e9
LOCAL: dict[str, Any] = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    # A scheduler runs whatever it is sent, and other users of this machine can reach loopback.
    "security": True,
    # The size of a block bounds memory. Dask's limit counts mapped files, and would stall.
    "memory_limit": 0,
    "silence_logs": logging.CRITICAL,
}

log = logging.getLogger(__name__)


@contextmanager
def local_cluster(
    workers: int | None, device: Device, *, on_gpus: bool, start_method: str
) -> Iterator[Any]:
    config = {
        "distributed.worker.multiprocessing-method": start_method,
        "distributed.worker.profile.enabled": False,
        # The runner gives the tasks of a dead worker their second chance.
        "distributed.scheduler.allowed-failures": 0,
        # Else Dask gives a worker up for good if it is restarting 15 s after an earlier death.
        "distributed.deploy.lost-worker-timeout": "365 days",
    }
    start = functools.partial(_gpu_cluster, device=device) if on_gpus else _cpu_cluster
    with _contained(), dask.config.set(config), ExitStack() as stack:
        with deaf_to_ctrl_c():
            cluster = stack.enter_context(start(workers))
        yield cluster


def can_restart_workers(cluster: Any) -> bool:
    return any(nanny.status is Status.running for nanny in list(cluster.workers.values()))


def _cpu_cluster(workers: int | None) -> Any:
    fitting = max(1, min(CPU_COUNT, int(MEMORY_LIMIT // WORKER_BYTES)))
    return LocalCluster(n_workers=workers or fitting, threads_per_worker=1, env=ONE_THREAD, **LOCAL)


def _gpu_cluster(workers: int | None, *, device: Device) -> Any:
    """One worker for each GPU."""
    import torch

    gpus = torch.cuda.device_count()
    if workers and workers > gpus:
        raise InputError(
            f"--workers is {workers}, and there is a GPU for only {gpus}. Ask for fewer, "
            "or use --device cpu."
        )
    threads = min(MAX_THREADS_PER_GPU, max(2, CPU_COUNT // (workers or gpus)))
    options = {"threads_per_worker": threads, "resources": {"GPU": 1}} | LOCAL
    if find_spec("dask_cuda"):
        from dask_cuda import LocalCUDACluster

        return LocalCUDACluster(n_workers=workers, device_memory_limit=None, **options)
    advice = "Install lensfinder with its `cuda` extra"
    if (workers or gpus) > 1:
        if device == "cuda":
            raise InputError(f"Several GPUs need dask-cuda. {advice}, or use --workers 1.")
        log.warning("Only the first of %d GPUs is used. %s to use them all.", gpus, advice)
    return LocalCluster(n_workers=1, **options)


@contextmanager
def _contained() -> Iterator[None]:
    """Keep the start of workers from touching the calling program.

    A spawned process runs the user's script again unless the script's module is named
    `__main__`, and Dask leaves the workers' settings in this process's environment.
    """
    main = sys.modules["__main__"]
    spec, environment = getattr(main, "__spec__", None), dict(os.environ)
    main.__spec__ = ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
        for name in (*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED"):
            os.environ.pop(name, None)
            if name in environment:
                os.environ[name] = environment[name]
