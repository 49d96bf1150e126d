"""A ranking on disk: `thresholds.json`, and the candidates that it describes."""

from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
from pydantic import Field, ValidationError

from lensfinder.errors import InputError
from lensfinder.io.files import checksum, fingerprint, from_parquet
from lensfinder.records import Record
from lensfinder.storage.records import THRESHOLDS
from lensfinder.storage.remembered import RankSettings
from lensfinder.storage.run_folder import RunFolder

CANDIDATES = "candidates.csv"
RANKED_ROWS = "ranking/candidates.parquet"
PIECES = "ranking/pieces.parquet"
PIECE = pa.schema({"id": pa.string(), "merged_into": pa.string(), "system_score": pa.float32()})
KNOWN_TABLE = "ranking/known_lenses.csv"
KNOWN_PLACES = "ranking/known_places.parquet"
FROM_SCORES = (
    "A count from the scores is an estimate: impostors can only inflate it, and it is too low if "
    "real lenses score lower than simulated ones. Grades measure it."
)


class NullRecord(Record):
    kind: Literal["survey", "simulated", "file", "run"]
    label: str
    """What the catalog's `null` column says."""
    size: int


class LensCount(Record):
    """The lenses above a cut and below it, with 95% intervals. None where nothing tells."""

    lenses: float | None = None
    lenses_low: float | None = None
    lenses_high: float | None = None
    lenses_from: Literal["scores", "grades"] | None = None
    purity: float | None = None
    purity_low: float | None = None
    purity_high: float | None = None
    lenses_missed: float | None = None
    lenses_missed_low: float | None = None
    lenses_missed_high: float | None = None
    true_rate: float | None = None
    """The false-positive rate with the lenses taken out, which needs a graded sample."""
    true_rate_low: float | None = None
    true_rate_high: float | None = None


class Threshold(LensCount):
    """Objects pass with `score >= threshold`. The rate's interval is 95% Clopper-Pearson."""

    rate: float
    top: int | None = None
    """The inspection budget, where that and not a rate set this threshold."""
    threshold: float
    threshold_text: str | None = None
    """In as few digits as select the same objects."""
    null_size: int
    null_passing: int
    rate_low: float
    rate_high: float
    candidates: int
    expected_false: float
    expected_false_low: float
    expected_false_high: float
    expected_false_per_deg2: float | None
    threshold_without_lenses: float | None = None
    """Where the rate would cut, if lenses in the survey null are what sets this threshold."""
    candidates_without_lenses: int | None = None

    @property
    def printed(self) -> str:
        return self.threshold_text or repr(self.threshold)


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
    systems: list[int] | None = None
    """The survey's, less the pieces of candidates. Release 0.1.0 stored none."""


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
    """0 where nothing passes and the best objects are listed regardless."""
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
        lines = [f"Options: {flags}"] if (flags := self.settings.flags()) else []
        lines += [f"Null: {self.null.label}, {self.null.size:,} objects."]
        for row in self.thresholds:
            name = f"top {row.top:,}" if row.top else f"rate {row.rate:g}"
            false = (
                f"{'up to' if self.null.kind == 'survey' else 'about'} {row.expected_false:,.1f}"
            )
            lines.append(
                f"  {name}: score >= {row.printed}, {row.candidates:,} candidates, {false} "
                f"false (95% interval on the rate: {row.rate_low:.2g} to {row.rate_high:.2g})"
            )
            if row.lenses is not None and row.candidates:
                lines.append(
                    f"    about {row.lenses:,.0f} are lenses ({row.lenses_low:,.0f} to "
                    f"{row.lenses_high:,.0f}), from the {row.lenses_from}"
                )
        if any(row.lenses_from == "scores" for row in self.thresholds):
            lines.append(FROM_SCORES)
        if own := next((r for r in self.thresholds if r.candidates_without_lenses), None):
            lines.append(
                f"Lenses are setting their own threshold. Without them in the null, the rate "
                f"{own.rate:g} would cut at {own.threshold_without_lenses:.2f}, which is "
                f"--top {own.candidates_without_lenses}."
            )
        if self.known_listed:
            found = sum(lens.fate == "candidate" for lens in self.known)
            lines.append(
                f"Known lenses: {len(self.known):,} of {self.known_listed:,} lie in the footprint "
                f"and {found:,} are candidates; see {KNOWN_TABLE} in the run."
            )
        return lines + self.notes


@dataclass(frozen=True)
class Selection:
    """A ranking with its rows, best first. `unit` and `row` lead to each one's stamp."""

    ranking: Ranking
    rows: pa.Table
    pieces: pa.Table
    """The detections that were merged into a system, listed or not: see `PIECE`."""


def scores_fingerprint(run: RunFolder) -> str:
    """Changes whenever a search has changed the scores of `run`."""
    units = sorted(
        (name, sorted((k, e.checksum) for k, e in receipt.tables.items() if k != "radii"))
        for _, name, receipt in run.finished_units()
    )
    return fingerprint(units)


def stored_ranking(run: RunFolder) -> Ranking | None:
    """The last ranking written, even if the scores have changed since."""
    try:
        return Ranking.model_validate_json(run.folder.read(THRESHOLDS))
    except FileNotFoundError, ValidationError:
        return None


def current_ranking(run: RunFolder) -> Ranking | None:
    ranking = stored_ranking(run)
    return ranking if ranking and ranking.scores_fingerprint == scores_fingerprint(run) else None


def read_selection(run: RunFolder) -> Selection:
    """The ranking of the run's present scores."""
    current, ranking = scores_fingerprint(run), stored_ranking(run)
    sums = ranking.checksums if ranking else {}
    # Release 0.1.0 stored no pieces.
    files = {
        n: run.folder.read_if_present(n) or b"" for n in (RANKED_ROWS, *sums.keys() & {PIECES})
    }
    if ranking is None or any(checksum(data) != sums.get(name) for name, data in files.items()):
        fault = "has no intact ranking"
    elif ranking.scores_fingerprint != current:
        fault = "has new scores since it was last ranked"
    else:
        pieces = from_parquet(files[PIECES]) if PIECES in files else PIECE.empty_table()
        return Selection(ranking, from_parquet(files[RANKED_ROWS]), pieces)
    raise InputError(f"{run.folder} {fault}. Run `lensfinder rank {run.folder}` first.")
