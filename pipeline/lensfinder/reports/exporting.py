"""A run's catalog in any table format, and its cutouts, a piece at a time."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from lensfinder.errors import InputError
from lensfinder.io.files import Location, fingerprint
from lensfinder.io.outputs import Outputs
from lensfinder.io.paths import folder_and_name, real_folder
from lensfinder.options import Rates
from lensfinder.selection.candidates import catalog, provenance
from lensfinder.selection.ordering import RANKED_COLUMNS, no_objects
from lensfinder.selection.radii import fill_radii, stored_radii, unit_radii
from lensfinder.selection.ranking import Selector
from lensfinder.storage.formats import check_extension, write_table
from lensfinder.storage.lock import locked
from lensfinder.storage.rankings import Selection, current_ranking, read_selection
from lensfinder.storage.remembered import RankSettings, recall
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.run_outputs import RUN_NAMES, run_inputs
from lensfinder.storage.verdicts import Verdicts


def export_pieces(
    run: Location,
    out: Location | None,
    fpr: Rates | None,
    all: bool,
    cutouts: Location | None,
    overwrite: bool,
    take: Callable[[pa.Table], object],
) -> dict[str, Any]:
    """`export` for a table of any length: `take` gets its pieces. Returns its provenance."""
    rates = RankSettings.checked(fpr=fpr).fpr
    if rates and all:
        raise InputError("--fpr and --all choose different rows. Give one of them.")
    run = RunFolder.open(run)
    if out is not None:
        check_extension(out, regions=True)
        folder, name = folder_and_name(out)
        table_file = _outputs(run, folder, [name], overwrite)
    verdicts = Verdicts.read(run)
    selections = _selections(run, rates, verdicts, everything=all)
    first = next(selections)
    verdicts = verdicts.with_systems(first.pieces)
    if cutouts is not None:
        from lensfinder.reports.cutouts import cutout_names, write_cutouts

        names = cutout_names(run.scored(["id"]) if all else [first.rows])
        pictures = _outputs(run, cutouts, names, overwrite)

    def piece(selection: Selection) -> pa.Table:
        take(table := catalog(run, selection.rows, verdicts))
        if cutouts is not None:
            write_cutouts(run, selection.rows, table, pictures)
        return table

    meta, pieces = provenance(run, first), map(piece, itertools.chain([first], selections))
    if out is None:
        deque(pieces, maxlen=0)
    else:
        write_table(table_file, name, pieces, meta)
    return meta


def _outputs(run: RunFolder, folder: Location, names: Iterable[str], overwrite: bool) -> Outputs:
    """Checked. The run is known by the way to it, so that a project may be moved as a whole."""
    target, source = real_folder(folder), real_folder(run.folder.url)
    local = target.is_local and source.is_local
    way = os.path.relpath(source.path, target.path) if local else str(source)
    outputs = Outputs(target, f"export {fingerprint(way)}", overwrite)
    own = (f"{source.url}/{name}" for name in RUN_NAMES)
    outputs.check(names, itertools.chain(own, run_inputs(run)))
    return outputs


def _selections(
    run: RunFolder, rates: tuple[float, ...] | None, verdicts: Verdicts, *, everything: bool
) -> Iterator[Selection]:
    """The run's own rows, or others by the null of its ranking."""
    ranking = current_ranking(run)
    settings = ranking.settings if ranking else recall(run.folder, RankSettings(clear=("fpr",)))
    if everything:
        return Selector(run, settings, ranking or verdicts).select_all(_scored_with_radii(run))
    if not rates:
        return iter([read_selection(run)])
    simulated = ranking is not None and ranking.null.kind == "simulated"
    null = "simulated" if simulated else settings.null
    settings = settings.model_copy(update={"fpr": rates, "top": None, "null": null})
    selection = Selector(run, settings, ranking or verdicts).select()
    with locked(run.folder):
        return iter([replace(selection, rows=fill_radii(run, selection.rows))])


def _scored_with_radii(run: RunFolder) -> Iterator[pa.Table]:
    """One table at least, so that a run in which nothing was scored has columns too."""
    objects = None
    for objects in run.scored(RANKED_COLUMNS):
        yield unit_radii(run, objects)
    if objects is None:
        yield stored_radii(run, no_objects())
