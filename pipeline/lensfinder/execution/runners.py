"""Runners take tasks to wherever the work is done. Nothing else differs between ways to search."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Literal, Protocol

from lensfinder.errors import LensfinderError

Kind = Literal["cpu", "gpu", "any"]

# Set by a runner whose tasks can outlive the driver that asked for them.
is_cancelled: ContextVar[Callable[[], bool]] = ContextVar("is_cancelled", default=lambda: False)


class Runner(Protocol):
    def map[Item, Result](
        self,
        task: Callable[[Item], Result],
        items: Iterable[Item],
        *,
        prefer: Kind = "cpu",
        on_crash: Callable[[Item], Result] | None = None,
    ) -> Iterator[Result]:
        """Results in any order. `items` is consumed only as fast as the work is done.

        `on_crash` stands in for a task that kills its worker even when run alone.
        """


class InlineRunner:
    """Runs each task in this process."""

    def map[Item, Result](
        self,
        task: Callable[[Item], Result],
        items: Iterable[Item],
        *,
        prefer: Kind = "cpu",
        on_crash: Callable[[Item], Result] | None = None,
    ) -> Iterator[Result]:
        return (task(item) for item in items)


def map_batches[Item, Result](
    runner: Runner,
    task: Callable[[Sequence[Item]], list[Result]],
    batches: Iterable[Sequence[Item]],
    *,
    on_crash: Callable[[Item], Result],
    prefer: Kind = "cpu",
) -> Iterator[Result]:
    """A result for each item. A batch that kills its worker is split, to find the culprit."""
    suspects: list[Item] = []

    def split(batch: Sequence[Item]) -> list[Result]:
        if len(batch) == 1:
            return [on_crash(batch[0])]
        suspects.extend(batch)
        return []

    for attempt in (batches, ([item] for item in suspects)):
        for results in runner.map(task, attempt, prefer=prefer, on_crash=split):
            yield from results


def stop_if_cancelled() -> None:
    """End a task whose driver has gone, before it gets in the way of the driver that resumes."""
    if is_cancelled.get()():
        raise LensfinderError("The search that sent this task was stopped.")


def while_wanted[Item](items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        stop_if_cancelled()
        yield item
