"""What the fits of a run and of files have in common: their options and their workers."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from rich.console import Console
from rich.progress import Progress

from lensfinder.execution.runners import Runner
from lensfinder.fitting.redshifts import Redshifts

# A task takes some seconds, so that reading its block costs little beside it.
OBJECTS_IN_TASK = 12
# With fewer, starting workers takes longer than the work.
OBJECTS_FOR_WORKERS = 24
Columns = dict[int, dict[str, Any]]
"""The columns of some objects, by their index."""


@dataclass(frozen=True)
class Seeing:
    """The user's PSF files, and the width for bands that have no other PSF."""

    urls: tuple[str, ...]
    fwhm_arcsec: float | None


@dataclass(frozen=True)
class Job:
    """`open_runner` takes `tiny`."""

    seeing: Seeing
    redshifts: Redshifts | None
    open_runner: Callable[..., AbstractContextManager[Runner]]
    overwrite: bool

    def run[Item](
        self, task: Callable[[Item], Columns], items: Sequence[Item], count: int
    ) -> Columns:
        """With a bar on standard error, where that is a terminal or a notebook."""
        done: Columns = {}
        if not items:
            return done
        console = Console(stderr=True)
        bar = Progress(console=console, disable=not (sys.stderr.isatty() or console.is_jupyter))
        with self.open_runner(tiny=count < OBJECTS_FOR_WORKERS) as runner, bar:
            line = bar.add_task(f"Fitting {count:,} objects", total=count)
            for part in runner.map(task, items):
                done |= part
                bar.update(line, completed=len(done))
        return done
