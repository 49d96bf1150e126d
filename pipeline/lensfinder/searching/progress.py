"""How far a search has come, for a progress bar or a workflow's artifact."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

from lensfinder.storage.run_folder import RunFolder


@dataclass
class Progress:
    """Counted in bytes of input, which are known before any header is read."""

    total_bytes: float
    done_bytes: float = 0.0
    resumed_bytes: float = 0.0
    objects: int = 0
    started: float = field(default_factory=time.monotonic)

    def advance(self, size_bytes: float, objects: int) -> None:
        self.done_bytes += size_bytes
        self.resumed_bytes += 0 if objects else size_bytes
        self.objects += objects

    @property
    def fraction(self) -> float:
        return min(1.0, self.done_bytes / max(self.total_bytes, 1))

    @property
    def objects_per_s(self) -> float:
        return self.objects / max(time.monotonic() - self.started, 1e-9)

    @property
    def seconds_left(self) -> float | None:
        """Work that was found finished took no time, so it is left out of the rate."""
        if not self.objects:
            return None
        per_byte = (time.monotonic() - self.started) / max(self.done_bytes - self.resumed_bytes, 1)
        return max(0.0, self.total_bytes - self.done_bytes) * per_byte

    def __str__(self) -> str:
        left = self.seconds_left
        clock = "-:--:--" if left is None else timedelta(seconds=int(left))
        return f"{self.objects:,} objects, {self.objects_per_s:,.0f}/s, {clock} left"


Watcher = Callable[[Progress], None]


class Observer:
    """Follows a search through its stages. A workflow manager's makes a task of each."""

    def stage[Result](self, name: str, work: Callable[[], Result]) -> Result:
        return work()

    def finished(self, name: str, run: RunFolder) -> None:
        """The stage `name` has stored its results."""

    @contextmanager
    def progress(self) -> Iterator[Watcher]:
        """A bar on standard error, where that is a terminal or a notebook."""
        from rich import progress as rich
        from rich.console import Console

        console = Console(stderr=True)
        columns: list[str | rich.ProgressColumn] = [
            rich.SpinnerColumn(),
            rich.BarColumn(),
            rich.TaskProgressColumn(),
            "{task.description}",
        ]
        shown = sys.stderr.isatty() or console.is_jupyter
        with rich.Progress(*columns, console=console, disable=not shown) as bar:
            task = bar.add_task("starting", total=1.0)
            yield lambda now: bar.update(task, completed=now.fraction, description=str(now))
