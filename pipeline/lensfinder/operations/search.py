"""The `search` verb: survey images in, ranked lens candidates out."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, Unpack

from lensfinder.execution.local_cluster import may_have_gpus, prestarted_workers
from lensfinder.searching import BLOCK_PX

if TYPE_CHECKING:
    from distributed import Client

    from lensfinder.execution.clusters import Device
    from lensfinder.io.files import Location
    from lensfinder.io.globbing import Locations
    from lensfinder.run import Run
    from lensfinder.searching.settings import Until
    from lensfinder.storage.run_folder import RunFolder
    from lensfinder.storage.units import Keep
    from lensfinder.surveys.options import Reading

FAILURES_SHOWN = 10

log = logging.getLogger(__name__)


def search(
    inputs: Locations,
    out: Location,
    *,
    model: Location | None = None,
    catalog: Locations | None = None,
    survey: Location | None = None,
    fpr: float | str | Sequence[float | str] | None = None,
    null: Location | None = None,
    top: int | None = None,
    known: Location | None = None,
    clear: str | Sequence[str] | None = None,
    until: Until = "candidates",
    keep: Keep = "all",
    screen: bool = True,
    block_px: int = BLOCK_PX,
    workers: int | None = None,
    device: Device = "auto",
    scheduler: str | None = None,
    client: Client | None = None,
    overwrite: bool = False,
    **reading: Unpack[Reading],
) -> Run:
    """Search `inputs` (files, folders, globs, URLs or a survey.toml) and write the run `out`.

    Call it again to resume. A tile that fails does not stop the others: it is logged, and
    `Run.failures()` names it. `client` is a Dask client to use instead of starting a cluster.
    The other options are those of `lensfinder search --help`.
    """
    rates = {"fpr": fpr, "null": null, "top": top, "known": known, "clear": clear}
    options = {
        "inputs": inputs, "out": out, "model": model, "catalog": catalog, "survey": survey,
        "reading": reading, "until": until, "keep": keep, "screen": screen, "block_px": block_px,
        "workers": workers, "device": device, "scheduler": scheduler, "overwrite": overwrite,
    }  # fmt: skip
    on_cores = client is None and scheduler is None and not may_have_gpus(device)
    # With a second core, the workers do their imports while this process does its own.
    early = on_cores and "lensfinder.searching.driver" not in sys.modules and os.cpu_count() != 1
    with prestarted_workers(scoring=until != "stamps") if early else nullcontext():
        return _search(options, rates, client)


def _search(options: dict[str, Any], rates: dict[str, Any], client: Client | None) -> Run:
    from lensfinder.run import Run
    from lensfinder.searching.driver import open_search
    from lensfinder.searching.progress import progress_bar
    from lensfinder.searching.settings import SearchSettings
    from lensfinder.storage.remembered import RankSettings

    ranking, settings = RankSettings.checked(**rates), SearchSettings.checked(**options)
    with open_search(settings, ranking, client=client) as stages:
        with progress_bar() as watch:
            stages.score(watch)
        stages.merge()
        _log_failures(stages.run)
        if settings.until == "candidates":
            stages.rank()
            stages.report()
        return Run.open(stages.run)


def _log_failures(run: RunFolder) -> None:
    causes = list(run.failures().values())
    for cause in causes[:FAILURES_SHOWN]:
        log.warning("A tile failed. %s", cause)
    if len(causes) > FAILURES_SHOWN:
        log.warning("%d tiles failed in all; `lensfinder status` lists them.", len(causes))
