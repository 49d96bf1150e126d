"""The program that holds a local Dask cluster: `local_cluster` starts it, and talks to it by pipes.

Starting workers changes a process's environment, runs its main script again and leaves a fork
server behind. In a process of their own, none of that touches the program that asked for them.
"""

import gc
import multiprocessing
import os
import pickle
import pkgutil
import shutil
import signal
import sys
from contextlib import suppress
from multiprocessing import forkserver

# Searching libraries for garbage as they load takes a third of the time. Only this program and its
# children import this module. Workers turn collection on again in `memory.dask_setup`.
gc.disable()


def start_method(modules: list[str]) -> str:
    """Workers are forked from one process that has imported `modules`, where that is safe."""
    # The path of the server's socket is too long where TMPDIR is.
    with suppress(OSError):
        if sys.platform == "linux":
            multiprocessing.set_forkserver_preload([__name__, *modules])
            # Now, or Dask would give it modules of its own.
            forkserver.ensure_running()
            return "forkserver"
    return "spawn"


def serve(modules: list[str]) -> None:
    """Read what cluster to start, answer with its address, and hold it until the pipe closes."""
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb", buffering=0)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    method = start_method(modules)
    import dask

    kind, options, config, total = pickle.load(sys.stdin.buffer)
    # Dask-CUDA must choose a worker's GPU before the worker imports anything.
    method = "spawn" if kind.startswith("dask_cuda") else method
    dask.config.set(config | {"distributed.worker.multiprocessing-method": method})
    cluster = pkgutil.resolve_name(kind)(**options)
    # Dask-CUDA starts one worker for each GPU, and ties it to that GPU and its cores.
    specs = list(cluster.worker_spec.values())
    for number in range(len(specs), total):
        cluster.worker_spec[f"shared-{number}"] = specs[number % len(specs)]
    cluster.scale(len(cluster.worker_spec))
    gc.enable()
    answers.write(f"{cluster.scheduler_address}\n".encode())
    os.read(sys.stdin.fileno(), 1)


def main() -> None:
    scratch, *preloaded = sys.argv[1:]
    with suppress(EOFError, BrokenPipeError):
        serve(preloaded)
    # A driver that is alive ends this process itself, so this one was killed.
    shutil.rmtree(scratch, ignore_errors=True)
    os.kill(0, signal.SIGTERM)
