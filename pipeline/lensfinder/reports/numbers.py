"""Every number in the report, as JSON values. Nothing here reads the run's scores again."""

from collections import Counter
from typing import Any

import pyarrow as pa

from lensfinder.reports.comparison import comparison
from lensfinder.reports.completeness import binned_completeness, recovery
from lensfinder.reports.diagnostics import clumps, unlike_training
from lensfinder.reports.graders import grader_rows
from lensfinder.reports.truth import demo_truth
from lensfinder.selection.candidates import provenance
from lensfinder.selection.lens_counts import LensCounts, LensScores, simulated_lenses
from lensfinder.storage.grades import LETTERS, Letter
from lensfinder.storage.injections import read_injections, visible
from lensfinder.storage.rankings import Ranking, Selection, Threshold
from lensfinder.storage.remembered import ReportSettings
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.verdicts import IS_LENS, Verdicts
from lensfinder_core.thresholds import expected_purity, rate_of_count, supported_rates

BUDGET_KEYS = {"lenses", "lenses_low", "lenses_high", "lenses_from"}


def report_numbers(
    run: RunFolder, selection: Selection, verdicts: Verdicts, settings: ReportSettings
) -> dict[str, Any]:
    ranking, injections = selection.ranking, read_injections(run)
    counts = LensCounts(run, selection, verdicts)
    lenses = injections["score"].to_numpy() if injections else simulated_lenses(run)
    source = None if lenses is None else "injected" if injections else "simulated"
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
        "thresholds": [_choice(point, lenses, prevalence, graded) for point in counts.thresholds()],
        "graded_down_to": counts.covered,
        "learned": "learned_score" in selection.rows.column_names,
        "budget": _budget(counts),
        "truth": _truth(run, selection),
        **run.status(),
        "failed_tiles": run.failures(),
        "notes": [*run.record.notes, *ranking.notes],
        "unlike_training": unlike_training(selection),
        "clumps": clumps(selection),
        "grades": {letter: tally[letter] for letter in LETTERS},
        "graders": sorted({grader for by in verdicts.by_object.values() for grader in by}),
        "by_grader": grader_rows(systems),
        "graded_lenses_out_of_null": len(ranking.graded_lenses),
        "graded_lenses_changed": len({*ranking.graded_lenses} ^ {*verdicts.lenses()}),
        "known_listed": ranking.known_listed,
        "known": [lens.model_dump() for lens in ranking.known],
        "completeness": binned_completeness(injections, ranking.thresholds) if injections else [],
        "injections_invisible": _invisible(injections),
        "injections_lost": dict(lost.most_common()),
        "comparison": comparison(run, selection, verdicts),
        "roc": _roc(ranking, lenses),
        "distributions": ranking.distributions.model_dump(),
    }


def _budget(counts: LensCounts) -> list[dict[str, Any]]:
    """What inspecting the best few would give, for every length of list."""
    tops = counts.cuts[1:].tolist()
    return [
        {"top": top, "threshold": threshold} | counts.at(top).model_dump(include=BUDGET_KEYS)
        for top, threshold in zip(tops, counts.ladder.thresholds(tops).tolist(), strict=True)
    ]


def _invisible(injections: pa.Table | None) -> int:
    return len(injections) - len(visible(injections)) if injections else 0


def _truth(run: RunFolder, selection: Selection) -> dict[str, Any] | None:
    if (truth := demo_truth(run, selection.rows)) is None:
        return None
    planted, lens = truth
    found = {*lens[: selection.ranking.candidates].tolist()} - {-1}
    ranks = selection.rows["rank"].filter(lens >= 0).to_pylist()
    return {"planted": planted, "among_candidates": len(found), "ranks": ranks}


def _choice(
    point: Threshold,
    lenses: LensScores | None,
    prevalence: float | None,
    graded: list[tuple[float, Letter]],
) -> dict[str, Any]:
    """One row of the table that the reader chooses a threshold from."""
    row: dict[str, Any] = point.model_dump() | dict.fromkeys(
        ["completeness", "completeness_low", "completeness_high"]
    )
    row |= {"threshold_text": point.printed, "expected_purity": point.purity}
    if lenses is not None:
        row |= {k: v for k, v in recovery(lenses, point.threshold).items() if k in row}
    if lenses is not None and prevalence:
        rate = float(rate_of_count(point.null_passing, point.null_size))
        row["expected_purity"] = expected_purity(
            completeness=row["completeness"], rate=rate, prevalence=prevalence
        )
    for name in ("purity", "purity_low", "purity_high"):
        row[f"measured_{name}"] = row[name] if point.lenses_from == "grades" else None
    passing = [letter for score, letter in graded if score >= point.threshold]
    return row | {"graded": len(passing), "graded_lenses": sum(bool(IS_LENS[x]) for x in passing)}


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
