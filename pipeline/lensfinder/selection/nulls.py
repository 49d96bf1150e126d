"""The sample of non-lenses that turns a score into a false-positive rate."""

from __future__ import annotations

from dataclasses import dataclass

from lensfinder.errors import InputError, redact
from lensfinder.selection.census import Census, take_census
from lensfinder.selection.known import KnownLenses
from lensfinder.selection.simulated import simulated_null
from lensfinder.storage.files import Folder
from lensfinder.storage.options import NAMED_NULLS, RankSettings
from lensfinder.storage.rankings import NullRecord, stored_ranking
from lensfinder.storage.records import RUN_RECORD, RunRecord
from lensfinder.storage.run import Run
from lensfinder.storage.verdicts import Verdicts
from lensfinder_core.thresholds import ScoreChunks, null_size_needed, supported_rates

DEFAULT_RATES = (1e-2, 1e-3, 1e-4)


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
        _require_alike(record, Run.open(settings.null))
    else:
        from lensfinder.selection.null_tables import names_the_model, read_non_lenses

        names_the_model(read_non_lenses(settings.null), settings.null, record.model)


def _is_run(url: str) -> bool:
    folder = Folder(url)
    if not folder.exists(RUN_RECORD) and not folder.fs.isfile(folder.path):
        raise InputError(
            f"--null is {redact(url)}; expected survey, simulated, a table file or another run."
        )
    return folder.exists(RUN_RECORD)


def choose_null(run: Run, settings: RankSettings, census: Census, known: KnownLenses) -> Null:
    choice = settings.null
    too_small = not supported_rates(DEFAULT_RATES, census.ordinary.size)
    if choice == "simulated" or (choice is None and too_small and not settings.fpr):
        scores, note = simulated_null(run)
        record = NullRecord(kind="simulated", label="simulated", size=len(scores))
        return Null(record, [scores], note)
    if choice is None or choice == "survey":
        record = NullRecord(kind="survey", label="survey", size=census.ordinary.size)
        return Null(record, census.ordinary)
    name = redact(choice).rstrip("/").rpartition("/")[2]
    if _is_run(choice):
        spool = _other_census(run, Run.open(choice), known).ordinary
        return Null(NullRecord(kind="run", label=f"run:{name}", size=spool.size), spool)
    from lensfinder.selection.null_tables import read_null_scores

    scores, note = read_null_scores(choice, run, settings.match_arcsec)
    return Null(NullRecord(kind="file", label=f"file:{name}", size=len(scores)), [scores], note)


def _require_alike(record: RunRecord, other: Run) -> None:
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


def _other_census(run: Run, other: Run, known: KnownLenses) -> Census:
    _require_alike(run.record, other)
    ranking = stored_ranking(other)
    both = KnownLenses([*known.lenses, *(ranking.known if ranking else [])], known.match_arcsec)
    return take_census(other, both, Verdicts.read(other).lenses())
