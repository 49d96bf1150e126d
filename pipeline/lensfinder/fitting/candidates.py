"""Fit a run's candidates. Each model is stored as it is made, so that a second call resumes."""

import logging
from dataclasses import dataclass
from functools import partial
from itertools import batched

import numpy as np
import pyarrow as pa

from lensfinder.errors import InputError
from lensfinder.execution.runners import stop_if_cancelled
from lensfinder.fitting.jobs import OBJECTS_IN_TASK, Columns, Job, Seeing
from lensfinder.fitting.measuring import measure, size_arcsec
from lensfinder.fitting.redshifts import redshifts_in, with_masses
from lensfinder.io.files import Folder, fingerprint
from lensfinder.io.globbing import files_fingerprint, list_files
from lensfinder.reports.writing import write_report
from lensfinder.selection.candidates import catalog, write_selection
from lensfinder.selection.user_tables import locate
from lensfinder.storage.crossmatch import id_positions
from lensfinder.storage.fetching import StampSource, sources
from lensfinder.storage.kept_columns import with_kept_columns
from lensfinder.storage.mass_models import FIT_SCHEMA, MassModels
from lensfinder.storage.modelling_cutouts import ModellingCutouts, tile_of
from lensfinder.storage.rankings import read_selection
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.run_outputs import RESULT_FILES, run_outputs
from lensfinder.storage.verdicts import Verdicts
from lensfinder.surveys.images.psfs import PsfFiles
from lensfinder_core.cutting import Floats
from lensfinder_core.modelling.fitter import METHOD

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Task:
    source: StampSource
    rows: pa.Table
    """In the order of their stamps, with `index` and `key`."""


def fit_candidates(run: RunFolder, top: int | None, job: Job) -> pa.Table:
    """Returns their catalog, and refreshes the run's. The caller holds the lock."""
    selection, models = read_selection(run), MassModels(run)
    run_outputs(run.folder, job.overwrite).check(RESULT_FILES)
    if not len(rows := selection.rows.slice(0, top)):
        raise InputError(f"{run.folder} has no candidates to fit. Try `lensfinder rank --top N`.")
    keys, redshifts = models.keys(rows), _redshifts(run, rows, models, job)
    psfs = files_fingerprint(list_files(job.seeing.urls))
    settings = fingerprint(METHOD, psfs, job.seeing.fwhm_arcsec)
    stored = enumerate(map(models.record, keys))
    found = {index: each.columns for index, each in stored if each and each.settings == settings}
    todo = rows.append_column("key", pa.array(keys, pa.string()))
    todo = todo.append_column("index", pa.array(np.arange(len(rows))))
    todo = todo.filter(pa.array([index not in found for index in range(len(rows))], pa.bool_()))
    tasks = [
        _Task(source, todo.take(list(some)).sort_by("row"))
        for source, where in sources(run, todo)
        for some in batched(where, OBJECTS_IN_TASK, strict=False)
    ]
    work = partial(_fit, run=run, folder=models.folder, seeing=job.seeing, settings=settings)
    found |= job.run(work, tasks, len(todo))
    columns = pa.Table.from_pylist([found[index] for index in range(len(rows))], FIT_SCHEMA)
    models.save(rows, keys, with_masses(columns, redshifts))
    verdicts = Verdicts.read(run)
    write_selection(run, selection, verdicts, overwrite=job.overwrite)
    write_report(run, overwrite=job.overwrite)
    return catalog(run, rows, verdicts.with_systems(selection.pieces))


def _redshifts(run: RunFolder, rows: pa.Table, models: MassModels, job: Job) -> Floats:
    """Those of `--redshifts`, else those that an earlier fit had, else the catalog's own."""
    found = np.full((len(rows), 2), np.nan)
    earlier = models.of(rows)
    earlier = earlier.rename_columns([name.removeprefix("fit_") for name in earlier.column_names])
    kept = with_kept_columns(run, rows.select(["id", "tile"]))
    tables = [redshifts_in(table, run.folder.url) for table in (kept, earlier)]
    if job.redshifts:
        named = locate(run, job.redshifts.table)["id"].cast(pa.string()).combine_chunks()
        where = id_positions(rows["id"].cast(pa.string()), named).fill_null(-1)
        tables.append(job.redshifts.at(where.to_numpy()))
    for values in tables:
        found = found if values is None else np.where(np.isnan(values), found, values)
    return found


def _fit(task: _Task, *, run: RunFolder, folder: Folder, seeing: Seeing, settings: str) -> Columns:
    source, rows, done = task.source, task.rows.to_pylist(), {}
    cutouts = ModellingCutouts(run, size_arcsec(rows), PsfFiles(seeing.urls), seeing.fwhm_arcsec)
    stamps = source.read(task.rows["row"].to_numpy())
    reference = source.tile.layout.get("choice", {}).get("reference", "")
    for index, bands in cutouts.read_unit(source, task.rows, stamps):
        stop_if_cancelled()
        row = rows[index]
        record, picture = measure(bands, row, tile_of(source.tile), reference)
        if picture:
            folder.write(f"{row['key']}.png", picture)
        record = record.model_copy(update={"settings": settings})
        folder.write(f"{row['key']}.json", record.model_dump_json())
        done[row["index"]] = record.columns
    for what, why in cutouts.unread.items():
        log.warning("Fitted without %s: %s", what, why)
    return done
