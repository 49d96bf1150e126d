"""What each command prints, and its exit code.

Each function has its command's name. `call()` runs the command with the options that were given.
"""

from collections.abc import Callable
from json import dumps
from typing import Annotated, Any

import typer

from lensfinder.cli.inspection import inspection_lines
from lensfinder.errors import InputError, redact
from lensfinder.options import Argument, Option

Call = Callable[..., Any]
FAILED_TILES = 3
DEMO_TOP = 10


def _totals(totals: dict[str, Any]) -> None:
    from lensfinder.storage.run_folder import status_lines

    print(*status_lines(totals), sep="\n")


def demo(call: Call) -> None:
    from lensfinder.reports.truth import SURVEY
    from lensfinder.simulation.truth import lenses_among, planted_lenses
    from lensfinder.storage.rankings import CANDIDATES, read_selection

    run = call()
    candidates, lenses = run.candidates(), planted_lenses((run.folder / SURVEY).url)
    _totals(run.status())
    print(*read_selection(run).ranking.summary(), sep="\n")
    best = candidates[:DEMO_TOP]
    print(
        f"{lenses_among(best, lenses)} of the top {len(best)} candidates are planted lenses; all "
        f"{len(candidates)} hold {lenses_among(candidates, lenses)} of the {len(lenses)} planted."
    )
    print(f"Candidates: {run.folder}/{CANDIDATES}\nReport: {run.folder}/report.html")


def inspect(call: Call, write: str | None) -> None:
    table = call()
    print(*inspection_lines(table), sep="\n")
    if write:
        print(f"Wrote {redact(write)}; give it to `lensfinder search` as its INPUT.")
    if refusals := dict.fromkeys(table["note"][table["use"] == "refused"]):
        raise InputError("\n".join(refusals))


def search(call: Call, until: str) -> None:
    # Before any import, so that the workers start at once.
    run = call()
    from lensfinder.storage.rankings import CANDIDATES, stored_ranking

    _totals(totals := run.status())
    if until == "candidates" and (ranking := stored_ranking(run)):
        print(*ranking.summary(), sep="\n")
        print(f"Candidates: {run.folder}/{CANDIDATES}\nReport: {run.folder}/report.html")
    if totals["tiles"]["failed"]:
        raise typer.Exit(FAILED_TILES)


def score(call: Call, out: str) -> None:
    print(f"Scores of {len(call()):,} objects are in {redact(out)}")


def status(
    call: Call,
    run: str,
    verify: bool,
    json: Annotated[bool, Option("Print one JSON object.")] = False,
) -> None:
    from lensfinder.run import Run

    tiles = call()
    totals = dict(tiles.meta)
    failures = {str(tile["tile"]): str(tile["error"]) for tile in tiles if tile["error"]}
    if json:
        print(dumps(totals | {"failures": failures}, indent=1))
    else:
        _totals(totals)
        for cause in failures.values():
            print(f"Failed: {cause}")
        model = Run.open(run).find_bundle()
        print(f"Model: {model.folder if model else 'gone, so no new Einstein radii or injections'}")
        total, unmatched = totals["grades"].values()
        if total:
            rest = "" if unmatched is None else f", of which {unmatched:,} match no scored object"
            print(f"Grades: {total:,}{rest}.")
        if verify:
            print(*totals["damaged"] or ["Every stored file is intact."], sep="\n")
    if totals.get("damaged"):
        raise typer.Exit(1)


def rank(
    call: Call,
    run: str,
    fpr: list[str] | None,
    more_rates: Annotated[list[str] | None, Argument("", "RATE", repeats=True)] = None,
) -> None:
    """`more_rates` are those after the first in `--fpr 1e-3 1e-4`."""
    from lensfinder.run import Run
    from lensfinder.storage.rankings import CANDIDATES, stored_ranking

    if more_rates and not fpr:
        raise typer.BadParameter(f"unexpected argument {more_rates[0]}; rates follow --fpr")
    call(fpr=fpr and fpr + (more_rates or []))
    opened = Run.open(run)
    if ranking := stored_ranking(opened):
        print(*ranking.summary(), sep="\n")
        print(f"{ranking.candidates:,} candidates: {opened.folder}/{CANDIDATES}")


def fit(call: Call, inputs: list[str], out: str | None, models: str | None) -> None:
    from collections import Counter

    from lensfinder.fitting.driver import run_among
    from lensfinder.storage.rankings import CANDIDATES

    if not (run := run_among(inputs)) and not out:
        raise InputError(f"{redact(inputs[0])} is not a run. To fit files, add --out TABLE.")
    table = call()
    print(f"Objects fitted: {len(table):,}; with fit_ok: {table['fit_ok'].sum():,}.")
    for note, count in Counter(filter(None, table["fit_note"])).most_common():
        print(f"  {count:,}: {note}")
    if run:
        print(f"Candidates: {run.folder}/{CANDIDATES}\nReport: {run.folder}/report.html")
    for what, place in ("Table", out), ("Models", models):
        if place:
            print(f"{what}: {redact(place)}")


