"""A run's candidate catalog: its rows, its provenance and its files."""

from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.csv
from astropy.table import Table

from lensfinder.errors import redact
from lensfinder.execution.runners import Runner
from lensfinder.io.files import checksum, to_parquet
from lensfinder.selection.known import with_known_distances
from lensfinder.selection.other_scores import join_scores, with_other_scores
from lensfinder.selection.radii import fill_radii
from lensfinder.selection.ranking import Selector
from lensfinder.storage.catalogs import (
    CATALOG_COLUMNS,
    PREFIX,
    iau_names,
    to_astropy,
    to_csv,
    without_nulls,
)
from lensfinder.storage.cuts import cuts_provenance
from lensfinder.storage.kept_columns import with_kept_columns
from lensfinder.storage.mass_models import MassModels
from lensfinder.storage.rankings import (
    CANDIDATES,
    KNOWN_TABLE,
    PIECES,
    RANKED_ROWS,
    KnownFate,
    Selection,
    read_selection,
)
from lensfinder.storage.records import THRESHOLDS
from lensfinder.storage.remembered import RankSettings
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.run_outputs import run_outputs
from lensfinder.storage.verdicts import Verdicts


def catalog(run: RunFolder, rows: pa.Table, verdicts: Verdicts, prefix: str = PREFIX) -> pa.Table:
    """The public columns of ranked `rows`. Missing is NaN or empty text."""
    weights = pa.repeat(run.record.model.fingerprint, len(rows))
    rows = with_other_scores(run, verdicts.added_to(rows)).append_column(
        "model_fingerprint", weights
    )
    rows = with_known_distances(run, rows)
    rows = MassModels(run).added_to(rows)
    names = iau_names(rows["ra"].to_numpy(), rows["dec"].to_numpy(), prefix)
    rows = rows.append_column("name", names)
    rows = rows.select([name for name in CATALOG_COLUMNS if name in rows.column_names])
    return without_nulls(with_kept_columns(run, rows))


def provenance(run: RunFolder, selection: Selection) -> dict[str, Any]:
    """What made a catalog, under keys short enough for a FITS header."""
    ranking, model = selection.ranking, run.record.model
    meta = {
        "CREATOR": "lensfinder",
        "MODEL": redact(model.manifest.name),
        "MODELSUM": model.fingerprint,
        "BANDS": ",".join(run.record.bands),
        "NULL": ranking.null.label,
        "NULLSIZE": ranking.null.size,
        "NSCORED": ranking.scored,
        "AREADEG2": ranking.area_deg2,
        "VERSIONS": ", ".join(f"{name} {version}" for name, version in run.record.versions.items()),
    }
    all_pass = ranking.candidates or not len(selection.rows)
    if ranking.thresholds and all_pass and "merged_into" not in selection.rows.column_names:
        point = ranking.thresholds[0]
        meta |= {"FPR": point.rate, "FPR_LOW": point.rate_low, "FPR_HIGH": point.rate_high}
        meta |= {"THRESH": point.threshold} | ({"TOP": point.top} if point.top else {})
    return meta | cuts_provenance(run)


def write_selection(
    run: RunFolder, selection: Selection, verdicts: Verdicts, *, overwrite: bool = False
) -> Table:
    """Make `selection` the run's ranking, and return its catalog."""
    folder, ranking = run.folder, selection.ranking
    table = catalog(run, selection.rows, verdicts.with_systems(selection.pieces))
    outputs, files = run_outputs(folder, overwrite), {CANDIDATES: to_csv(table)}
    outputs.check([CANDIDATES, KNOWN_TABLE])
    if ranking.known_listed:
        fates = {key: [getattr(k, key) for k in ranking.known] for key in KnownFate.model_fields}
        files[KNOWN_TABLE] = to_csv(pa.table(fates))
    else:
        outputs.remove(KNOWN_TABLE)
    for name, data in files.items():
        outputs.write(name, data)
    for name, rows in {RANKED_ROWS: selection.rows, PIECES: selection.pieces}.items():
        files[name] = to_parquet(rows)
        folder.write(name, files[name])
    checksums = {name: checksum(data) for name, data in files.items()}
    ranking = ranking.model_copy(update={"checksums": checksums})
    folder.write(THRESHOLDS, ranking.model_dump_json(indent=1) + "\n")
    return to_astropy(table, provenance(run, selection))


def read_candidates(run: RunFolder) -> Table:
    """The catalog of the run's ranking, with today's grades."""
    selection = read_selection(run)
    verdicts = Verdicts.read(run).with_systems(selection.pieces)
    return to_astropy(catalog(run, selection.rows, verdicts), provenance(run, selection))


def rank_run(
    run: RunFolder, settings: RankSettings, runner: Runner | None = None, *, overwrite: bool = False
) -> Table:
    """Write `candidates.csv` and `thresholds.json`. The caller holds the lock."""
    radii = partial(fill_radii, runner=runner)
    verdicts = Verdicts.read(run, radii)
    selector = Selector(run, settings, verdicts, radii)
    selection = selector.select()
    join_scores(run, settings)
    selector.known.store(run)
    rows = radii(run, selection.rows)
    return write_selection(run, replace(selection, rows=rows), verdicts, overwrite=overwrite)
