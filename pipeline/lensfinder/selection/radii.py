"""Einstein radii and kinds for the candidates alone, measured once and kept beside their scores."""

import functools
import logging
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lensfinder.bundles.scorer import Scorer
from lensfinder.execution.runners import InlineRunner, Runner
from lensfinder.storage.fetching import StampSource, sources
from lensfinder.storage.model_copies import model_is_gone
from lensfinder.storage.radii import read_radii, stored_radii, unit_table
from lensfinder.storage.run_folder import RunFolder

MEASURED_AT_ONCE = 1024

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
            if len(missing := np.setdiff1d(rows[where], unit_table(run, source.unit)["row"]))
        )
        first = next(requests, None)
        if first and not (bundle := run.find_bundle("regressors")):
            gone = model_is_gone(run.folder, run.record.model)
            log.warning("Objects that were not measured before get no Einstein radius. %s", gone)
        elif first and bundle:
            model = Scorer.of(bundle.folder.url, device=run.record.settings["device"])
            task = functools.partial(_measure, model=model)
            todo = (request for part in ([first], requests) for request in part)
            for _ in (runner or InlineRunner()).map(task, todo, prefer="gpu"):
                pass
    return stored_radii(run, candidates)


def _measure(request: _Request, *, model: Scorer) -> None:
    unit = request.source.unit
    parts = [read_radii(unit, model.radius_fingerprint)]
    for start in range(0, len(request.rows), MEASURED_AT_ONCE):
        rows = request.rows[start : start + MEASURED_AT_ONCE]
        radii = model.radii(request.source.read(rows).pixels)
        parts.append(radii.append_column("row", pa.array(rows)))
    entry = unit.write_table("radii", pa.concat_tables(parts), model.radius_fingerprint)
    unit.commit(unit.required_receipt(), {"radii": entry})
