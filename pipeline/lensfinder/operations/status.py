"""The `status` command: how far a run has come, and whether its files are intact."""

from typing import TYPE_CHECKING, Annotated

from lensfinder.operations.declaration import command
from lensfinder.options import Option, RunArgument

if TYPE_CHECKING:
    from astropy.table import Table


@command
def status(
    run: RunArgument,
    *,
    verify: Annotated[
        bool, Option("Read every stored byte; exit with 1 if any is damaged.")
    ] = False,
) -> Table:
    """Say how far a run has come.

    Returns a row for each tile, with the run's totals in `meta`. `verify` lists what is damaged in
    `meta["damaged"]`, and marks it so that the next search redoes it.
    """
    from astropy.table import Table

    from lensfinder.storage.auditing import find_damage, grade_counts
    from lensfinder.storage.run_folder import RunFolder

    run = RunFolder.open(run)
    rows = [(tile.record.name, tile.state, tile.error or "") for tile in run.tiles()]
    totals = run.status() | {"grades": grade_counts(run)}
    if verify:
        totals["damaged"] = find_damage(run)
    return Table(rows=rows, names=["tile", "state", "error"], meta=totals)
