"""Every number in the report, as JSON values. Nothing here reads the run's scores again."""

from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lensfinder.errors import InputError
from lensfinder.reports.completeness import binned_completeness, recovery
from lensfinder.reports.diagnostics import clumps, unlike_training
from lensfinder.selection.candidates import provenance
from lensfinder.storage.grades import LETTERS, Letter
from lensfinder.storage.injections import read_injections
from lensfinder.storage.rankings import Ranking, Selection, Threshold
from lensfinder.storage.remembered import ReportSettings
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.verdicts import IS_LENS, Verdicts
from lensfinder_core.thresholds import (
    clopper_pearson,
    expected_purity,
    rate_of_count,
    supported_rates,
)

LensScores = NDArray[np.float32]


def report_numbers(
    run: RunFolder, selection: Selection, verdicts: Verdicts, settings: ReportSettings
) -> dict[str, Any]:
    ranking, injections = selection.ranking, read_injections(run)
    source, lenses = _lens_scores(run, injections)
    systems, prevalence = verdicts.with_systems(selection.pieces), settings.prevalence
    # All graded systems, since a rate may pass more of them than a budget lists.
    graded = [(score, systems.consensus(key)) for key, score in systems.scores.items()]
    tally = Counter(systems.added_to(selection.rows.select(["id"]))["grade"].to_pylist())
    lost = Counter(injections["lost"].drop_null().to_pylist() if injections else [])
    return {
        "provenance": provenance(run, selection),
        "null": ranking.null.model_dump(),
        "candidates": ranking.candidates,
        "listed": len(selection.rows),
        **settings.model_dump(),
        "options": f"{ranking.settings.flags()} {settings.flags()}".strip(),
        "completeness_source": source,
        "thresholds": [_choice(point, lenses, prevalence, graded) for point in ranking.thresholds],
        **run.status(),
        "failed_tiles": run.failures(),
        "notes": [*run.record.notes, *ranking.notes],
        "unlike_training": unlike_training(selection),
        "clumps": clumps(selection),
        "grades": {letter: tally[letter] for letter in LETTERS},
        "graders": sorted({grader for by in verdicts.by_object.values() for grader in by}),
        "graded_lenses_out_of_null": len(ranking.graded_lenses),
        "graded_lenses_changed": len({*ranking.graded_lenses} ^ {*verdicts.lenses()}),
        "known_listed": ranking.known_listed,
        "known": [lens.model_dump() for lens in ranking.known],
        "completeness": binned_completeness(injections, ranking.thresholds) if injections else [],
        "injections_lost": dict(lost.most_common()),
        "roc": _roc(ranking, lenses),
        "distributions": ranking.distributions.model_dump(),
    }


def _lens_scores(
    run: RunFolder, injections: pa.Table | None
) -> tuple[str | None, LensScores | None]:
    """The best sample of lenses at hand: those injected into this sky, else the model's own."""
    if injections:
        return "injected", injections["score"].to_numpy()
    with suppress(InputError):
        bundle = run.bundle()
        bands = bundle.nearest_band_set(run.record.bands)
        scores = bundle.arrays("held_out").get("lens/" + "+".join(bands))
        if scores is not None:
            return "simulated", scores
    return None, None


def _choice(
    point: Threshold,
    lenses: LensScores | None,
    prevalence: float,
    graded: list[tuple[float, Letter]],
) -> dict[str, Any]:
    """One row of the table that the reader chooses a threshold from."""
    row: dict[str, Any] = point.model_dump() | dict.fromkeys(
        ["completeness", "completeness_low", "completeness_high", "expected_purity"]
    )
    row["threshold_text"] = point.printed
    if lenses is not None:
        row |= {k: v for k, v in recovery(lenses, point.threshold).items() if k in row}
        rate = float(rate_of_count(point.null_passing, point.null_size))
        row["expected_purity"] = expected_purity(
            completeness=row["completeness"], rate=rate, prevalence=prevalence
        )
    passing = [letter for score, letter in graded if score >= point.threshold]
    count, real = len(passing), sum(bool(IS_LENS[letter]) for letter in passing)
    low, high = clopper_pearson(real, count)
    return row | {
        "graded": count,
        "graded_lenses": real,
        "measured_purity": real / count if count else None,
        "measured_purity_low": float(low) if count else None,
        "measured_purity_high": float(high) if count else None,
    }


def _roc(ranking: Ranking, lenses: LensScores | None) -> list[dict[str, float]]:
    if lenses is None:
        return []
    spread = ranking.distributions
    return [
        {"threshold": level, "rate": passing / ranking.null.size}
        | {k: v for k, v in recovery(lenses, level).items() if k.startswith("completeness")}
        for level, passing in zip(spread.levels, spread.null, strict=True)
        if supported_rates([passing / ranking.null.size], ranking.null.size)
    ]
