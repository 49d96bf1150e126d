"""Run tasks on a Dask cluster, with a bounded number in flight."""

from __future__ import annotations

import itertools
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client, Future, KilledWorker, get_worker

from lensfinder.errors import LensfinderError, TransientError
from lensfinder.execution.memory import reuse_freed_memory
from lensfinder.execution.runners import Item, Kind, Result, is_abandoned
from lensfinder.faults import storage_faults

# A task holds its resource throughout. Asking for a sliver lets a GPU worker's threads overlap.
GPU_SHARE = 1 / 64
# Workers come and go, so they are counted again this often.
CENSUS_S = 1.0
TASKS_PER_THREAD = 2

log = logging.getLogger(__name__)


class DaskRunner:
    """`reconnect` replaces a client that lost its scheduler, so that a stage can be tried again.

    A cluster without workers is waited for, as long as it `expects_workers`.
    """

    def __init__(
        self,
        client: Client,
        *,
        use_gpus: bool = True,
        reconnect: Callable[[], Client] | None = None,
        expects_workers: Callable[[], bool] = lambda: True,
    ) -> None:
        self._expects_workers = expects_workers
        self.client, self._use_gpus, self._reconnect = client, use_gpus, reconnect
        self._threads: dict[Kind, dict[str, int]] = {}
        self._census_due = 0.0
        # One map's items may come from another's results, and then both have tasks in flight.
        self._flying: set[Future[Any]] = set()

    def map(
        self,
        task: Callable[[Item], Result],
        items: Iterable[Item],
        *,
        prefer: Kind = "cpu",
        on_crash: Callable[[Item], Result] | None = None,
    ) -> Iterator[Result]:
        self._connect_again_if_lost()
        suspects: list[Item] = []
        yield from self._map(task, iter(items), prefer, suspects)
        # A crash takes the worker's other tasks with it, so each gets a second chance alone.
        for item in suspects:
            while any(not future.done() for future in self._flying):
                time.sleep(CENSUS_S / 10)
            crashed: list[Item] = []
            yield from self._map(task, iter([item]), prefer, crashed)
            if crashed and on_crash is None:
                raise LensfinderError("A task keeps killing its worker. Check the workers' memory.")
            if crashed and on_crash:
                yield on_crash(item)

    def is_mixed(self) -> bool:
        self._connect_again_if_lost()
        return all(self._workers().values())

    def close(self) -> None:
        """Give up the tasks of maps that an error left unfinished."""
        while self._flying:
            self._flying.pop().release()

    def _connect_again_if_lost(self) -> None:
        if self.client.status != "running" and self._reconnect:
            self.client = self._reconnect()

    def _workers(self) -> dict[Kind, dict[str, int]]:
        """The threads of each worker."""
        if time.monotonic() >= self._census_due:
            with self._scheduler_faults():
                # `scheduler_info` reads a copy, which a timer replaces with one without workers.
                scheduler: Any = self.client.scheduler
                everyone = self.client.sync(scheduler.identity, n_workers=-1)["workers"]
            if not everyone and not self._expects_workers():
                raise LensfinderError(
                    "Every worker has died, and none could be started again. Finished work is "
                    "kept: check the machine's memory, and run the same command again."
                )
            if not everyone and (not self._threads or any(self._threads.values())):
                log.info("Waiting for workers to join.")
            self._threads = {"cpu": {}, "gpu": {}}
            for address, worker in everyone.items():
                has_gpu = self._use_gpus and "GPU" in worker["resources"]
                self._threads["gpu" if has_gpu else "cpu"][address] = worker["nthreads"]
            self._census_due = time.monotonic() + CENSUS_S
        return self._threads

    def _placement(self, prefer: Kind) -> tuple[int, dict[str, Any]]:
        """How many tasks keep the preferred workers busy, and the options that send them there."""
        workers = self._workers()
        threads = sum((workers[prefer] or workers["cpu"] or workers["gpu"]).values())
        options: dict[str, Any] = {}
        if prefer == "gpu" and workers["gpu"]:
            options = {"resources": {"GPU": GPU_SHARE}}
        elif workers["gpu"] and workers["cpu"]:
            options = {"workers": list(workers["cpu"]), "allow_other_workers": True}
        # An adaptive cluster with no worker yet starts one only when it sees a task.
        return TASKS_PER_THREAD * (threads + 1), options

    def _map(
        self,
        task: Callable[[Item], Result],
        items: Iterator[Item],
        prefer: Kind,
        crashed: list[Item],
    ) -> Iterator[Result]:
        flying: dict[Future[Any], Item] = {}
        landed: SimpleQueue[Future[Any]] = SimpleQueue()
        try:
            while True:
                window, options = self._placement(prefer)
                for item in itertools.islice(items, max(0, window - len(flying))):
                    flying[self._submit(_Call(task, item), options, landed.put)] = item
                if not flying:
                    return
                with suppress(Empty):
                    future = landed.get(timeout=CENSUS_S)
                    self._flying.discard(future)
                    item = flying.pop(future)
                    try:
                        result = self._result(future)
                    except KilledWorker:
                        log.warning("A task was lost with its worker.")
                        crashed.append(item)
                    else:
                        yield result
        finally:
            self._flying.difference_update(flying)
            for future in flying:
                future.release()

    def _submit(
        self, call: _Call, options: dict[str, Any], on_done: Callable[[Future[Any]], None]
    ) -> Future[Any]:
        with self._scheduler_faults():
            future: Future[Any] = self.client.submit(call, pure=False, **options)
            future.add_done_callback(on_done)
        self._flying.add(future)
        return future

    def _result(self, future: Future[Any]) -> Any:
        with self._scheduler_faults():
            return future.result()

    @contextmanager
    def _scheduler_faults(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # Tasks turn their own errors of the operating system into ours, so these are Dask's.
            if self.client.status == "running" and not isinstance(error, CancelledError | OSError):
                raise
            raise TransientError(
                "The connection to the Dask scheduler was lost. "
                "Finished work is kept: run the same command again."
            ) from error


class _Call:
    """Keeps Dask from searching a task's arguments for graph keys, and from logging them."""

    def __init__(self, task: Callable[[Item], Result], item: Item) -> None:
        self.task, self.item = task, item
        self.__name__ = getattr(getattr(task, "func", task), "__name__", "task")

    def __call__(self) -> object:
        reuse_freed_memory()
        worker = get_worker()
        state = worker.state.tasks[worker.get_current_task()]
        is_abandoned.set(lambda: state.state == "cancelled")
        try:
            with storage_faults():
                return self.task(self.item)
        except LensfinderError as error:
            # Without its chain, whose links may hold credentials or refuse to be pickled.
            failure = type(error)(str(error))
        raise failure
