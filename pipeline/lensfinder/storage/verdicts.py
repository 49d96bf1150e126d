"""A run's grades, matched to the objects that it has now."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from lensfinder.storage.campaigns import Campaign, Item, read_campaigns
from lensfinder.storage.crossmatch import MATCH, id_positions, nearest_objects, reaching_objects
from lensfinder.storage.grades import VALUES, Grade, GradeLog, Letter, letter_of
from lensfinder.storage.radii import Radii, stored_radii
from lensfinder.storage.run_folder import RunFolder
from lensfinder_core.purity.graders import generosities, mean_grade
from lensfinder_core.purity.sampling import covered

IS_LENS = {"A": True, "B": True, "C": None, "N": False}
# Graded places whose distances from an object differ by more than this were different objects.
SAME_PLACE_ARCSEC = 0.5


class Match(NamedTuple):
    """A scored object, and how far it is from a graded place."""

    id: str
    score: float
    separation_arcsec: float = 0.0


def match_grades(
    run: RunFolder, grades: Sequence[Grade], radii: Radii = stored_radii
) -> list[Match | None]:
    """The object at each place or, if there is none, the lens that reaches it."""
    places = pa.Table.from_pylist([{"id": act.id} | dict(act.place or {}) for act in grades], MATCH)
    found = nearest_objects(run, places).select(Match._fields).to_pylist()
    empty = np.flatnonzero([row["id"] is None for row in found])
    lenses = reaching_objects(run, places.take(empty), radii).select(Match._fields)
    for index, row in zip(empty, lenses.to_pylist(), strict=True):
        found[index] = row
    return [None if row["score"] is None else Match(**row) for row in found]


def consensus(letters: Iterable[Letter]) -> Letter:
    """The mean grade. A mean halfway between two grades takes the more doubtful."""
    return letter_of(fmean(VALUES[letter] for letter in letters))


@dataclass(frozen=True)
class Verdicts:
    by_object: dict[str, dict[str, Grade]]
    """By the present id and then by grader, the grade that counts."""
    scores: dict[str, float]
    unmatched: list[Grade]
    """Those that count for no scored object, until a search finds one at their place again."""
    checks: dict[str, dict[str, Grade]] = field(default_factory=dict)
    """Of planted lenses and repeats, by their key and then by grader."""
    campaigns: list[Campaign] = field(default_factory=list)

    @classmethod
    def read(cls, run: RunFolder, radii: Radii = stored_radii) -> Self:
        grades = GradeLog(run).standing()
        matches = match_grades(run, grades, radii)
        return replace(cls.of(grades, matches), campaigns=read_campaigns(run))

    @classmethod
    def of(cls, grades: Sequence[Grade], matches: Sequence[Match | None]) -> Self:
        """A grader's latest grade of an object counts, unless it was of a neighbour."""
        by_object: dict[str, dict[str, Grade]] = {}
        gaps: dict[tuple[str, str], float] = {}
        checks: dict[str, dict[str, Grade]] = {}
        unmatched = {}
        for act, match in zip(grades, matches, strict=True):
            if act.check:
                checks.setdefault(act.id, {})[act.grader] = act
                continue
            if match is None:
                unmatched[act.id, act.place, act.grader] = act
                continue
            key, gap = (match.id, act.grader), match.separation_arcsec
            if gap <= gaps.get(key, gap) + SAME_PLACE_ARCSEC:
                gaps[key] = gap
                by_object.setdefault(match.id, {})[act.grader] = act
        return cls(by_object, {m.id: m.score for m in matches if m}, [*unmatched.values()], checks)

    def with_systems(self, pieces: pa.Table) -> Self:
        """Give each system the grades of its pieces too, since a new model may list another."""
        by_object, scores = dict(self.by_object), dict(self.scores)
        for piece in pieces.filter(id_positions(pieces["id"], [*scores]).is_valid()).to_pylist():
            system = piece["merged_into"]
            by_object[system] = by_object[piece["id"]] | by_object.get(system, {})
            scores[system] = piece["system_score"]
            del scores[piece["id"]]
        return replace(self, by_object=by_object, scores=scores)

    def note(self) -> str | None:
        if not self.unmatched:
            return None
        return (
            f"Grades that match no scored object: {len(self.unmatched):,}. They are kept, and "
            "count again once an object is scored at their place."
        )

    def letters(self, identifier: str) -> dict[str, Letter]:
        acts = sorted(self.by_object.get(identifier, {}).items())
        return {grader: act.grade for grader, act in acts if act.grade}

    def consensus(self, identifier: str) -> Letter:
        """The mean grade, with each grader calibrated against the rest."""
        return self._mean(self.by_object[identifier])

    def says_lens(self, identifier: str) -> bool:
        return bool(IS_LENS[self.consensus(identifier)])

    @cached_property
    def generosity(self) -> dict[str, float]:
        return generosities(_values(self.by_object[key]) for key in self.scores)

    def _mean(self, acts: dict[str, Grade]) -> Letter:
        return letter_of(mean_grade(_values(acts), self.generosity))

    def items(self, kind: str, scores_fingerprint: str) -> list[Item]:
        """Of the campaigns that were drawn from these scores."""
        current = (c for c in self.campaigns if c.scores_fingerprint == scores_fingerprint)
        return [item for campaign in current for item in campaign.items if item.kind == kind]

    def sampled(self, scores_fingerprint: str) -> tuple[set[str], set[str]]:
        """The graded objects of the campaigns: those that were taken in turn, and the others.

        Past a stretch that was skipped, the graded may have been picked by their looks.
        """
        in_turn: set[str] = set()
        graded: set[str] = set()
        for campaign in self.campaigns:
            if campaign.scores_fingerprint == scores_fingerprint:
                ids = [item.id or "" for item in campaign.items if item.kind == "object"]
                places = np.flatnonzero([key in self.by_object for key in ids]) + 1
                graded.update(ids[place - 1] for place in places)
                in_turn.update(ids[place - 1] for place in places[places <= covered(places)])
        return in_turn, graded - in_turn

    def planted(self, scores_fingerprint: str) -> list[bool]:
        """For each planted lens that was graded, whether the consensus found it."""
        keys = {item.key for item in self.items("planted", scores_fingerprint)}
        return [bool(IS_LENS[self._mean(self.checks[key])]) for key in keys & self.checks.keys()]

    def notes(self, identifier: str) -> str:
        """Each grader's tags and comment."""
        acts = sorted(self.by_object[identifier].items())
        said = ((", ".join(filter(None, [*act.tags, act.comment])), who) for who, act in acts)
        return "; ".join(f"{text} ({who})" for text, who in said if text)

    def lenses(self) -> list[str]:
        """The ids whose consensus is A or B."""
        return sorted(key for key in self.by_object if self.says_lens(key))

    def added_to(self, table: pa.Table) -> pa.Table:
        """`table` with the consensus `grade` and each grader's in `grades`, and `notes`."""
        ids = list(self.by_object)
        each = ("; ".join(f"{x} ({who})" for who, x in self.letters(key).items()) for key in ids)
        columns = {"grade": map(self.consensus, ids), "grades": each, "notes": map(self.notes, ids)}
        where = id_positions(table["id"], ids)
        for name, values in columns.items():
            table = table.append_column(name, pa.array(values, pa.string()).take(where))
        return table


def _values(acts: dict[str, Grade]) -> dict[str, float]:
    return {grader: act.value for grader, act in acts.items()}


def graded_objects(run: RunFolder) -> pa.Table:
    """The scored objects that have a grade, with `is_lens`: true for A and B, null for C."""
    verdicts = Verdicts.read(run)
    ids = list(verdicts.by_object)
    parts = [part.filter(id_positions(part["id"], ids).is_valid()) for part in run.scored()]
    table = pa.concat_tables(parts) if parts else pa.table({"id": pa.array([], pa.int64())})
    table = verdicts.added_to(table)
    labels = [IS_LENS[letter] for letter in table["grade"].to_pylist()]
    return table.append_column("is_lens", pa.array(labels, pa.bool_()))
