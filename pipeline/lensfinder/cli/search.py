from typing import Annotated, Any, Literal

import typer

from lensfinder.cli.options import Overwrite
from lensfinder.cli.rank import Clear, Fpr, Known, NullOption, Top
from lensfinder.cli.reading import CatalogOption, Inputs, SurveyOption, with_reading_options
from lensfinder.cli.status import describe
from lensfinder.searching import BLOCK_PX

WHERE = "Where it runs"
FAILED_TILES = 3

ModelOption = Annotated[
    str | None,
    typer.Option(
        metavar="space|ground|FOLDER",
        help="Default: a resumed run's own, or else chosen from the bands and the resolution.",
    ),
]
WorkersOption = Annotated[
    int | None,
    typer.Option(
        help="Default: one for each core or GPU, and none for a tiny job.",
        rich_help_panel=WHERE,
    ),
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Use this Dask scheduler.", rich_help_panel=WHERE),
]
DeviceOption = Annotated[
    Literal["auto", "cpu", "cuda"],
    typer.Option(help="auto uses GPUs where there are any.", rich_help_panel=WHERE),
]


@with_reading_options
def command(
    inputs: Inputs,
    out: Annotated[str, typer.Option(metavar="RUN", help="The run folder, local or a URL.")],
    model: ModelOption = None,
    catalog: CatalogOption = None,
    survey: SurveyOption = None,
    fpr: Fpr = None,
    null: NullOption = None,
    top: Top = None,
    known: Known = None,
    clear: Clear = None,
    until: Annotated[
        Literal["stamps", "candidates"], typer.Option(help="The last thing to make.")
    ] = "candidates",
    keep: Annotated[
        Literal["all", "candidates"],
        typer.Option(help="Which stamps to store: each takes 41 kB for each band."),
    ] = "all",
    screen: Annotated[
        bool,
        typer.Option(help="--no-screen sends every object to the whole committee."),
    ] = True,
    block_px: Annotated[
        int,
        typer.Option(
            help="A task reads about this many pixels squared; lower it to save memory.",
            rich_help_panel=WHERE,
        ),
    ] = BLOCK_PX,
    workers: WorkersOption = None,
    device: DeviceOption = "auto",
    scheduler: SchedulerOption = None,
    overwrite: Overwrite = False,
    **reading: Any,
) -> None:
    """Search survey images for lenses. Run it again to resume."""
    from lensfinder.operations.search import search

    run = search(
        inputs, out, model=model, catalog=catalog, survey=survey, fpr=fpr, null=null, top=top,
        known=known, clear=clear, until=until, keep=keep, screen=screen, block_px=block_px,
        workers=workers, device=device, scheduler=scheduler, overwrite=overwrite, **reading,
    )  # fmt: skip
    from lensfinder.storage.rankings import CANDIDATES, stored_ranking

    totals = run.status()
    print(*describe(totals), sep="\n")
    if until == "candidates" and (ranking := stored_ranking(run)):
        print(*ranking.summary(), sep="\n")
        print(f"Candidates: {run.folder}/{CANDIDATES}\nReport: {run.folder}/report.html")
    if totals["tiles"]["failed"]:
        raise typer.Exit(FAILED_TILES)
