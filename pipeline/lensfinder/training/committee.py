"""Train a committee's members, in turn here or side by side on Dask."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING

import torch
from torch import nn

from lensfinder.errors import InputError, LensfinderError
from lensfinder.execution.clusters import open_runner
from lensfinder.execution.runners import InlineRunner
from lensfinder.training.curves import REPORT_EVERY_S, describe_curve, read_curve
from lensfinder.training.member import TrainingJob
from lensfinder.training.settings import TrainSettings
from lensfinder_core import STAMP_PX
from lensfinder_core.training.trainer import in_half_precision

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)


def train_members(
    job: TrainingJob, settings: TrainSettings, client: Client | None
) -> list[nn.Module]:
    """The finished members, on the CPU. Workers must see the stamps and `job.work` as we do."""
    members, shared = range(job.shared), [job.shared] * bool(job.dataset.recipe.shared_rounds)
    for member, spec in enumerate(job.design.members):
        if spec.architecture in job.own:
            _try_out(spec.architecture, job.first_network(member), len(job.dataset.bands))
    steps = job.schedule(0).steps
    log.info("Training %d members, each for %s steps.", len(members), f"{steps:,}")
    with (
        open_runner(
            workers=settings.workers, device=settings.device, scheduler=settings.scheduler,
            client=client, tiny=True,
        ) as runner,
        nullcontext() if isinstance(runner, InlineRunner) else _watching(job, steps),
    ):  # fmt: skip
        for numbers in (shared, members):
            for member in runner.map(job.train, numbers, prefer="gpu"):
                if not read_curve(job.work, member):
                    raise InputError(
                        f"The workers do not share {job.work}. Give --out a shared folder."
                    )
    return [in_half_precision(job.trainer(member).network.eval()) for member in members]


@torch.no_grad()
def _try_out(name: str, network: nn.Module, bands: int) -> None:
    shape = (2, bands, STAMP_PX, STAMP_PX)
    try:
        network.eval()(torch.zeros(shape))
    except (ValueError, RuntimeError) as error:
        raise InputError(f"The architecture {name!r} fails on input {shape}: {error}") from error


@contextmanager
def _watching(job: TrainingJob, steps: int) -> Iterator[None]:
    """Log the checkpoints of members that other processes train."""
    finished = threading.Event()

    def watch() -> None:
        seen = [0] * job.shared
        while not finished.wait(REPORT_EVERY_S):
            for member, count in enumerate(seen):
                # If storage is really lost, the workers say so.
                with suppress(OSError, LensfinderError):
                    if len(points := read_curve(job.work, member)) > count:
                        seen[member] = len(points)
                        log.info("Member %d: %s.", member + 1, describe_curve(points, steps))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
