"""A task as a Dask worker runs it."""

import uuid
from collections.abc import Callable
from typing import Any

from distributed import WorkerPlugin

from lensfinder.errors import LensfinderError
from lensfinder.execution.runners import Item, Result, is_cancelled
from lensfinder.faults import storage_faults

_cancelled_keys: set[object] = set()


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
    """Keeps Dask from searching a task's arguments for graph keys, and from logging them."""

    def __init__(self, task: Callable[[Item], Result], item: Item) -> None:
        self.task, self.item = task, item
        name = getattr(getattr(task, "func", task), "__name__", "task")
        self.key = f"{name}-{uuid.uuid4().hex}"

    def __call__(self) -> object:
        is_cancelled.set(lambda: self.key in _cancelled_keys)
        try:
            with storage_faults():
                return self.task(self.item)
        except LensfinderError as error:
            # Without its chain, whose links may hold credentials or refuse to be pickled.
            failure = type(error)(str(error))
        raise failure
