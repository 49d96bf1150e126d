"""Take grades from a table: all of its rows, or none."""

import logging
import os
import unicodedata
from collections.abc import Mapping

import pyarrow as pa

from lensfinder.errors import InputError, redact
from lensfinder.grading.decks import Card, campaign_cards, cards_of
from lensfinder.grading.entries import Entry, read_entries
from lensfinder.io.files import Location
from lensfinder.io.tables import read_positions, texts
from lensfinder.selection.user_tables import locate
from lensfinder.storage.campaigns import read_campaigns, read_drawn
from lensfinder.storage.catalogs import printable
from lensfinder.storage.grades import (
    LONGEST_NAME,
    Grade,
    GradeLog,
    Letter,
    record_grades,
    usual_spelling,
)
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.verdicts import Verdicts, consensus, match_grades

log = logging.getLogger(__name__)


def import_grades(run: RunFolder, location: Location, grader: str) -> None:
    """Add the table's grades under its `grader` column, or else as `grader`'s."""
    url, grade_log = os.fspath(location), GradeLog(run)
    table = read_positions(url, required=False)
    entries = list(read_entries(table, grader, url))
    cards = _cards(run, table, entries, url)
    acts, verdicts = grade_log.acts(), Verdicts.read(run)
    graders = dict.fromkeys(act.grader for act in grade_log.standing())
    # A sheet may be older than a grader's later grade or undo.
    acted = zip(acts, match_grades(run, acts), strict=True)
    decided = {(match.id, _spelling(act.grader)) for act, match in acted if match}
    given: dict[tuple[str, str], Grade] = {}
    untouched = 0
    for entry in sorted(entries, key=lambda entry: entry.exported):
        card, who = cards[entry.row], usual_spelling(entry.grader, graders)
        graders[who] = None
        if len(who) > LONGEST_NAME:
            raise InputError(f"{redact(url)} names a grader in over {LONGEST_NAME} characters.")
        if card is None or (entry.exported and (card.id, _spelling(who)) in decided):
            continue
        new = card.graded(grader=who, **entry.answer)
        if entry.beside and new.grade == _consensus(entry.beside, verdicts, card.id):
            untouched += 1
        elif given.setdefault((card.id, who), new).grade != new.grade and not entry.exported:
            raise InputError(
                f"{redact(url)} gives the object {new.id} two grades by {who}: "
                f"{given[card.id, who].grade} and {new.grade}. Keep one, or add a column grader."
            )
    held = verdicts.by_object | verdicts.checks
    if news := [g for g in given.values() if not _repeats(g, held.get(g.id, {}).get(g.grader))]:
        record_grades(run.folder, news)
    if untouched:
        log.warning(
            "%d rows hold the grade that they were exported with, which stays its graders' own. "
            "To give such a grade yourself, empty that row's cell under `grades`.",
            untouched,
        )


def _consensus(earlier: dict[str, Letter], verdicts: Verdicts, key: str) -> Letter:
    """The letters do not show graders' calibration or numeric grades, which the run still has."""
    unchanged = sorted(verdicts.letters(key).values()) == sorted(earlier.values())
    return verdicts.consensus(key) if unchanged else consensus(earlier.values())


def _repeats(new: Grade, held: Grade | None) -> bool:
    """A table without tags or comments does not take away those that were given."""
    if held is None or new.grade != held.grade or new.number not in (None, held.value):
        return False
    return new.tags in ((), held.tags) and new.comment in ("", held.comment)


def _spelling(grader: str) -> str:
    """The same after a name has been through a FITS table or a spreadsheet."""
    return printable(unicodedata.normalize("NFKC", grader))


def _cards(
    run: RunFolder, table: pa.Table, entries: list[Entry], url: str
) -> Mapping[int, Card | None]:
    """By row of the table. None for an exported grade whose object is no longer scored."""
    if not {"id", "ra"} & set(table.column_names):
        return _campaign_cards(run, texts(table, ("item",), url) or [], url)
    rows = sorted({entry.row for entry in entries})
    found = locate(run, table.take(rows))
    each = zip(rows, cards_of(found), found["score"].to_pylist(), strict=True)
    cards = {row: None if score is None else card for row, card, score in each}
    typed = [entry.row for entry in entries if not entry.exported]
    if lost := [row for row in typed if cards[row] is None]:
        cells = table.slice(lost[0], 1).to_pylist()[0]
        first = ", ".join(f"{key} {cells[key]}" for key in ("id", "ra", "dec") if key in cells)
        raise InputError(
            f"{redact(url)}: {len(lost)} of {len(typed)} graded rows match no scored "
            f"object of {run.folder}; the first has {first}. Nothing was imported. Remove those "
            "rows or, if a spreadsheet has rounded the ids, add ra and dec."
        )
    return cards


def _campaign_cards(run: RunFolder, keys: list[str | None], url: str) -> dict[int, Card]:
    """For the file that an offline page gives back."""
    drawn = (read_drawn(run, campaign) for campaign in read_campaigns(run))
    cards: dict[str | None, Card] = {c.key: c for each in drawn for c in campaign_cards(each)}
    if unknown := [key for key in keys if key not in cards]:
        raise InputError(
            f"{redact(url)} has the item {unknown[0]!r}, which is in no campaign of {run.folder}. "
            "Nothing was imported. Give the run that its page was written from."
        )
    return {row: cards[key] for row, key in enumerate(keys)}
