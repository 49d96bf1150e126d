"""The `status` verb: how far a run has come, and whether its files are intact."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from lensfinder.errors import DamagedRunError, InputError
from lensfinder.io.files import Location
from lensfinder.storage.grades import GradeLog
from lensfinder.storage.model_copies import MODELS, model_is_gone
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.units import DAMAGE
from lensfinder.storage.verdicts import Verdicts

if TYPE_CHECKING:
    from astropy.table import Table


def status(run: Location, *, verify: bool = False) -> Table:
    """A row for each tile, with the run's totals in `meta`.

    `verify` reads every stored byte, lists what is damaged in `meta["damaged"]`, and marks it so
    that the next search redoes it.
    """
    from astropy.table import Table

    run = RunFolder.open(run)
    rows = [(tile.record.name, tile.state, tile.error or "") for tile in run.tiles()]
    totals = run.status() | {"grades": _grades(run)}
    if verify:
        lost = bool((run.folder / MODELS).names()) and not run.find_bundle()
        totals["damaged"] = _damage(run) + [model_is_gone(run.folder, run.record.model)] * lost
    return Table(rows=rows, names=["tile", "state", "error"], meta=totals)


def _grades(run: RunFolder) -> dict[str, int | None]:
    """While a search is unfinished or damaged, nobody can tell which grades match no object."""
    try:
        verdicts = Verdicts.read(run)
    except (InputError, DamagedRunError):
        latest = {(act.id, act.place, act.grader) for act in GradeLog(run).standing()}
        return {"total": len(latest), "unmatched": None}
    matched = sum(map(len, verdicts.by_object.values()))
    return {"total": matched + len(verdicts.unmatched), "unmatched": len(verdicts.unmatched)}


def _damage(run: RunFolder) -> list[str]:
    found = []
    units = [unit for tile in run.tiles() for unit in tile.units if not unit.error]
    for name, receipt in [
        *((unit.name, unit.receipt) for unit in units),
        *((name, None) for name in run.record.unmatched),
    ]:
        unit = run.unit(name)
        try:
            if receipt or run.record.merged:
                unit.verify(receipt or unit.required_receipt())
        except DamagedRunError as error:
            found.append(str(error))
            # A run on read-only storage can be checked all the same.
            with suppress(OSError, InputError):
                unit.folder.write(DAMAGE, str(error))
    return found
