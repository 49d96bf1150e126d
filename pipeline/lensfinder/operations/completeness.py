"""The `completeness` command: how many simulated lenses a run's search would have found."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from lensfinder.operations.declaration import command
from lensfinder.options import (
    DaskClient,
    DeviceOption,
    Location,
    Option,
    Overwrite,
    PsfFwhm,
    RunArgument,
    Scheduler,
    Seed,
    Workers,
)

if TYPE_CHECKING:
    from astropy.table import Table


# With fewer, starting workers takes longer than the work.
PATCHES_FOR_WORKERS = 24


@command
def completeness(
    run: RunArgument,
    *,
    count: Annotated[int, Option("How many lenses to inject.", ge=1, le=1_000_000)] = 1000,
    as_drawn: Annotated[bool, Option("Do not brighten arcs that are too faint to see.")] = False,
    lenses: Annotated[
        Location | None,
        Option(
            "Inject the lenses that this table describes, as drawn.", "TABLE", in_memory="table"
        ),
    ] = None,
    psf_fwhm: PsfFwhm = None,
    seed: Seed = 0,
    workers: Workers = None,
    device: DeviceOption = "auto",
    scheduler: Scheduler = None,
    client: DaskClient = None,
    overwrite: Overwrite = False,
) -> Table:
    """Inject simulated lenses into the run's tiles, and count those that the search finds.

    Returns the fraction found at each threshold, writes `RUN/completeness/` and refreshes the
    report. The tiles change only in memory. `client` is a Dask client to use instead of a new
    cluster.
    """
    from lensfinder.bundles.scorer import Scorer
    from lensfinder.execution.clusters import open_runner
    from lensfinder.reports.completeness import write_completeness
    from lensfinder.reports.writing import write_report
    from lensfinder.simulation.completeness import inject_all
    from lensfinder.simulation.injecting import Injection
    from lensfinder.simulation.lens_table import read_lens_table
    from lensfinder.simulation.sites import plan_patches
    from lensfinder.storage.injections import write_injections
    from lensfinder.storage.lock import locked
    from lensfinder.storage.model_copies import copy_model
    from lensfinder.storage.rankings import read_selection
    from lensfinder.storage.run_folder import RunFolder
    from lensfinder.storage.run_outputs import REPORT_FILES, run_outputs
    from lensfinder_core.sim.populations import Population

    run = RunFolder.open(run)
    with locked(run.folder):
        read_selection(run)
        outputs = run_outputs(run.folder, overwrite)
        outputs.check(REPORT_FILES, [lenses])
        copy = copy_model(run.bundle(), run.folder)
        model = Scorer.of(copy.folder.url, device=device, screen=run.record.screened)
        test = Injection(
            model, run.record.listed is not None, seed, psf_fwhm, brighten=not as_drawn
        )
        if lenses is not None:
            own = read_lens_table(lenses, run.record.model.manifest.pixel_scale_arcsec, seed)
            test = replace(
                test, population=Population(quasar_fraction=0), brighten=False, table=own
            )
        patches = list(plan_patches(run, count, seed))
        tiny = len(patches) < PATCHES_FOR_WORKERS
        with open_runner(
            workers=workers, device=device, scheduler=scheduler, client=client, tiny=tiny,
            share_gpus=True,
        ) as runner:  # fmt: skip
            injected = inject_all(runner, patches, test)
        write_injections(run, injected)
        table = write_completeness(run, outputs)
        write_report(run, overwrite=overwrite)
        return table
