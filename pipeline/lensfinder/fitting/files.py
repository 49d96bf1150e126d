"""Fit ready-made cutouts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.spatial import KDTree

from lensfinder.errors import InputError, redact
from lensfinder.execution.runners import stop_if_cancelled
from lensfinder.fitting.jobs import OBJECTS_IN_TASK, Columns, Job, Seeing
from lensfinder.fitting.measuring import measure, size_arcsec
from lensfinder.fitting.redshifts import Redshifts, with_masses
from lensfinder.io.columns import FILE_NAMES
from lensfinder.io.outputs import Outputs
from lensfinder.io.tables import texts
from lensfinder.reports.cutout_layouts import plain_name
from lensfinder.reports.model_files import model_names, write_model
from lensfinder.storage.crossmatch import MATCH_ARCSEC
from lensfinder.storage.mass_models import FIT_SCHEMA
from lensfinder.surveys.cutouts.files import CutoutFile
from lensfinder.surveys.cutouts.labels import names_of, rows_named
from lensfinder.surveys.cutouts.own_pixels import own_pixels
from lensfinder.surveys.images.psfs import PsfFiles
from lensfinder_core.sky import positions


@dataclass(frozen=True)
class _Part:
    """Objects of one file, from number `first` on. Their rows have `place` and `stem`."""

    file: CutoutFile
    first: int
    rows: list[dict[str, Any]]


def fit_files(
    files: list[CutoutFile], scores: pa.Table, job: Job, models: Outputs | None
) -> pa.Table:
    """`scores` has a row for each object. It is returned with the columns of `fit`."""
    rows, stems = scores.to_pylist(), _stems(files)
    redshifts = np.full((len(rows), 2), np.nan)
    if job.redshifts:
        redshifts = job.redshifts.at(_matched(job.redshifts, files, scores))
    if models:
        inputs = [*job.seeing.urls, *(url for file in files for url in file.urls())]
        models.check((name for stem in stems for name in model_names(stem)), inputs)
    numbered = (row | {"place": n, "stem": stems[n]} for n, row in enumerate(rows))
    parts = [
        _Part(file, some[0], [next(numbered) for _ in some])
        for file in files
        for some in batched(range(file.count), OBJECTS_IN_TASK, strict=False)
    ]
    found = job.run(partial(_fit, seeing=job.seeing, models=models), parts, len(rows))
    columns = pa.Table.from_pylist([found[index] for index in range(len(rows))], FIT_SCHEMA)
    columns = with_masses(columns, redshifts)
    return pa.table(scores.columns + columns.columns, scores.column_names + columns.column_names)


def _stems(files: Sequence[CutoutFile]) -> list[str]:
    """A name for each object's files, which no other has."""

    def names() -> Iterator[str]:
        for file in files:
            yield from (f"{file.tile.name}{f'_{n}' * (file.count > 1)}" for n in range(file.count))

    stems = [plain_name(name) for name in names()]
    counts = Counter(stem.lower() for stem in stems)
    return [f"{stem}.{n}" if counts[stem.lower()] > 1 else stem for n, stem in enumerate(stems)]


def _matched(redshifts: Redshifts, files: Sequence[CutoutFile], scores: pa.Table) -> np.ndarray:
    """Each object's row in the table, or -1: by `file`, else by position, else by `id`."""
    table, url = redshifts.table, redact(redshifts.url)
    keys = texts(table, FILE_NAMES, url)
    if keys is None and "ra" in table.column_names and np.isfinite(scores["ra"].to_numpy()).any():
        listed, own = (np.nan_to_num(positions(each)) for each in (table, scores))
        apart, rows = KDTree(listed).query(own)
        return np.where((apart < np.radians(MATCH_ARCSEC / 3600)) & own.any(axis=1), rows, -1)
    if (keys := keys or texts(table, ["id"], url)) is None:
        raise InputError(f"{url} does not say which cutout a row is of. Add `file` or `id`.")
    return rows_named(keys, [names for file in files for names in names_of(file)], url)


def _fit(part: _Part, *, seeing: Seeing, models: Outputs | None) -> Columns:
    file, done = part.file, {}
    rows = slice(part.first, part.first + len(part.rows))
    objects = own_pixels(file, rows, size_arcsec(part.rows), PsfFiles(seeing.urls))
    for row, bands in zip(part.rows, objects, strict=True):
        stop_if_cancelled()
        bands = [band.with_seeing(seeing.fwhm_arcsec) for band in bands]
        scored = row["bands"].split(",")
        record, picture = measure(bands, row, file.tile, "r" if "r" in scored else scored[0])
        if models:
            header = {"id": row.get("id") or row["stem"], "tile": file.tile.name}
            header |= {name: row[name] for name in ("score", "theta_e_arcsec")}
            write_model(models, row["stem"], record, picture, bands, header)
        done[row["place"]] = record.columns
    return done
