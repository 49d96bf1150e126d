from typing import Annotated

import typer

from lensfinder.cli.options import Overwrite
from lensfinder.cli.search import DeviceOption, SchedulerOption, WorkersOption
from lensfinder.cli.simulate import Seed

PsfFwhm = Annotated[
    float | None,
    typer.Option(help="In arcsec, for every band. Default: measured from stars, band by band."),
]


def command(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A finished search.")],
    count: Annotated[int, typer.Option(help="How many lenses to inject.")] = 1000,
    psf_fwhm: PsfFwhm = None,
    seed: Seed = 0,
    workers: WorkersOption = None,
    device: DeviceOption = "auto",
    scheduler: SchedulerOption = None,
    overwrite: Overwrite = False,
) -> None:
    """Inject simulated lenses into the run's tiles, and count those that the search finds."""
    from lensfinder.io.files import Folder
    from lensfinder.operations.completeness import completeness
    from lensfinder.storage.run_outputs import COMPLETENESS_PLOT, COMPLETENESS_TABLE

    table = completeness(
        run, count=count, psf_fwhm=psf_fwhm, seed=seed, workers=workers, device=device,
        scheduler=scheduler, overwrite=overwrite,
    )  # fmt: skip
    for row in table[table["quantity"] == "all"]:
        print(
            f"Rate {row['rate']:.2g}: {row['recovered']:,} of {row['injected']:,} lenses found, "
            f"{row['completeness']:.1%} "
            f"(95% interval {row['completeness_low']:.1%} to {row['completeness_high']:.1%})"
        )
    folder = Folder(run)
    print(f"Table: {folder}/{COMPLETENESS_TABLE}\nPlot: {folder}/{COMPLETENESS_PLOT}")
    print(f"Report: {folder}/report.html")
