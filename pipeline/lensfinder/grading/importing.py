"""Take grades from a table: all of its rows, or none."""

import logging
import os
import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from lensfinder.errors import InputError, redact
from lensfinder.io.files import Location
from lensfinder.io.tables import read_positions, texts
from lensfinder.selection.user_tables import locate, read_grades
from lensfinder.storage.crossmatch import Place
from lensfinder.storage.formats import printable
from lensfinder.storage.grades import LONGEST_NAME, Grade, GradeLog, Letter, record_grades
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.verdicts import Verdicts, consensus, match_grades

_EXPORTED = re.compile(r"([ABCN])\s+\((.+?)\)(?:;\s+(?=[ABCN]\s+\()|$)", re.DOTALL)

log = logging.getLogger(__name__)


class _Entry(NamedTuple):
    row: int
    grader: str
    letter: Letter
    exported: bool
    """Whether it was in the sheet when that was exported."""


def import_grades(run: RunFolder, location: Location, grader: str) -> None:
    """Add the table's grades under its `grader` column, or else as `grader`'s."""
    url, grade_log = os.fspath(location), GradeLog(run)
    table = read_positions(url, required=False)
    entries = list(_entries(table, grader, url))
    objects = _objects(run, table, entries, url)
    acts, verdicts = grade_log.acts(), Verdicts.read(run)
    # A sheet may be older than a grader's later grade or undo.
    acted = zip(acts, match_grades(run, acts), strict=True)
    decided = {(match.id, _spelling(act.grader)) for act, match in acted if match}
    given: dict[tuple[str, str], Grade] = {}
    for entry in sorted(entries, key=lambda entry: entry.exported):
        row, who = objects[entry.row], entry.grader
        key = row["id"], who
        if len(who) > LONGEST_NAME:
            raise InputError(f"{redact(url)} names a grader in over {LONGEST_NAME} characters.")
        if entry.exported and (row["score"] is None or (row["id"], _spelling(who)) in decided):
            continue
        new = Grade(id=row["id"], place=Place.of(row), grader=who, grade=entry.letter)
        if given.setdefault(key, new).grade != new.grade and not entry.exported:
            raise InputError(
                f"{redact(url)} gives the object {new.id} two grades by {who}: "
                f"{given[key].grade} and {new.grade}. Keep one, or add a column grader."
            )
    if news := [g for g in given.values() if verdicts.letters(g.id).get(g.grader) != g.grade]:
        record_grades(run.folder, news)


def _entries(table: pa.Table, importer: str, url: str) -> Iterator[_Entry]:
    """In an exported sheet, `grades` says whose they are and `grade` holds their consensus."""
    letters = read_grades(table, url)
    if letters is None or not {"id", "ra"} & set(table.column_names):
        raise InputError(
            f"{redact(url)} has the columns {', '.join(table.column_names)[:400]}; "
            "expected grade, and id or ra and dec."
        )
    if not any(letters):
        raise InputError(f"{redact(url)} holds no grades: its grade column is empty.")
    graders, cells = (texts(table, (n,), url) or [None] * len(table) for n in ("grader", "grades"))
    # A name that was filled down the whole column says nothing of any one row.
    untouched, filled_down = 0, all(graders)
    for row, (letter, named, cell) in enumerate(zip(letters, graders, cells, strict=True)):
        if _EXPORTED.sub("", cell or ""):
            raise InputError(
                f"{redact(url)} holds {cell!r} under `grades`; expected the earlier grades as they "
                "were exported, such as 'A (Ann); C (Bo)'. Type your own grade under `grade`."
            )
        earlier = {who: x for x, who in _EXPORTED.findall(cell or "")}
        yield from (_Entry(row, who, x, exported=True) for who, x in earlier.items())
        if earlier and letter == consensus(earlier.values()) and (filled_down or not named):
            untouched += 1
        elif letter:
            yield _Entry(row, named or importer, letter, exported=False)
    if untouched:
        log.warning(
            "%d rows hold the grade that they were exported with, which stays its graders' own. "
            "To give such a grade yourself, empty that row's cell under `grades`.",
            untouched,
        )


def _spelling(grader: str) -> str:
    """The same after a name has been through a FITS table or a spreadsheet."""
    return printable(unicodedata.normalize("NFKC", grader))


def _objects(run: RunFolder, table: pa.Table, entries: list[_Entry], url: str) -> dict[int, Any]:
    rows = sorted({entry.row for entry in entries})
    objects = dict(zip(rows, locate(run, table.take(rows)).to_pylist(), strict=True))
    typed = [entry.row for entry in entries if not entry.exported]
    if lost := [row for row in typed if objects[row]["score"] is None]:
        cells = table.slice(lost[0], 1).to_pylist()[0]
        first = ", ".join(f"{key} {cells[key]}" for key in ("id", "ra", "dec") if key in cells)
        raise InputError(
            f"{redact(url)}: {len(lost)} of {len(typed)} graded rows match no scored "
            f"object of {run.folder}; the first has {first}. Nothing was imported. Remove those "
            "rows or, if a spreadsheet has rounded the ids, add ra and dec."
        )
    return objects
