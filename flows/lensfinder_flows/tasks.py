"""Run one stage as a Prefect task."""

import logging
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from prefect import State, Task, get_run_logger
from prefect.cache_policies import NO_CACHE

from lensfinder.errors import LensfinderError, TransientError, redact_text
from lensfinder.faults import storage_faults

RETRY_DELAYS_S = [10.0, 60.0, 300.0]


def run_stage[Result](name: str, work: Callable[[], Result]) -> Result:
    """Call `work`, and again after a transient fault.

    The task has no parameters, so that Prefect neither copies nor hashes what `work` holds. Nor is
    it cached: a run's receipts already say what is finished.
    """

    def stage() -> Result:
        with _logged_to_prefect():
            return redacting_errors(work)

    return Task(
        stage,
        name=name,
        task_run_name=name,
        retries=len(RETRY_DELAYS_S),
        retry_delay_seconds=RETRY_DELAYS_S,
        retry_condition_fn=_is_transient,
        cache_policy=NO_CACHE,
        persist_result=False,
    )()


def _is_transient(task: Any, task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, TransientError)


def redacting_errors[Result](work: Callable[[], Result]) -> Result:
    """Prefect stores the whole chain of an error, and a library's link in it may quote a URL."""
    try:
        with storage_faults():
            return work()
    except LensfinderError as error:
        failure = type(error)(redact_text(str(error)))
    except Exception:  # noqa: BLE001
        failure = LensfinderError(redact_text(traceback.format_exc()))
    raise failure


class _RunLog(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._run_logger = get_run_logger()

    def emit(self, record: logging.LogRecord) -> None:
        self._run_logger.log(record.levelno, redact_text(record.getMessage()))


@contextmanager
def _logged_to_prefect() -> Iterator[None]:
    log, handler = logging.getLogger("lensfinder"), _RunLog()
    level, propagate = log.level, log.propagate
    log.setLevel(logging.INFO)
    log.propagate = False
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
