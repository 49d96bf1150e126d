"""Einstein radii and kinds for the candidates alone, measured once and kept beside their scores."""

import functools
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import batched, chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lensfinder.bundles.scorer import KIND_COLUMNS, Scorer
from lensfinder.execution.runners import InlineRunner, Runner
from lensfinder.storage.fetching import StampSource, sources
from lensfinder.storage.model_copies import model_is_gone
from lensfinder.storage.radii import read_radii, stored_radii, unit_table
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.stamp_store import shards
from lensfinder_core.cutting import Pixels

FEWEST_IN_TASK, MEASURED_AT_ONCE = 24, 1024

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Request:
    source: StampSource
    rows: NDArray[np.int64]

    def pieces(self) -> Iterator[tuple[Pixels, pa.Table]]:
        """The stamps, each lot with what scoring found."""
        unit = self.source.unit
        scored = unit.read_table(unit.required_receipt(), "scores", ["score", *KIND_COLUMNS])
        for rows in shards(self.rows, MEASURED_AT_ONCE):
            yield self.source.read(rows).pixels, scored.take(rows)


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
            todo = _in_tasks(chain([first], requests))
            for _ in (runner or InlineRunner()).map(task, todo, prefer="gpu"):
                pass
    return stored_radii(run, candidates)


def _in_tasks(requests: Iterable[_Request]) -> Iterator[list[_Request]]:
    """Units with few candidates share a task."""
    task: list[_Request] = []
    for request in requests:
        if len(request.rows) >= FEWEST_IN_TASK:
            yield [request]
            continue
        task.append(request)
        if sum(len(each.rows) for each in task) >= FEWEST_IN_TASK:
            yield task
            task = []
    if task:
        yield task


def _measure(requests: list[_Request], *, model: Scorer) -> None:
    """The units' stamps are measured together, since a call costs as much as several of them."""
    pieces = (piece for request in requests for piece in request.pieces())
    parts = []
    # A request of several pieces comes alone.
    for together in batched(pieces, len(requests), strict=False):
        pixels, scored = zip(*together, strict=True)
        scores = pa.concat_tables(scored, promote_options="default")
        parts.append(model.radii(np.concatenate(pixels), scores))
    radii = pa.concat_tables(parts)
    for request in requests:
        unit, own = request.source.unit, radii[: len(request.rows)]
        own, radii = own.append_column("row", pa.array(request.rows)), radii[len(own) :]
        table = pa.concat_tables([read_radii(unit, model.radius_fingerprint), own])
        entry = unit.write_table("radii", table, model.radius_fingerprint)
        unit.commit(unit.required_receipt(), {"radii": entry})
