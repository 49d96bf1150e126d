from json import dumps
from typing import Annotated, Any

import typer

from lensfinder.cli.rank import RunArgument


def describe(totals: dict[str, Any]) -> list[str]:
    tiles = ", ".join(f"{count:,} {state}" for state, count in totals["tiles"].items() if count)
    return [
        f"Tiles: {tiles}; {totals['area_deg2']:.4g} deg2 searched.",
        f"Objects: {totals['objects']:,}, of which {totals['scored']:,} are scored.",
        *(f"  {count:,} dropped: {reason}" for reason, count in totals["dropped"].items()),
    ]


def command(
    run: RunArgument,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    verify: Annotated[
        bool,
        typer.Option("--verify", help="Read every stored byte; exit with 1 if any is damaged."),
    ] = False,
) -> None:
    """Say how far a run has come."""
    from lensfinder.operations.status import status
    from lensfinder.run import Run

    tiles = status(run, verify=verify)
    totals = dict(tiles.meta)
    failures = {str(tile["tile"]): str(tile["error"]) for tile in tiles if tile["error"]}
    if json:
        print(dumps(totals | {"failures": failures}, indent=1))
    else:
        print(*describe(totals), *(f"Failed: {cause}" for cause in failures.values()), sep="\n")
        model = Run.open(run).find_bundle()
        print(f"Model: {model.folder if model else 'gone, so no new Einstein radii or injections'}")
        total, unmatched = totals["grades"].values()
        if total:
            rest = "" if unmatched is None else f", of which {unmatched:,} match no scored object"
            print(f"Grades: {total:,}{rest}.")
        if verify:
            print(*totals["damaged"] or ["Every stored file is intact."], sep="\n")
    if totals.get("damaged"):
        raise typer.Exit(1)
