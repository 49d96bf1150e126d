"""Train a committee's members, in turn here or side by side on Dask."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING

import torch
from torch import nn

from lensfinder import architectures
from lensfinder.errors import InputError, LensfinderError
from lensfinder.execution.clusters import open_runner
from lensfinder.execution.runners import InlineRunner
from lensfinder.storage.files import Folder
from lensfinder.storage.labelled import LabelledSet
from lensfinder.training.curves import REPORT_EVERY_S, describe, read_curve
from lensfinder.training.member import Job, split
from lensfinder.training.settings import TrainSettings
from lensfinder_core import STAMP_PX
from lensfinder_core.members.recipe import MemberRecipe

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)


def train_members(
    labelled: LabelledSet,
    recipe: MemberRecipe,
    work: Folder,
    settings: TrainSettings,
    client: Client | None,
) -> list[nn.Module]:
    """The finished members, on the CPU. Workers must see the set and `work` at the same URLs."""
    own = architectures.own_among(recipe.architectures)
    job = Job(labelled.folder.url, labelled.bands, recipe, work, settings.device, own)
    for name in own:
        _try_out(name, job.network(recipe.architectures.index(name)), len(labelled.bands))
    kept, trained = split(labelled, recipe)
    steps = recipe.steps(len(trained))
    log.info(
        "Training each member for %s steps on %s stamps; %s more validate.",
        *(f"{count:,}" for count in (steps, len(trained), len(kept))),
    )
    with (
        open_runner(
            workers=settings.workers, device=settings.device, scheduler=settings.scheduler,
            client=client, tiny=True,
        ) as runner,
        nullcontext() if isinstance(runner, InlineRunner) else _watching(job, steps),
    ):  # fmt: skip
        for member in runner.map(job.train, range(recipe.members), prefer="gpu"):
            if not read_curve(work, member):
                raise InputError(f"The workers do not share {work}. Give --out a shared folder.")
            log.info("Member %d of %d is trained.", member + 1, recipe.members)
    return [job.trainer(member, labelled).network.eval() for member in range(recipe.members)]


@torch.no_grad()
def _try_out(name: str, network: nn.Module, bands: int) -> None:
    shape = (2, bands, STAMP_PX, STAMP_PX)
    try:
        network.eval()(torch.zeros(shape))
    except (ValueError, RuntimeError) as error:
        raise InputError(f"The architecture {name!r} fails on input {shape}: {error}") from error


@contextmanager
def _watching(job: Job, steps: int) -> Iterator[None]:
    """Log the checkpoints of members that other processes train."""
    finished = threading.Event()

    def watch() -> None:
        seen = [0] * job.recipe.members
        while not finished.wait(REPORT_EVERY_S):
            for member, count in enumerate(seen):
                # If storage is really lost, the workers say so.
                with suppress(OSError, LensfinderError):
                    if len(points := read_curve(job.work, member)) > count:
                        seen[member] = len(points)
                        log.info("Member %d: %s.", member + 1, describe(points, steps))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
