from typing import Annotated

import typer

from lensfinder.cli.options import Overwrite

RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="The folder that a search wrote.")]
Fpr = Annotated[
    list[str] | None,
    typer.Option(
        metavar="RATE",
        help="False-positive rate; repeat it or use commas for several. "
        "Default: 1e-2, 1e-3 and 1e-4, as far as the null supports them.",
    ),
]
NullOption = Annotated[
    str | None,
    typer.Option(
        metavar="survey|simulated|FILE",
        help="The non-lenses that rates refer to; FILE is a table or another run. "
        "Default: survey, or simulated for a field too small for any default rate.",
    ),
]
Top = Annotated[int | None, typer.Option(metavar="N", help="List at most the best N candidates.")]
Known = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Known lenses to mark and to leave out of the null."),
]
Clear = Annotated[
    list[str] | None,
    typer.Option(
        metavar="OPTION|all",
        help="Forget options that the run remembers from earlier commands, as in --clear top.",
    ),
]


def command(
    run: RunArgument,
    more_rates: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="RATE")] = None,
    fpr: Fpr = None,
    null: NullOption = None,
    top: Top = None,
    known: Known = None,
    match_arcsec: Annotated[
        float | None,
        typer.Option(help="How near a listed position an object must lie. Default: 2."),
    ] = None,
    clear: Clear = None,
    overwrite: Overwrite = False,
) -> None:
    """Choose the candidates again from stored scores. The run remembers these options."""
    from lensfinder.operations.rank import rank
    from lensfinder.run import Run
    from lensfinder.storage.rankings import CANDIDATES, stored_ranking

    if more_rates and not fpr:
        raise typer.BadParameter(f"unexpected argument {more_rates[0]}; rates follow --fpr")
    rates = [*(fpr or []), *(more_rates or [])]
    rank(
        run,
        fpr=rates or None,
        null=null,
        top=top,
        known=known,
        match_arcsec=match_arcsec,
        clear=clear,
        overwrite=overwrite,
    )
    opened = Run.open(run)
    if ranking := stored_ranking(opened):
        print(*ranking.summary(), sep="\n")
        print(f"{ranking.candidates:,} candidates: {opened.folder}/{CANDIDATES}")
