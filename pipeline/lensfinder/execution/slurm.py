"""Keep a number of Slurm jobs at work for a dask-jobqueue cluster.

Dask's `adapt` replaces a job only if it held a single worker, and none that ended before it joined.
"""

import getpass
import logging
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask
from dask.utils import parse_timedelta

POLL_S = 0.5
SQUEUE_INTERVAL_S = 60.0
# Jobs that keep ending before any worker joins are set up wrongly, and would flood the queue.
MOST_FAILED_ROUNDS = 3
_PATIENCE = "distributed.deploy.lost-worker-timeout"

log = logging.getLogger(__name__)


@contextmanager
def keeping_jobs(cluster: Any, count: int) -> Iterator[None]:
    """Submit `count` jobs, and for as long as the block runs, another for each that ends."""
    keeper = _Keeper(cluster, count, parse_timedelta(dask.config.get(_PATIENCE)))
    done = threading.Event()

    def watch() -> None:
        while keeper.replace_ended_jobs() and not done.wait(POLL_S):
            pass

    thread = threading.Thread(target=watch, daemon=True)
    # Else Dask would cancel a replacement that has the name of a lost worker.
    with dask.config.set({_PATIENCE: "365 days"}):
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


class _Keeper:
    """`patience_s` lets a job start its workers again after they have crashed."""

    def __init__(self, cluster: Any, count: int, patience_s: float) -> None:
        self._cluster, self._count, self._patience_s = cluster, count, patience_s
        self._last_seen: dict[str, float] = {}
        self._failures = 0
        self._squeue_due = time.monotonic() + SQUEUE_INTERVAL_S

    def replace_ended_jobs(self) -> bool:
        """False once it has given up, and closed the cluster."""
        # Ids alone: dask-jobqueue cannot close a cluster while anything refers to one of its jobs.
        jobs = {name: job.job_id for name, job in list(self._cluster.workers.items())}
        now = time.monotonic()
        workers = list(self._cluster.scheduler_info["workers"].values())
        # A job's workers have its name, with a number behind it if there are several.
        working = {name for w in workers for name in (w["name"], w["name"].rpartition("-")[0])}
        queued = self._queued_ids(now)
        for name, job_id in jobs.items():
            silent = now - self._last_seen.get(name, now) > self._patience_s
            if name in working:
                self._last_seen[name] = now
            elif silent or (queued is not None and job_id not in queued):
                self._failures += self._last_seen.pop(name, None) is None
                self._cluster.sync(self._cluster.scale_down, [name])
        if workers:
            self._failures = 0
        if self._failures >= MOST_FAILED_ROUNDS * self._count:
            log.error("%d Slurm jobs ended before a worker joined. See their logs.", self._failures)
            self._cluster.close()
            return False
        self._cluster.scale(jobs=self._count)
        return True

    def _queued_ids(self, now: float) -> list[str] | None:
        """The user's jobs that wait or run; None if it is too soon to ask, or Slurm is silent."""
        if now < self._squeue_due:
            return None
        self._squeue_due = now + SQUEUE_INTERVAL_S
        command = ["squeue", "--noheader", "--format=%i", f"--user={getpass.getuser()}"]
        try:
            return subprocess.check_output(command, text=True, timeout=30).split()
        except OSError, subprocess.SubprocessError:
            return None
