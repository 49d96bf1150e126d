"""Run tasks on a Dask cluster, with a bounded number in flight."""

import itertools
import logging
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client, Future, KilledWorker, WorkerPlugin
from distributed.protocol import pickle
from distributed.scheduler import NoWorkerError

from lensfinder.errors import LensfinderError, TransientError
from lensfinder.execution.runners import Kind, is_cancelled
from lensfinder.faults import storage_faults

# A task holds its resource throughout. Asking for a sliver lets a GPU worker's threads overlap.
GPU_FRACTION = 1 / 64
# Workers come and go, so they are counted again this often.
RECOUNT_S = 1.0
TASKS_PER_THREAD = 2
_cancelled_keys: set[object] = set()

log = logging.getLogger(__name__)


class Cancellations(WorkerPlugin):
    """Dask cannot stop a running task, so this lets the task see that its driver has gone."""

    name = "lensfinder-cancellations"
    idempotent = True

    def transition(self, key: object, start: str, finish: str, **details: Any) -> None:
        if (start, finish) == ("executing", "released"):
            _cancelled_keys.add(key)
        else:
            _cancelled_keys.discard(key)


class Call:
    """A task and its item, which only a worker unpickles.

    So Dask neither searches them for graph keys nor logs them, and its scheduler is spared the
    import of our libraries.
    """

    def __init__[Item, Result](self, task: Callable[[Item], Result], item: Item) -> None:
        self.pickled: bytes = pickle.dumps((task, item))
        name = getattr(getattr(task, "func", task), "__name__", "task")
        self.key = f"{name}-{uuid.uuid4().hex}"

    def __call__(self) -> object:
        is_cancelled.set(lambda: self.key in _cancelled_keys)
        try:
            with storage_faults():
                task, item = pickle.loads(self.pickled)
                return task(item)
        except LensfinderError as error:
            # Without its chain, whose links may hold credentials or refuse to be pickled.
            failure = type(error)(str(error))
        raise failure


class DaskRunner:
    """`reconnect` replaces a client that lost its scheduler, so that a stage can be tried again."""

    def __init__(
        self,
        client: Client,
        *,
        use_gpus: bool = True,
        reconnect: Callable[[], Client] | None = None,
    ) -> None:
        self.client, self._use_gpus, self._reconnect = client, use_gpus, reconnect
        self._threads: dict[Kind, dict[str, int]] = {}
        self._recount_due = 0.0
        # One map's items may come from another's results, and then both have tasks in flight.
        self._in_flight: set[Future[Any]] = set()
        client.register_plugin(Cancellations())

    def map[Item, Result](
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
            while any(not future.done() for future in self._in_flight):
                time.sleep(RECOUNT_S / 10)
            crashed: list[Item] = []
            yield from self._map(task, iter([item]), prefer, crashed)
            if crashed and on_crash is None:
                raise LensfinderError("A task keeps killing its worker. Check the workers' memory.")
            if crashed and on_crash:
                yield on_crash(item)

    def close(self) -> None:
        """Give up the tasks of maps that an error left unfinished."""
        while self._in_flight:
            self._in_flight.pop().release()

    def _connect_again_if_lost(self) -> None:
        if self.client.status != "running" and self._reconnect:
            self.client = self._reconnect()
            self.client.register_plugin(Cancellations())

    def _workers(self) -> dict[Kind, dict[str, int]]:
        """The threads of each worker."""
        if time.monotonic() >= self._recount_due:
            with self._scheduler_faults():
                everyone: dict[str, Any] = {}
                # `scheduler_info` returns a copy, which a timer may just have emptied of workers.
                while len(everyone) < len(self.client.nthreads()):
                    everyone = self.client.scheduler_info(n_workers=-1)["workers"]
            if not everyone and (not self._threads or any(self._threads.values())):
                log.info("Waiting for workers to join.")
            self._threads = {"cpu": {}, "gpu": {}}
            for address, worker in everyone.items():
                has_gpu = self._use_gpus and "GPU" in worker["resources"]
                self._threads["gpu" if has_gpu else "cpu"][address] = worker["nthreads"]
            self._recount_due = time.monotonic() + RECOUNT_S
        return self._threads

    def _placement(self, prefer: Kind) -> tuple[int, dict[str, Any]]:
        """How many tasks keep the preferred workers busy, and the options that send them there."""
        workers = self._workers()
        threads = sum((workers.get(prefer) or workers["cpu"] | workers["gpu"]).values())
        options: dict[str, Any] = {}
        if prefer == "gpu" and workers["gpu"]:
            options = {"resources": {"GPU": GPU_FRACTION}}
        elif prefer == "cpu" and workers["gpu"] and workers["cpu"]:
            options = {"workers": list(workers["cpu"]), "allow_other_workers": True}
        # An adaptive cluster with no worker yet starts one only when it sees a task.
        return TASKS_PER_THREAD * (threads + 1), options

    def _map[Item, Result](
        self,
        task: Callable[[Item], Result],
        items: Iterator[Item],
        prefer: Kind,
        crashed: list[Item],
    ) -> Iterator[Result]:
        pending: dict[Future[Any], Item] = {}
        finished: SimpleQueue[Future[Any]] = SimpleQueue()
        try:
            while True:
                window, options = self._placement(prefer)
                for item in itertools.islice(items, max(0, window - len(pending))):
                    pending[self._submit(Call(task, item), options, finished.put)] = item
                if not pending:
                    return
                with suppress(Empty):
                    future = finished.get(timeout=RECOUNT_S)
                    self._in_flight.discard(future)
                    item = pending.pop(future)
                    try:
                        result = self._result(future)
                    except KilledWorker:
                        log.warning("A task was lost with its worker.")
                        crashed.append(item)
                    else:
                        yield result
        finally:
            self._in_flight.difference_update(pending)
            for future in pending:
                future.release()

    def _submit(
        self, call: Call, options: dict[str, Any], on_done: Callable[[Future[Any]], None]
    ) -> Future[Any]:
        with self._scheduler_faults():
            future: Future[Any] = self.client.submit(call, key=call.key, **options)
            future.add_done_callback(on_done)
        self._in_flight.add(future)
        return future

    def _result(self, future: Future[Any]) -> Any:
        with self._scheduler_faults():
            return future.result()

    @contextmanager
    def _scheduler_faults(self) -> Iterator[None]:
        try:
            yield
        except NoWorkerError as error:
            raise LensfinderError(
                "Every worker has died, and none could be started again. Finished work is kept: "
                "check the machine's memory, and run the same command again."
            ) from error
        except Exception as error:
            # Tasks turn their own errors of the operating system into ours, so these are Dask's.
            if self.client.status == "running" and not isinstance(error, CancelledError | OSError):
                raise
            raise TransientError(
                "The connection to the Dask scheduler was lost. "
                "Finished work is kept: run the same command again."
            ) from error
