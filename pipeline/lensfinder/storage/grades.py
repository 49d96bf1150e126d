"""Grades: a file for each save, never changed or removed, so graders cannot collide.

A grade belongs to a place. Ids change with the catalog and the astrometry, and places do not.
"""

import os
import time
import unicodedata
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Literal, get_args

import pyarrow as pa
from pydantic import Field, StringConstraints, TypeAdapter, ValidationError

from lensfinder.errors import DamagedRunError
from lensfinder.io.files import Folder, from_parquet
from lensfinder.records import Record
from lensfinder.storage.crossmatch import Place, id_positions
from lensfinder.storage.rankings import RANKED_ROWS
from lensfinder.storage.run_folder import RunFolder
from lensfinder_core.purity.graders import steps_below_sure

FOLDER = "grades"
LONGEST_NAME = 200
LONGEST_COMMENT = 1000
Letter = Literal["A", "B", "C", "N"]
LETTERS: tuple[Letter, ...] = ("A", "B", "C", "N")
VALUES: dict[Letter, float] = {"A": 3, "B": 2, "C": 1, "N": 0}
Tag = Literal["ring", "spiral", "merger", "artefact"]
TAGS: tuple[Tag, ...] = get_args(Tag)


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
    number: float | None = Field(default=None, ge=0, le=3)
    """The grade as it was imported, if that was a number."""
    tags: tuple[Tag, ...] = ()
    comment: str = Field(default="", max_length=LONGEST_COMMENT)
    check: bool = False
    """Whether `id` is the key of a campaign's planted lens or repeat. It grades no object."""

    @property
    def value(self) -> float:
        """From 3 for A to 0 for N."""
        return VALUES[self.grade or "N"] if self.number is None else self.number


_SAVE = TypeAdapter(list[Grade])
_PLACES = TypeAdapter(dict[str, dict[str, Place]])
"""By the name of a save that has no places, and then by id."""


def letter_of(value: float) -> Letter:
    return LETTERS[steps_below_sure(value)]


def usual_spelling(name: str, graders: Iterable[str]) -> str:
    """The first of `graders` that is `name` but for case and spacing, unless one is just that."""

    def plain(text: str) -> list[str]:
        return unicodedata.normalize("NFKC", text).casefold().split()

    alike = [grader for grader in graders if plain(grader) == plain(name)]
    return alike[0] if alike and name not in alike else name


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

    def __init__(self, run: RunFolder) -> None:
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
            found = _places_of_ids(self._run, set().union(*rest.values()))
            self._unsaved |= {name: {key: found[key] for key in ids} for name, ids in rest.items()}
        return self._unsaved | stored

    def _load[Stored](self, name: str, content: TypeAdapter[Stored]) -> Stored:
        try:
            return content.validate_json(self._folder.read(name))
        except ValidationError as error:
            raise DamagedRunError(
                f"{self._folder}/{name} no longer holds grades. Restore it from a copy, or move "
                "it out of the folder to go on without it."
            ) from error


def _saves(folder: Folder) -> list[str]:
    return [name for name in folder.names() if name[:20].isdigit() and name.endswith(".json")]


def _places_of_ids(run: RunFolder, ids: set[str]) -> dict[str, Place]:
    """For the grades that release 0.1.0 stored by id alone."""
    found: dict[str, Place] = {}
    for table in _tables_of_objects(run):
        for row in table.filter(id_positions(table["id"], list(ids)).is_valid()).to_pylist():
            found.setdefault(str(row["id"]), Place.of(row))
        if len(found) == len(ids):
            break
    return {key: found.get(key) or _spelled_place(key) for key in ids}


def _tables_of_objects(run: RunFolder) -> Iterator[pa.Table]:
    """What graders were last shown, then the tiles' objects. The search may be unfinished."""
    columns = ["id", *Place.model_fields]
    with suppress(FileNotFoundError, pa.ArrowInvalid):
        yield from_parquet(run.folder.read(RANKED_ROWS), columns)
    tiles = {unit: tile.name for tile in run.tile_records() for unit in tile.units}
    # Units of tiles that the latest command left out come last.
    for name in [*tiles, *sorted({*(run.folder / "units").names()} - {*tiles})]:
        unit = run.unit(name)
        with suppress(DamagedRunError):
            table = unit.read_table(unit.required_receipt(), "objects", columns)
            tile = pa.repeat(pa.scalar(tiles.get(name), pa.string()), len(table))
            yield table.append_column("tile", tile)


def _spelled_place(identifier: str) -> Place:
    """The id that release 0.1.0 gave a detection spells its position, to 0.0001 degrees."""
    ra, dec = divmod(int(identifier), 10**7) if identifier.isdecimal() else (0, 0)
    spelled = 0 < ra < 3_600_000 and dec <= 1_800_000
    return Place(ra=ra / 1e4, dec=dec / 1e4 - 90) if spelled else Place()
