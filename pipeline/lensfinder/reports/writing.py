"""Write a run's report: the page, its numbers as JSON, and any completeness files."""

import json

import numpy as np
from astropy.table import Table

from lensfinder.reports.completeness import write_completeness
from lensfinder.reports.numbers import report_numbers
from lensfinder.reports.page import render
from lensfinder.storage.rankings import read_selection
from lensfinder.storage.records import REPORT, REPORT_NUMBERS
from lensfinder.storage.remembered import ReportSettings, recall, remember
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.run_outputs import (
    COMPLETENESS_FILES,
    REPORT_FILES,
    run_outputs,
)
from lensfinder.storage.verdicts import Verdicts


def write_report(run: RunFolder, given: ReportSettings | None = None, *, overwrite: bool) -> Table:
    """Returns the table of thresholds. What is not `given` is as the run remembers it."""
    settings = recall(run.folder, given or ReportSettings())
    selection, outputs = read_selection(run), run_outputs(run.folder, overwrite)
    outputs.check(REPORT_FILES)
    verdicts = Verdicts.read(run)
    numbers = report_numbers(run, selection, verdicts, settings)
    page = render(run, numbers, selection.rows, verdicts.with_systems(selection.pieces))
    remember(run.folder, settings)
    outputs.write(REPORT_NUMBERS, json.dumps(numbers, indent=1, allow_nan=False) + "\n")
    outputs.write(REPORT, page)
    if numbers["completeness"]:
        write_completeness(run, outputs)
    else:
        for outdated in COMPLETENESS_FILES:
            outputs.remove(outdated)
    rows = [
        {key: np.nan if value is None else value for key, value in row.items()}
        | {"lenses_from": row["lenses_from"] or ""}
        for row in numbers["thresholds"]
    ]
    return Table(rows, meta=numbers["provenance"])