def export(
    call: Call,
    out: str | None,
    cutouts: str | None,
    mosaic: str | None,
    cuts: str | None,
    footprint: str | None,
) -> None:
    if not (out or cutouts or mosaic or cuts or footprint):
        raise InputError(
            "There is nowhere to export to. Give --out, --cutouts, --mosaic, --cuts or --footprint."
        )
    meta = call(return_rows=False).meta
    if places := " and ".join(redact(place) for place in (out, cutouts, mosaic) if place):
        print(f"Wrote {meta['ROWS']:,} objects to {places} (null: {meta['NULL']}).")
    for what, place in ("cuts", cuts), ("footprint", footprint):
        if place:
            print(f"Wrote the {what} to {redact(place)}.")


def report(
    call: Call, run: str, json: Annotated[bool, Option("Print the report's figures.")] = False
) -> None:
    from lensfinder.run import Run
    from lensfinder.storage.records import REPORT, REPORT_NUMBERS

    call()
    folder = Run.open(run).folder
    if json:
        print(folder.read(REPORT_NUMBERS).decode(), end="")
    else:
        print(f"Wrote {folder}/{REPORT} and {REPORT_NUMBERS}.")


def completeness(call: Call, run: str) -> None:
    from lensfinder.io.files import Folder
    from lensfinder.storage.run_outputs import COMPLETENESS_PLOT, COMPLETENESS_TABLE

    table, folder = call(), Folder(run)
    for row in table[table["quantity"] == "all"]:
        print(
            f"Rate {row['rate']:.2g}: {row['recovered']:,} of {row['injected']:,} lenses found, "
            f"{row['completeness']:.1%} "
            f"(95% interval {row['completeness_low']:.1%} to {row['completeness_high']:.1%})"
        )
    print(f"Table: {folder}/{COMPLETENESS_TABLE}\nPlot: {folder}/{COMPLETENESS_PLOT}")
    print(f"Report: {folder}/report.html")


def grade(call: Call, sheet: str | None) -> None:
    grades = call()
    if sheet:
        print(f"Wrote {redact(sheet)}. Add the grades that come back with --import.")
        return
    print(
        f"The run holds {len(grades):,} grades of {len(set(grades['id']) - {''}):,} objects. "
        "`lensfinder report` shows the purity, and `lensfinder rank` takes lenses out of the null."
    )


def models(call: Call) -> None:
    for row in call():
        print(
            f"{row['name']}: {row['description']}\n"
            f"  bands     {row['bands']}\n"
            f'  pixels    {row["pixel_scale_arcsec"]:g}", resampled from '
            f'{row["min_pixel_arcsec"]:g}" to {row["max_pixel_arcsec"]:g}"\n'
            f"  networks  {row['members']} in the committee, {row['regressors']} for radii\n"
            f"  folder    {row['folder']}"
        )


def simulate(call: Call, out: str, kind: str) -> None:
    from lensfinder.io.files import Folder

    truth = call()
    print(f"{len(truth):,} labelled objects, {truth['is_lens'].sum():,} of them lenses.")
    if kind == "stamps":
        print(f"Stamps: {Folder(out)}/stamps.zarr")
    else:
        print(f"Tiles: {Folder(out)}/tiles\nTruth: {Folder(out)}/truth.csv")


def train(call: Call) -> None:
    (model,) = call()
    print(f"Model: {model['folder']} ({model['members']} members, bands {model['bands']})")
    print("Its README.md gives held-out scores, and curves.png the losses. Use it with --model.")


def evaluate(call: Call, out: str | None) -> None:
    from lensfinder.evaluation.driver import METRICS
    from lensfinder.evaluation.metrics import summary

    print(summary(table := call()))
    if out is not None:
        print(f"Wrote {', '.join([METRICS, *table.meta['plots']])} to {redact(out)}.")


def adapt(call: Call, out: str) -> None:
    from lensfinder.adaptation.card import result_lines
    from lensfinder.bundles.bundle import load_bundle
    from lensfinder.io.files import Folder
    from lensfinder.training.cards import CARD

    call()
    bundle = load_bundle(Folder(out).url)
    record = bundle.manifest.recipe["adaptation"]
    print(*result_lines(record), f"Model card: {bundle.folder}/{CARD}", sep="\n")
    if record["verdict"] == "better":
        print(f"To use it, run the search again with --model {bundle.folder}")


def reproduce(call: Call, out: str) -> None:
    from lensfinder.reproduction.driver import PAGE

    print(f"{call().meta['markdown']}\nWrote {redact(out)}/{PAGE}.")
