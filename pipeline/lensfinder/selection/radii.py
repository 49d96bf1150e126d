"""Einstein radii and kinds for the candidates alone, measured once and kept beside their scores."""

import functools
import logging
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lensfinder.bundles.scorer import RADIUS_SCHEMA, Scorer, no_radii, with_radii
from lensfinder.execution.runners import InlineRunner, Runner
from lensfinder.storage.fetching import StampSource, sources
from lensfinder.storage.model_copies import model_is_gone
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.units import UnitFolder

MEASURED_AT_ONCE = 1024
_STORED = RADIUS_SCHEMA.append(pa.field("row", pa.int64()))

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Request:
    source: StampSource
    rows: NDArray[np.int64]


def fill_radii(run: RunFolder, candidates: pa.Table, runner: Runner | None = None) -> pa.Table:
    """`candidates` (with `unit`, `row` and `flags`) with radii, measuring any not yet known.

    Where the model is gone, those stay empty.
    """
    manifest = run.record.model.manifest
    if manifest.regressors or manifest.kinds:
        rows = candidates["row"].to_numpy()
        requests = (
            _Request(source, missing)
            for source, where in sources(run, candidates)
            if len(missing := np.setdiff1d(rows[where], _stored(run, source.unit)["row"]))
        )
        first = next(requests, None)
        if first and not (bundle := run.find_bundle("regressors")):
            gone = model_is_gone(run.folder, run.record.model)
            log.warning("New candidates have no Einstein radius. %s", gone)
        elif first and bundle:
            model = Scorer.of(bundle.folder.url, device=run.record.settings["device"])
            task = functools.partial(_measure, model=model)
            todo = (request for part in ([first], requests) for request in part)
            for _ in (runner or InlineRunner()).map(task, todo, prefer="gpu"):
                pass
    return stored_radii(run, candidates)


def stored_radii(run: RunFolder, objects: pa.Table) -> pa.Table:
    """`objects` with the radius columns, which are empty where nothing has been measured."""
    units = ((source.unit, where) for source, where in sources(run, objects))
    return _with_stored(run, objects, units)


def unit_radii(run: RunFolder, objects: pa.Table) -> pa.Table:
    """`stored_radii` for objects of one unit, without a pass over the tiles."""
    unit = run.unit(objects["unit"][0].as_py())
    return _with_stored(run, objects, [(unit, np.arange(len(objects)))])


def _with_stored(
    run: RunFolder, objects: pa.Table, units: Iterable[tuple[UnitFolder, NDArray[np.int64]]]
) -> pa.Table:
    rows = objects["row"].to_numpy()
    parts, index, offset = [no_radii(1)], np.zeros(len(objects), np.int64), 1
    for unit, where in units:
        stored = _stored(run, unit)
        found = pc.index_in(pa.array(rows[where]), stored["row"]).fill_null(-offset)
        index[where] = found.to_numpy() + offset
        parts.append(stored.drop_columns("row"))
        offset += len(stored)
    return with_radii(objects, pa.concat_tables(parts).take(index))


def _stored(run: RunFolder, unit: UnitFolder) -> pa.Table:
    return _read(unit, run.record.model.manifest.fingerprint("regressors"))


def _read(unit: UnitFolder, regressors: str) -> pa.Table:
    receipt = unit.required_receipt()
    sound = unit.is_sound(receipt, "radii", regressors)
    # Version 0.1.0 stored no kinds.
    parts = [_STORED.empty_table(), *([unit.read_table(receipt, "radii")] if sound else [])]
    return pa.concat_tables(parts, promote_options="default")


def _measure(request: _Request, *, model: Scorer) -> None:
    unit = request.source.unit
    parts = [_read(unit, model.radius_fingerprint)]
    for start in range(0, len(request.rows), MEASURED_AT_ONCE):
        rows = request.rows[start : start + MEASURED_AT_ONCE]
        radii = model.radii(request.source.read(rows).pixels)
        parts.append(radii.append_column("row", pa.array(rows)))
    entry = unit.write_table("radii", pa.concat_tables(parts), model.radius_fingerprint)
    unit.commit(unit.required_receipt(), {"radii": entry})
