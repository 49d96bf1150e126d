"""Whether a run's files are intact, and whether its grades still match its objects."""

from contextlib import suppress

from lensfinder.errors import DamagedRunError, InputError
from lensfinder.storage.grades import GradeLog
from lensfinder.storage.model_copies import MODELS, model_is_gone
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.units import DAMAGE
from lensfinder.storage.verdicts import Verdicts


def grade_counts(run: RunFolder) -> dict[str, int | None]:
    """While a search is unfinished or damaged, nobody can tell which grades match no object."""
    try:
        verdicts = Verdicts.read(run)
    except InputError, DamagedRunError:
        latest = {(act.id, act.place, act.grader) for act in GradeLog(run).standing()}
        return {"total": len(latest), "unmatched": None}
    matched = sum(map(len, verdicts.by_object.values()))
    return {"total": matched + len(verdicts.unmatched), "unmatched": len(verdicts.unmatched)}


def find_damage(run: RunFolder) -> list[str]:
    """Read every stored byte, and mark what is damaged so that the next search redoes it."""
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
    lost = bool((run.folder / MODELS).names()) and not run.find_bundle()
    return found + [model_is_gone(run.folder, run.record.model)] * lost
