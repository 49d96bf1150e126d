from typing import Annotated

import typer

from lensfinder.cli.options import Overwrite
from lensfinder.cli.rank import RunArgument


def command(
    run: RunArgument,
    out: Annotated[
        str | None,
        typer.Option(metavar="TABLE", help="A .csv, .ecsv, .fits, .vot, .parquet or .reg file."),
    ] = None,
    fpr: Annotated[
        float | None, typer.Option(metavar="RATE", help="The candidates at this rate instead.")
    ] = None,
    all: Annotated[bool, typer.Option("--all", help="Every scored object instead.")] = False,
    cutouts: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write a FITS and a PNG file for each row.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the candidates as a table, as DS9 regions or as cutouts."""
    from lensfinder.errors import InputError, redact
    from lensfinder.operations.export import export_pieces

    if not (out or cutouts):
        raise InputError("There is nowhere to export to. Give --out TABLE, --cutouts DIR or both.")
    rows: list[int] = []
    meta = export_pieces(run, out, fpr, all, cutouts, overwrite, lambda p: rows.append(len(p)))
    places = " and ".join(redact(place) for place in (out, cutouts) if place)
    print(f"Wrote {sum(rows):,} objects to {places} (null: {meta['NULL']}).")
