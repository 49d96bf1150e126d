"""Time commands as processes, from their start to their end."""

import contextlib
import ctypes
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass

import psutil

LENSFINDER = [sys.executable, "-m", "lensfinder"]
# A checkout keeps its compiled modules, as an installed package has them.
SETTINGS = {"DO_NOT_TRACK": "1", "AWS_EC2_METADATA_DISABLED": "true", "PYTHONDONTWRITEBYTECODE": ""}
_PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_gb: float
    """The resident sizes of all its processes, added up: shared pages count in each."""

    @classmethod
    def median(cls, costs):
        return cls(
            statistics.median(cost.seconds for cost in costs),
            statistics.median(cost.cpu_seconds for cost in costs),
            max(cost.peak_gb for cost in costs),
        )

    def __str__(self):
        return f"{self.seconds:7.2f} s {self.cpu_seconds:7.1f} s of CPU {self.peak_gb:6.2f} GB"


class CommandFailed(Exception):
    pass


def timed(*commands, **environment):
    """Run the commands side by side, and return what they cost together."""
    if sys.platform == "linux":
        # Workers outlive their parents by a moment. Their CPU time counts only if they become ours.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    ours = set(psutil.Process().children())
    done, sizes, before = threading.Event(), [0], os.times()
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        options = {"stdout": log, "stderr": log, "env": os.environ | SETTINGS | environment}
        started = [subprocess.Popen(list(map(str, words)), **options) for words in commands]
        watcher = threading.Thread(target=_watch, args=([p.pid for p in started], sizes, done))
        watcher.start()
        try:
            codes = [process.wait() for process in started]
            seconds = time.perf_counter() - start
            while orphans := set(psutil.Process().children()) - ours:
                if psutil.wait_procs(orphans, timeout=10)[1]:
                    break
            after = os.times()
        finally:
            done.set()
            watcher.join()
        if any(codes):
            log.seek(0)
            raise CommandFailed(f"{' '.join(map(str, commands[0]))[:300]}:\n{log.read()[-2000:]}")
    cpu_seconds = sum(after[2:4]) - sum(before[2:4])
    return Cost(seconds, cpu_seconds, max(sizes) / 1e9)


def _watch(pids, sizes, done):
    pause_s = 0.03
    while not done.wait(pause_s):
        with contextlib.suppress(psutil.NoSuchProcess):
            roots = [psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]
            family = [*roots, *(child for root in roots for child in root.children(True))]
            sizes.append(sum(process.memory_info().rss for process in family))
        # Looking takes CPU time from what is timed.
        pause_s = min(1.5 * pause_s, 0.3)


def command_line(name, *arguments, **options):
    """The words that run a command of lensfinder. An option that is True takes no value."""
    words = [*LENSFINDER, name, *arguments]
    for key, value in options.items():
        words += ["--" + key.rstrip("_").replace("_", "-"), value][: 1 if value is True else 2]
    return words


def module(name, *arguments):
    return [sys.executable, "-m", name, *arguments]


@contextlib.contextmanager
def scratch_folder(path):
    """`path`, in which inputs are kept for the next time, or else a temporary folder."""
    if path is None:
        with tempfile.TemporaryDirectory() as folder:
            yield folder
    else:
        os.makedirs(path, exist_ok=True)
        yield os.path.abspath(path)
