"""A ranking on disk: `thresholds.json`, and the candidates that it describes."""

from __future__ import annotations

import numbers
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import pyarrow as pa
from pydantic import Field, ValidationError, field_validator

from lensfinder.errors import InputError
from lensfinder.records import Options, Record
from lensfinder.storage.files import checksum, fingerprint, from_parquet

if TYPE_CHECKING:
    from lensfinder.storage.run import Run

THRESHOLDS = "thresholds.json"
CANDIDATES = "candidates.csv"
ROWS = "ranking/candidates.parquet"
KNOWN = "ranking/known_lenses.csv"


class RankSettings(Options):
    """What to select. Whatever is None has its default: see `lensfinder rank --help`."""

    fpr: tuple[Annotated[float, Field(gt=0, lt=1)], ...] | None = None
    null: str | None = None
    top: int | None = Field(default=None, ge=1)
    known: str | None = None
    match_arcsec: float = Field(default=2.0, gt=0, le=60)

    @field_validator("fpr", mode="before")
    @classmethod
    def _split(cls, rates: Any) -> Any:
        if rates is None:
            return None
        given = [rates] if isinstance(rates, str | numbers.Real) else rates
        return [part for rate in given for part in str(rate).replace(",", " ").split()] or None

    @field_validator("null", "known", mode="before")
    @classmethod
    def _path(cls, location: Any) -> Any:
        location = getattr(getattr(location, "folder", None), "url", location)
        return os.fspath(location) if isinstance(location, os.PathLike) else location


class NullRecord(Record):
    kind: Literal["survey", "simulated", "file", "run"]
    label: str
    """What the catalog's `null` column says."""
    size: int


class Threshold(Record):
    """Objects pass with `score >= threshold`. Intervals are 95% Clopper-Pearson."""

    rate: float
    top: int | None = None
    """The inspection budget, where that and not a rate set this threshold."""
    threshold: float
    null_size: int
    null_passing: int
    rate_low: float
    rate_high: float
    candidates: int
    expected_false: float
    expected_false_low: float
    expected_false_high: float
    expected_false_per_deg2: float | None


class KnownFate(Record):
    """What became of one known lens in the footprint."""

    name: str
    ra: float
    dec: float
    fate: str
    rank: int | None = None
    """Among the candidates if it is one, else among all scored objects."""
    score: float | None = None
    fpr: float | None = None
    id: str | None = None
    separation_arcsec: float | None = None


class Distributions(Record):
    """How many objects of each sample score at or above each level."""

    levels: list[float]
    survey: list[int]
    null: list[int]
    simulated: list[int]


class ScreenLoss(Record):
    rate: float
    passing: int
    """The audited objects that the committee would have passed."""
    lost: float
    """The estimated share of lenses that the screen cost, and its 95% interval's lower end."""
    lost_low: float


class ScreenCheck(Record):
    stopped: int
    audited: int
    losses: list[ScreenLoss]


class Ranking(Record):
    format_version: Literal[1] = 1
    null: NullRecord
    thresholds: list[Threshold]
    notes: list[str]
    candidates: int
    scored: int
    area_deg2: float
    settings: RankSettings
    known_listed: int
    known: list[KnownFate]
    graded_lenses: list[str]
    """The ids that grades kept out of the survey null when this ranking was made."""
    distributions: Distributions
    screen: ScreenCheck | None = None
    scores_fingerprint: str
    checksums: dict[str, str] = Field(default_factory=dict)

    def summary(self) -> list[str]:
        """Lines for a terminal."""
        lines = [f"Null: {self.null.label}, {self.null.size:,} objects."]
        for row in self.thresholds:
            name = f"top {row.top:,}" if row.top else f"rate {row.rate:g}"
            lines.append(
                f"  {name}: score >= {row.threshold:.3f}, {row.candidates:,} candidates, "
                f"{'up to' if self.null.kind == 'survey' else 'about'} {row.expected_false:,.1f} "
                f"false (95% interval on the rate: {row.rate_low:.2g} to {row.rate_high:.2g})"
            )
        if self.known_listed:
            found = sum(lens.fate == "candidate" for lens in self.known)
            lines.append(
                f"Known lenses: {len(self.known):,} of {self.known_listed:,} lie in the footprint "
                f"and {found:,} are candidates; see {KNOWN} in the run."
            )
        return lines + self.notes


@dataclass(frozen=True)
class Selection:
    """A ranking with its rows, best first. `unit` and `row` lead to each one's stamp."""

    ranking: Ranking
    rows: pa.Table


def scores_fingerprint(run: Run) -> str:
    """Changes whenever a search has changed the scores of `run`."""
    units = sorted(
        (name, sorted((k, e.checksum) for k, e in receipt.tables.items() if k != "radii"))
        for _, name, receipt in run.finished_units()
    )
    return fingerprint(units)


def stored_ranking(run: Run) -> Ranking | None:
    """The last ranking written, even if the scores have changed since."""
    try:
        return Ranking.model_validate_json(run.folder.read(THRESHOLDS))
    except (FileNotFoundError, ValidationError):
        return None


def read_selection(run: Run) -> Selection:
    """The ranking of the run's present scores."""
    current, ranking = scores_fingerprint(run), stored_ranking(run)
    data = run.folder.read_if_present(ROWS)
    if ranking is None or data is None or checksum(data) != ranking.checksums.get(ROWS):
        fault = "has no intact ranking"
    elif ranking.scores_fingerprint != current:
        fault = "has new scores since it was last ranked"
    else:
        return Selection(ranking, from_parquet(data))
    raise InputError(f"{run.folder} {fault}. Run `lensfinder rank {run.folder}` first.")
