"""Divide this machine's cores among its GPUs.

One process cannot read, detect and write fast enough for a GPU, and pixels must not travel between
processes. So several workers share each GPU, and each takes whole blocks from file to score.
"""

import logging
import math
import subprocess
from importlib.util import find_spec
from typing import Any, NamedTuple

from lensfinder.errors import InputError

LOCAL, DASK_CUDA = "distributed:LocalCluster", "dask_cuda:LocalCUDACluster"
# Each worker sets up its own CUDA context, and they wait for one another to do so.
MOST_WORKERS_PER_GPU = 8
# For that context, a block of six bands, and its batches.
WORKER_GPU_BYTES = 3.5e9
MOST_THREADS = 8

log = logging.getLogger(__name__)


class Plan(NamedTuple):
    """A cluster's class and its options. Its workers are repeated until there are `total`."""

    kind: str
    options: dict[str, Any]
    total: int = 0


def gpu_cluster(workers: int | None, device: str, *, cores: int, shared: bool) -> Plan:
    """One worker for each GPU, or if they are `shared`, enough to use all the cores."""
    import torch

    present = torch.cuda.device_count()
    if workers and workers > present and not shared:
        raise InputError(
            f"--workers is {workers}, and there is a GPU for only {present}. Ask for fewer, "
            "or use --device cpu."
        )
    gpus = min(workers or present, present)
    if gpus > 1 and not find_spec("dask_cuda"):
        advice = "Install lensfinder with its `cuda` extra"
        if device == "cuda":
            raise InputError(f"Several GPUs need dask-cuda. {advice}, or use --workers 1.")
        log.warning("Only the first of %d GPUs is used. %s to use them all.", gpus, advice)
        gpus = 1
    total = workers or gpus * max(1, min(cores // gpus, _room(gpus))) if shared else gpus
    threads = min(MOST_THREADS, math.ceil(cores / total))
    options = {"threads_per_worker": threads, "resources": {"GPU": 1}}
    if gpus == 1:
        return Plan(LOCAL, options | {"n_workers": total})
    return Plan(DASK_CUDA, options | {"n_workers": gpus, "device_memory_limit": None}, total)


def _room(gpus: int) -> int:
    """How many workers each GPU can take."""
    import torch

    smallest = min(torch.cuda.get_device_properties(n).total_memory for n in range(gpus))
    return 1 if _is_exclusive() else min(MOST_WORKERS_PER_GPU, int(smallest // WORKER_GPU_BYTES))


def _is_exclusive() -> bool:
    """Whether any GPU is set to serve one process only, as on some clusters."""
    query = ["nvidia-smi", "--query-gpu=compute_mode", "--format=csv,noheader"]
    try:
        return b"exclusive" in subprocess.check_output(query, timeout=20).lower()
    except OSError, subprocess.SubprocessError:
        return False
