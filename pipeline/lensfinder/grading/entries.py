"""The grades that a table holds, row by row, and whose each one is."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from lensfinder.errors import InputError, redact
from lensfinder.io.tables import texts
from lensfinder.selection.user_tables import read_grade_values
from lensfinder.storage.grades import (
    LONGEST_COMMENT,
    TAGS,
    VALUES,
    Letter,
    letter_of,
)

_EXPORTED = re.compile(r"([ABCN])\s+\((.+?)\)(?:;\s+(?=[ABCN]\s+\()|$)", re.DOTALL)
# What keeps a spreadsheet from running text as a formula.
_UNARMED = re.compile(r"^'(?=\s*[=+\-@])")


class Entry(NamedTuple):
    row: int
    grader: str
    answer: dict[str, Any]
    """The fields of its `Grade`."""
    exported: bool = False
    """Whether it was in the sheet when that was exported."""
    beside: dict[str, Letter] | None = None
    """The exported grades of its row, if it may be just their consensus."""


def read_entries(table: pa.Table, importer: str, url: str) -> Iterator[Entry]:
    """In an exported sheet, `grades` says whose they are and `grade` holds their consensus."""
    values = read_grade_values(table, url)
    if values is None or not {"id", "ra", "item"} & set(table.column_names):
        raise InputError(
            f"{redact(url)} has the columns {', '.join(table.column_names)[:400]}; "
            "expected grade, and id or ra and dec."
        )
    if all(value is None for value in values):
        raise InputError(f"{redact(url)} holds no grades: its grade column is empty.")
    names = (("grader",), ("grades",), ("tags", "tag"), ("comment", "comments"))
    columns = [texts(table, each, url) or [None] * len(table) for each in names]
    # A name that was filled down the whole column says nothing of any one row.
    filled_down = all(columns[0])
    for row, (value, named, cell, tags, comment) in enumerate(zip(values, *columns, strict=True)):
        if _EXPORTED.sub("", cell or ""):
            raise InputError(
                f"{redact(url)} holds {cell!r} under `grades`; expected the earlier grades as they "
                "were exported, such as 'A (Ann); C (Bo)'. Type your own grade under `grade`."
            )
        earlier = {who: x for x, who in _EXPORTED.findall(cell or "")}
        yield from (Entry(row, who, {"grade": x}, exported=True) for who, x in earlier.items())
        if value is not None:
            number = None if value in VALUES.values() else value
            answer = {"grade": letter_of(value), "number": number} | _notes(tags, comment, url)
            beside = earlier if filled_down or not named else None
            yield Entry(row, _UNARMED.sub("", named or importer), answer, beside=beside)


def _notes(tags: str | None, comment: str | None, url: str) -> dict[str, Any]:
    """Words that are no tag of ours go into the comment."""
    words = re.findall(r"[^\s,;]+", (tags or "").lower().replace("artifact", "artefact"))
    others = [word for word in words if word not in TAGS]
    text = " ".join([*others, _UNARMED.sub("", comment or "")]).strip()
    if len(text) > LONGEST_COMMENT:
        raise InputError(f"{redact(url)} holds a comment of over {LONGEST_COMMENT} characters.")
    return {"tags": tuple(tag for tag in TAGS if tag in words), "comment": text}
