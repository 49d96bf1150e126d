"""Grades: a file for each save, never changed or removed, so graders cannot collide.

A grade belongs to a place. Ids change with the catalog and the astrometry, and places do not.
"""

from __future__ import annotations

import os
import time
import uuid
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

from pydantic import Field, StringConstraints, TypeAdapter, ValidationError

from lensfinder.errors import DamagedRunError
from lensfinder.records import Record
from lensfinder.storage.crossmatch import Place
from lensfinder.storage.files import Folder
from lensfinder.storage.grade_migration import places_of_ids

if TYPE_CHECKING:
    from lensfinder.storage.run import Run

FOLDER = "grades"
LONGEST_NAME = 200
Letter = Literal["A", "B", "C", "N"]
LETTERS: tuple[Letter, ...] = ("A", "B", "C", "N")
Stored = TypeVar("Stored")


class Grade(Record):
    """One act of one grader. A `grade` of None undoes that grader's last grade of the place."""

    id: str
    """The object's id at the time."""
    place: Place | None = None
    """Release 0.1.0 stored none; `GradeLog` supplies it."""
    grader: Annotated[
        str, StringConstraints(strip_whitespace=True, min_length=1, max_length=LONGEST_NAME)
    ]
    grade: Letter | None
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))


_SAVE = TypeAdapter(list[Grade])
_PLACES = TypeAdapter(dict[str, dict[str, Place]])
"""By the name of a save that has no places, and then by id."""


def record_grades(run_folder: Folder, grades: Sequence[Grade]) -> None:
    """Add `grades`, all or none. They are on the disk, not just in its cache, on return."""
    # Names give the order of saves, even where one machine's clock is behind another's.
    last = max((int(name[:20]) for name in _saves(run_folder / FOLDER)), default=0)
    data = _SAVE.dump_json(list(grades), indent=1)
    _add_file(run_folder, f"{max(time.time_ns(), last + 1):020d}", data)


def _add_file(run_folder: Folder, prefix: str, data: bytes) -> None:
    folder, name = run_folder / FOLDER, f"{prefix}-{uuid.uuid4().hex[:8]}.json"
    folder.write(name, data + b"\n")
    if folder.is_local and os.name == "posix":
        for path in (f"{folder.path}/{name}", folder.path, run_folder.path):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


class GradeLog:
    """Reads a run's grades. Asked again, it fetches only the saves that are new."""

    def __init__(self, run: Run) -> None:
        self._run, self._folder = run, run.folder / FOLDER
        self._read: dict[str, list[Grade]] = {}
        self._unsaved: dict[str, dict[str, Place]] = {}

    def acts(self) -> list[Grade]:
        """Every grade and undo, oldest first, each with its place."""
        new = {n: self._load(n, _SAVE) for n in _saves(self._folder) if n not in self._read}
        placeless = {n: {act.id for act in acts if not act.place} for n, acts in new.items()}
        places = self._places({name: ids for name, ids in placeless.items() if ids})
        for name, acts in new.items():
            self._read[name] = [
                act if act.place else act.model_copy(update={"place": places[name][act.id]})
                for act in acts
            ]
        return [grade for name in sorted(self._read) for grade in self._read[name]]

    def standing(self) -> list[Grade]:
        """The grades that were not undone, oldest first."""
        acts = self.acts()
        stacks: dict[object, list[int]] = defaultdict(list)
        for index, act in enumerate(acts):
            stack = stacks[act.id, act.place, act.grader]
            if act.grade:
                stack.append(index)
            elif stack:
                stack.pop()
        return [acts[index] for index in sorted(i for stack in stacks.values() for i in stack)]

    def migrate(self) -> None:
        """Store the places of grades that have none, while their ids still mean the same."""
        self.acts()
        if self._unsaved:
            data = _PLACES.dump_json(self._unsaved, indent=1, exclude_defaults=True)
            _add_file(self._run.folder, "places", data)
            self._unsaved = {}

    def _places(self, saves: dict[str, set[str]]) -> dict[str, dict[str, Place]]:
        stored: dict[str, dict[str, Place]] = {}
        for name in self._folder.names() if saves else ():
            if name.startswith("places-") and name.endswith(".json"):
                stored |= self._load(name, _PLACES)
        if rest := {name: ids for name, ids in saves.items() if name not in stored}:
            found = places_of_ids(self._run, set().union(*rest.values()))
            self._unsaved |= {name: {key: found[key] for key in ids} for name, ids in rest.items()}
        return self._unsaved | stored

    def _load(self, name: str, content: TypeAdapter[Stored]) -> Stored:
        try:
            return content.validate_json(self._folder.read(name))
        except ValidationError as error:
            raise DamagedRunError(
                f"{self._folder}/{name} no longer holds grades. Restore it from a copy, or move "
                "it out of the folder to go on without it."
            ) from error


def _saves(folder: Folder) -> list[str]:
    return [name for name in folder.names() if name[:20].isdigit() and name.endswith(".json")]
