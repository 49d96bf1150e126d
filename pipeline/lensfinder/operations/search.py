"""The `search` command: survey images in, ranked lens candidates out."""

import os
import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated, Unpack

from lensfinder.operations.declaration import command
from lensfinder.options import (
    WHERE,
    CatalogOption,
    Clear,
    DaskClient,
    DeviceOption,
    Fpr,
    Inputs,
    Keep,
    Known,
    Location,
    ModelOption,
    NullOption,
    Option,
    Overwrite,
    Reading,
    Scheduler,
    SurveyOption,
    Top,
    Until,
    Workers,
)
from lensfinder.searching import BLOCK_PX

if TYPE_CHECKING:
    from lensfinder.run import Run
    from lensfinder.searching.progress import Observer


@command
def search(
    inputs: Inputs,
    out: Annotated[Location, Option("The run folder, local or a URL.", "RUN")],
    *,
    model: ModelOption = None,
    catalog: CatalogOption = None,
    survey: SurveyOption = None,
    fpr: Fpr = None,
    null: NullOption = None,
    top: Top = None,
    known: Known = None,
    clear: Clear = None,
    until: Annotated[Until, Option("The last thing to make.")] = "candidates",
    keep: Annotated[
        Keep,
        Option("Which stamps to store, at 41 kB for each band. compact is all, rounded to 12 kB."),
    ] = "all",
    screen: Annotated[bool, Option("--no-screen sends every object to the committee.")] = True,
    block_px: Annotated[
        int | None,
        Option(
            "A task reads about this many pixels squared; lower it to save memory. Default: as "
            f"before in this run, else {BLOCK_PX}, or less if that would leave cores idle.",
            panel=WHERE,
            ge=128,
        ),
    ] = None,
    workers: Workers = None,
    device: DeviceOption = "auto",
    scheduler: Scheduler = None,
    client: DaskClient = None,
    observer: Observer | None = None,
    overwrite: Overwrite = False,
    **reading: Unpack[Reading],
) -> Run:
    """Search survey images for lenses. Run it again to resume.

    A tile that fails does not stop the others: it is logged, and `Run.failures()` names it.
    `client` is a Dask client to use instead of starting a cluster. `observer` is how a workflow
    manager follows the stages.
    """
    options = dict(locals())
    from lensfinder.execution.local_cluster import prestarted_workers

    # With a second core, the workers do their imports while this process does its own.
    # They start only once, which would not do for an observer that repeats a stage.
    early = (
        not (client or scheduler or observer)
        and "lensfinder.searching.driver" not in sys.modules
        and os.process_cpu_count() != 1
    )
    with prestarted_workers() if early else nullcontext():
        from lensfinder.run import Run
        from lensfinder.searching.driver import run_search
        from lensfinder.searching.settings import SearchSettings
        from lensfinder.storage.remembered import RankSettings

        ranking, settings = RankSettings.taken_from(options), SearchSettings.taken_from(options)
        return Run.open(run_search(settings, ranking, client, observer))
