"""A run's catalog in any table format, a piece at a time, and the files that go with it."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pydantic import Field, ValidationInfo, field_validator

from lensfinder.errors import InputError, redact
from lensfinder.io.files import Location, fingerprint
from lensfinder.io.outputs import Outputs
from lensfinder.io.paths import folder_and_name, real_folder
from lensfinder.options import Locations, Rates, split_words
from lensfinder.records import Options
from lensfinder.reports.exported_rows import chosen_rows
from lensfinder.selection.candidates import catalog, provenance
from lensfinder.selection.ordering import RANKED_COLUMNS, no_objects
from lensfinder.selection.radii import fill_radii
from lensfinder.selection.ranking import Selector
from lensfinder.storage.cuts import cuts_provenance, cuts_table
from lensfinder.storage.footprints import footprint, moc_file
from lensfinder.storage.formats import check_extension, write_table
from lensfinder.storage.grades import Letter
from lensfinder.storage.journal_tables import printed_columns
from lensfinder.storage.lock import locked
from lensfinder.storage.radii import stored_radii, unit_radii
from lensfinder.storage.rankings import Selection, current_ranking, read_selection
from lensfinder.storage.remembered import RankSettings, recall
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.run_outputs import RUN_NAMES, run_inputs
from lensfinder.storage.verdicts import Verdicts

_EXTENSIONS = {"mosaic": (".pdf",), "footprint": (".fits", ".moc")}


class ExportSettings(Options):
    """The options of `lensfinder.export`."""

    out: Location | None
    cutouts: Location | None
    cutout_size: float | None
    layout: str | None
    psf: Locations | None
    psf_fwhm: float | None
    mosaic: Location | None
    cuts: Location | None
    footprint: Location | None
    all: bool
    grade: tuple[Letter, ...] | None
    new_only: bool
    prefix: str = Field(pattern=r"^[A-Za-z0-9_.+ -]{0,30}$")
    columns: tuple[str, ...] | None
    overwrite: bool

    @field_validator("grade", "columns", mode="before")
    @classmethod
    def _words(cls, given: Any, field: ValidationInfo) -> list[str] | None:
        words = [] if given is None else split_words(given)
        return [word.upper() if field.field_name == "grade" else word for word in words] or None


def export_pieces(
    run: Location, fpr: Rates | None, asked: ExportSettings, take: Callable[[pa.Table], object]
) -> dict[str, Any]:
    """`export` for a table of any length: `take` gets its pieces. Returns its provenance."""
    rates = RankSettings.checked(fpr=fpr).fpr
    if rates and asked.all:
        raise InputError("--fpr and --all choose different rows. Give one of them.")
    if asked.cutouts is None and (asked.cutout_size or asked.layout):
        raise InputError("--cutout-size and --layout describe cutouts. Add --cutouts DIR.")
    if (asked.psf or asked.psf_fwhm) and not (asked.cutout_size or asked.layout):
        raise InputError("Only cutouts for modelling have a PSF. Add --cutout-size or --layout.")
    run = RunFolder.open(run)
    files, verdicts = _files(run, asked), Verdicts.read(run)
    selections = _selections(run, rates, verdicts, everything=asked.all)
    first = next(selections)
    verdicts, meta = verdicts.with_systems(first.pieces), provenance(run, first)
    rows, left = chosen_rows(first, selections, verdicts, asked.grade, new_only=asked.new_only)
    meta |= cuts_provenance(run, left)
    if asked.mosaic is not None:
        from lensfinder.reports.mosaic import check_count, write_mosaic

        check_count([first.ranking.scored, *left.values()][-1])
        rows = [shown := pa.concat_tables(rows)]
    if asked.cutouts is not None:
        from lensfinder.reports.cutouts import CutoutWriter

        cutouts = CutoutWriter(run, asked.layout, asked.cutout_size, asked.psf, asked.psf_fwhm)
        names = cutouts.names(rows if isinstance(rows, list) else run.scored(["id"]))
        pictures = _outputs(run, asked.cutouts, names, asked.overwrite, cutouts.psf_files)
    sky = footprint(run) if "footprint" in files else None

    def piece(rows: pa.Table) -> pa.Table:
        table = catalog(run, rows, verdicts, asked.prefix)
        chosen = _with_columns(table, asked.columns)
        if asked.cutouts is not None:
            cutouts.write(rows, table, pictures)
        take(chosen)
        printed = "out" in files and files["out"][1].lower().endswith(".tex") and not asked.columns
        return printed_columns(table) if printed else chosen

    if "out" in files:
        write_table(*files["out"], map(piece, rows), meta)
    else:
        deque(map(piece, rows), maxlen=0)
    if asked.cutouts is not None:
        cutouts.warn()
    if "cuts" in files:
        write_table(*files["cuts"], [cuts_table(run, left)], meta)
    if "footprint" in files:
        Outputs.write(*files["footprint"], moc_file(sky, meta))
    if "mosaic" in files:
        with Outputs.open(*files["mosaic"]) as file:
            write_mosaic(file, run, shown, catalog(run, shown, verdicts, asked.prefix), meta)
    return meta


def _files(run: RunFolder, asked: ExportSettings) -> dict[str, tuple[Outputs, str]]:
    """By its option, the guard and the name of each file, checked before any is written."""
    files: dict[str, tuple[Outputs, str]] = {}
    for option in "out", "cuts", "mosaic", "footprint":
        if (url := getattr(asked, option)) is None:
            continue
        folder, name = folder_and_name(url)
        if option == "out" and name.lower().endswith(".pdf"):
            raise InputError(f"--out is a table. For pictures, give --mosaic {redact(url)}.")
        if option not in _EXTENSIONS:
            if check_extension(url, regions=option == "out") == ".reg" and asked.columns:
                raise InputError("DS9 regions have no columns to choose. Leave out --columns.")
        elif not name.lower().endswith(_EXTENSIONS[option]):
            raise InputError(f"End --{option} with {' or '.join(_EXTENSIONS[option])}.")
        outputs = _outputs(run, folder, [name], asked.overwrite)
        if any((o.folder.url, n) == (outputs.folder.url, name) for o, n in files.values()):
            raise InputError(f"{redact(url)} is named twice. Give each output a file of its own.")
        files[option] = outputs, name
    return files


def _with_columns(table: pa.Table, wanted: tuple[str, ...] | None) -> pa.Table:
    names = {name.lower(): name for name in table.column_names}
    if absent := [name for name in wanted or () if name.lower() not in names]:
        raise InputError(f"--columns: {absent[0]!r} is not among {', '.join(names.values())}.")
    return table.select([*dict.fromkeys(names[name.lower()] for name in wanted or names)])


def _outputs(
    run: RunFolder,
    folder: Location,
    names: Iterable[str],
    overwrite: bool,
    inputs: Iterable[str] = (),
) -> Outputs:
    """Checked. The run is known by the way to it, so that a project may be moved as a whole."""
    target, source = real_folder(folder), real_folder(run.folder.url)
    local = target.is_local and source.is_local
    way = os.path.relpath(source.path, target.path) if local else str(source)
    outputs = Outputs(target, f"export {fingerprint(way)}", overwrite)
    own = (f"{source.url}/{name}" for name in RUN_NAMES)
    outputs.check(names, itertools.chain(own, inputs, run_inputs(run)))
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
    with locked(run.folder):
        selection = Selector(run, settings, ranking or verdicts, fill_radii).select()
        return iter([replace(selection, rows=fill_radii(run, selection.rows))])


def _scored_with_radii(run: RunFolder) -> Iterator[pa.Table]:
    """One table at least, so that a run in which nothing was scored has columns too."""
    objects = None
    for objects in run.scored(RANKED_COLUMNS):
        yield unit_radii(run, objects)
    if objects is None:
        yield stored_radii(run, no_objects())
