"""The sample of non-lenses that turns a score into a false-positive rate."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lensfinder.errors import InputError, redact
from lensfinder.io.files import Folder
from lensfinder.selection.known import KnownLenses
from lensfinder.selection.null_tables import names_the_model, read_non_lenses, read_null_scores
from lensfinder.selection.score_spool import RunScores, spool_scores
from lensfinder.storage.rankings import (
    Distributions,
    NullRecord,
    Ranking,
    current_ranking,
    read_selection,
    stored_ranking,
)
from lensfinder.storage.records import RUN_RECORD, RunRecord
from lensfinder.storage.remembered import NAMED_NULLS, RankSettings
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.verdicts import Verdicts
from lensfinder_core.thresholds import (
    ScoreChunks,
    count_at_least,
    null_size_needed,
    supported_rates,
)

DEFAULT_RATES = (1e-2, 1e-3, 1e-4)
LEVELS = 241
FROM_RANKING = (
    "The model is gone, so its simulated rates are read off the run's earlier ranking. They are "
    "the same for the earlier thresholds and candidates, and slightly high between them."
)


@dataclass(frozen=True)
class Null:
    record: NullRecord
    scores: ScoreChunks
    note: str | None = None

    def rates(self, settings: RankSettings) -> list[float]:
        """The rates to cut at, loosest first: those asked for, or the defaults it supports."""
        size = self.record.size
        rates = sorted(set(settings.fpr or DEFAULT_RATES), reverse=True)
        supported = supported_rates(rates, size)
        if supported == rates or (not settings.fpr and (supported or (settings.top and size))):
            return supported
        rate = rates[-1] if settings.fpr else rates[0]
        raise InputError(
            f"A false-positive rate of {rate:g} needs at least {null_size_needed(rate)} objects in "
            f"the null, and the {self.record.label} null has {size}. The scores are kept: use "
            "`lensfinder rank` with a higher --fpr, a larger --null, or --top N."
        )


def check_inputs(settings: RankSettings, record: RunRecord) -> None:
    """Refuse a wrong `known` or `null` now, and not after hours of scoring."""
    KnownLenses.read(settings.known, settings.match_arcsec)
    if settings.null is None or settings.null in NAMED_NULLS:
        return
    if _is_run(settings.null):
        _require_alike(record, RunFolder.open(settings.null))
    else:
        names_the_model(read_non_lenses(settings.null), settings.null, record.model)


def _is_run(url: str) -> bool:
    folder = Folder(url)
    if not folder.exists(RUN_RECORD) and not folder.fs.isfile(folder.path):
        raise InputError(
            f"--null is {redact(url)}; expected survey, simulated, a table file or another run."
        )
    return folder.exists(RUN_RECORD)


def choose_null(
    run: RunFolder, settings: RankSettings, spooled: RunScores, known: KnownLenses
) -> Null:
    choice = settings.null
    too_small = not supported_rates(DEFAULT_RATES, spooled.ordinary.size)
    if choice == "simulated" or (choice is None and too_small and not settings.fpr):
        scores, note = simulated_null(run)
        record = NullRecord(kind="simulated", label="simulated", size=len(scores))
        return Null(record, [scores], note)
    if choice is None or choice == "survey":
        record = NullRecord(kind="survey", label="survey", size=spooled.ordinary.size)
        return Null(record, spooled.ordinary)
    name = redact(choice).rstrip("/").rpartition("/")[2]
    if _is_run(choice):
        spool = _other_scores(run, RunFolder.open(choice), known).ordinary
        return Null(NullRecord(kind="run", label=f"run:{name}", size=spool.size), spool)

    scores, note = read_null_scores(choice, run, settings.match_arcsec)
    return Null(NullRecord(kind="file", label=f"file:{name}", size=len(scores)), [scores], note)


def _require_alike(record: RunRecord, other: RunFolder) -> None:
    if other.record.model.fingerprint != record.model.fingerprint:
        raise InputError(
            f"{other.folder} was scored by another model than this run, so its scores say nothing "
            "of these rates. Search both with the same --model; `lensfinder status` gives the "
            "folder of a run's own."
        )
    if set(other.record.bands) != set(record.bands):
        raise InputError(
            f"{other.folder} was scored in the bands {', '.join(other.record.bands)} and "
            f"this run in {', '.join(record.bands)}. Give a null in the same bands."
        )


def _other_scores(run: RunFolder, other: RunFolder, known: KnownLenses) -> RunScores:
    _require_alike(run.record, other)
    ranking = stored_ranking(other)
    both = KnownLenses([*known.lenses, *(ranking.known if ranking else [])], known.match_arcsec)
    lenses = Verdicts.read(other).lenses()
    if current_ranking(other):
        selection = read_selection(other)
        named = selection.rows.filter(selection.rows["known"].is_valid())
        lenses += [*selection.pieces["id"].to_pylist(), *map(str, named["id"].to_pylist())]
    return spool_scores(other, both, lenses)


def simulated_null(run: RunFolder) -> tuple[NDArray[np.float32], str | None]:
    """The scores, and a note if they are not the model's own."""
    ranking = None if run.find_bundle() else current_ranking(run)
    if ranking and ranking.distributions.simulated[0]:
        return _rebuilt(run, ranking), FROM_RANKING
    return run.bundle().null_scores(run.record.bands), None


def distributions(run: RunFolder, survey: ScoreChunks, null: ScoreChunks) -> Distributions:
    samples, bundle = {"survey": survey, "null": null, "simulated": []}, run.find_bundle()
    if not bundle and (earlier := current_ranking(run)):
        # Its counts are all that is left of the model's simulated non-lenses.
        levels = earlier.distributions.levels
        counts = {key: count_at_least(samples[key], levels).tolist() for key in ("survey", "null")}
        return earlier.distributions.model_copy(update=counts)
    if bundle:
        with suppress(InputError):
            samples["simulated"] = [bundle.null_scores(run.record.bands)]
    ends = [(c.min(), c.max()) for chunks in samples.values() for c in chunks if len(c)]
    levels = np.linspace(np.min(ends), np.max(ends) + 1, LEVELS).astype(np.float32).tolist()
    counts = {name: count_at_least(chunks, levels).tolist() for name, chunks in samples.items()}
    return Distributions(levels=levels, **counts)


def _rebuilt(run: RunFolder, ranking: Ranking) -> NDArray[np.float32]:
    """Scores as high as the stored counts allow, so that no rate is understated."""
    levels, counts = [*ranking.distributions.levels], [*ranking.distributions.simulated]
    if ranking.null.kind == "simulated":
        rows = read_selection(run).rows
        levels += [point.threshold for point in ranking.thresholds] + rows["score"].to_pylist()
        counts += [point.null_passing for point in ranking.thresholds]
        counts += [round(rate * ranking.null.size) for rate in rows["fpr"].to_pylist()]
    order = np.lexsort((counts, levels))
    above = np.minimum.accumulate(np.array(counts)[order])
    just_under = np.nextafter(np.array(levels, np.float32)[order], np.float32(-np.inf))
    return np.repeat(just_under, -np.diff(above, prepend=ranking.distributions.simulated[0]))
