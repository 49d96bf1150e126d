"""Take grades from a table: all of its rows, or none."""

from __future__ import annotations

import os

import pyarrow as pa

from lensfinder.errors import InputError, redact
from lensfinder.io.tables import read_positions
from lensfinder.selection.locating import locate
from lensfinder.selection.user_tables import read_grades, texts
from lensfinder.storage.files import Location
from lensfinder.storage.grades import (
    LONGEST_NAME,
    Grade,
    GradeLog,
    Letter,
    consensus,
    record_grades,
)
from lensfinder.storage.rankings import RankSettings
from lensfinder.storage.run import Run


def import_grades(run: Run, location: Location, grader: str) -> None:
    """Add the table's grades under its `grader` column, or else as `grader`'s."""
    url = os.fspath(location)
    table, letters = _graded_rows(url)
    graders = texts(table, ("grader",), url) or [None] * len(table)
    exported = texts(table, ("grades",), url) or [None] * len(table)
    verdicts = GradeLog(run.folder).verdicts()
    given: dict[tuple[str, str], Letter] = {}
    rows = zip(_object_ids(run, table, url), letters, graders, exported, strict=True)
    for identifier, letter, named, earlier in rows:
        standing, who = verdicts.get(identifier), named or grader
        # An exported catalog shows the consensus, which is not the importer's own opinion.
        if earlier and not named and standing and consensus(standing.values()) == letter:
            continue
        if len(who) > LONGEST_NAME:
            raise InputError(f"{redact(url)} names a grader in over {LONGEST_NAME} characters.")
        if given.setdefault((identifier, who), letter) != letter:
            raise InputError(
                f"{redact(url)} gives the object {identifier} two grades by {who}: "
                f"{given[identifier, who]} and {letter}. Keep one, or add a column grader."
            )
    new = [
        Grade(id=identifier, grader=who, grade=letter)
        for (identifier, who), letter in given.items()
        if verdicts.get(identifier, {}).get(who) != letter
    ]
    if new:
        record_grades(run.folder, new)


def _graded_rows(url: str) -> tuple[pa.Table, list[Letter]]:
    table = read_positions(url, required=False)
    letters = read_grades(table, url)
    if letters is None or not {"id", "ra"} & set(table.column_names):
        raise InputError(
            f"{redact(url)} has the columns {', '.join(table.column_names)[:400]}; "
            "expected grade, and id or ra and dec."
        )
    if not any(letters):
        raise InputError(f"{redact(url)} holds no grades: its grade column is empty.")
    return table.filter([bool(letter) for letter in letters]), [x for x in letters if x]


def _object_ids(run: Run, table: pa.Table, url: str) -> list[str]:
    matches = locate(run, table, RankSettings().match_arcsec)
    if None in matches:
        row = table.slice(matches.index(None), 1).to_pylist()[0]
        first = ", ".join(f"{key} {row[key]}" for key in ("id", "ra", "dec") if key in row)
        raise InputError(
            f"{redact(url)}: {matches.count(None)} of {len(matches)} graded rows match no scored "
            f"object of {run.folder}; the first has {first}. Nothing was imported. Remove those "
            "rows or, if a spreadsheet has rounded the ids, add ra and dec."
        )
    return [match[0] for match in matches if match]
