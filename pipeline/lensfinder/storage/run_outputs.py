"""The files of a run that people open and may edit, and the inputs that none may replace."""

from collections.abc import Iterable, Iterator

from lensfinder.io.files import Folder, Location
from lensfinder.io.outputs import Outputs
from lensfinder.storage.rankings import CANDIDATES, KNOWN_TABLE, stored_ranking
from lensfinder.storage.records import REPORT, REPORT_NUMBERS, RUN_RECORD, THRESHOLDS
from lensfinder.storage.run_folder import RunFolder

COMPLETENESS_TABLE = "completeness/completeness.csv"
COMPLETENESS_PLOT = "completeness/completeness.png"
COMPLETENESS_BY_TILE = "completeness/tiles.csv"
COMPLETENESS_FILES = (COMPLETENESS_TABLE, COMPLETENESS_PLOT, COMPLETENESS_BY_TILE)
REPORT_FILES = (REPORT, REPORT_NUMBERS, *COMPLETENESS_FILES)
RESULT_FILES = (CANDIDATES, KNOWN_TABLE, *REPORT_FILES)
RUN_NAMES = (
    *(CANDIDATES, THRESHOLDS, REPORT, REPORT_NUMBERS),
    *("units/", "tiles/", "catalog/", "areas/", "ranking/", "completeness/", "mass_models/"),
)
"""All that a search makes in a folder, but for the run's record."""


def run_outputs(folder: Folder, overwrite: bool) -> Outputs:
    """The guard of a run's folder, which need not be a run yet."""
    outputs = Outputs.into(folder.url, "run", overwrite=overwrite)
    if folder.exists(RUN_RECORD) and folder.exists(THRESHOLDS):
        _record_unguarded_results(RunFolder.open(folder.url), outputs)
    return outputs


def check_search_folder(
    folder: Folder, inputs: Iterable[Location | None], *, ranks: bool, overwrite: bool
) -> None:
    """A search writes into a run, or beside files whose names it has no use for."""
    if is_run := folder.exists(RUN_RECORD):
        RunFolder.open(folder.url)
    names = RESULT_FILES * ranks if is_run else RUN_NAMES
    run_outputs(folder, overwrite).check(names, inputs)


def run_inputs(run: RunFolder) -> Iterator[str | None]:
    """The tiles, catalogs and tables that the run was made from."""
    for tile in run.tile_records():
        yield from tile.layout["group"]["urls"] if tile.layout else tile.urls
    catalogs = run.record.settings.get("catalog") or ""
    for catalog in filter(None, {catalogs, *catalogs.split(", ")}):
        yield from (catalog, f"{catalog}/*")
    for key in "mask", "within":
        yield from run.record.settings.get(key, ())
    if ranking := stored_ranking(run):
        yield from (ranking.settings.known, ranking.settings.null, ranking.settings.with_)


def _record_unguarded_results(run: RunFolder, outputs: Outputs) -> None:
    """Release 0.1.0 kept checksums of a ranking's tables alone. Its reports count as unedited."""
    if not outputs.has_record(CANDIDATES) and (ranking := stored_ranking(run)):
        outputs.check([])
        # The catalog's record comes last, since it marks this as done.
        for name in reversed(RESULT_FILES):
            if name in ranking.checksums:
                outputs.record(name, ranking.checksums[name])
            elif run.folder.exists(name) and not outputs.has_record(name):
                outputs.record(name)
