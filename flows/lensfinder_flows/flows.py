"""The flows. Each runs a command, and shows its result as artifacts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from astropy.table import Table

import lensfinder
from lensfinder.errors import LensfinderError
from lensfinder.run import Run
from lensfinder.searching.progress import Observer, Watcher
from lensfinder.selection.candidates import read_candidates
from lensfinder.storage.remembered import RankSettings
from lensfinder.storage.run_folder import RunFolder
from lensfinder_flows import artifacts
from lensfinder_flows.parameters import flow_of
from lensfinder_flows.tasks import run_stage


class _StagesAsTasks(Observer):
    def stage[Result](self, name: str, work: Callable[[], Result]) -> Result:
        return run_stage(name, work)

    def finished(self, name: str, run: RunFolder) -> None:
        if name == "merge":
            artifacts.show_status(run)
        elif name == "rank":
            artifacts.show_thresholds(run)
            artifacts.show_table("candidates", read_candidates(run), "The best candidates")

    @contextmanager
    def progress(self) -> Iterator[Watcher]:
        bar = artifacts.ProgressBar()
        yield bar
        bar.show(1.0)


@flow_of(lensfinder.search)
def search_survey(search: partial[Run]) -> Run:
    """Search survey images for lenses. Run it again to resume, or to take in new tiles.

    If a tile fails, the others are ranked and the flow fails.
    """
    run = search(observer=_StagesAsTasks())
    if failures := run.failures():
        raise LensfinderError(
            f"{len(failures):,} of the tiles failed, and the others are finished. "
            f"The first: {next(iter(failures.values()))}"
        )
    return run


@flow_of(lensfinder.fit)
def fit_lenses(fit: partial[Table]) -> Table:
    """Fit mass models to a run's candidates or to cutouts, as `lensfinder fit`."""
    table = run_stage("fit", fit)
    artifacts.show_table("mass-models", table, "The fitted objects")
    return table


@flow_of(lensfinder.export)
def export_catalog(export: partial[Table]) -> Table:
    """Write a run's candidates in the format of the extension of `out`, as `lensfinder export`."""
    table = run_stage("export", export)
    artifacts.show_table("exported", table, "The exported catalog")
    return table


@flow_of(lensfinder.rank, lensfinder.report)
def threshold_report(rank: partial[Table], report: partial[Table]) -> Table:
    """Write a run's report.html, as `lensfinder report`.

    With an option of `lensfinder rank`, the run is first ranked again. `clear` is that of `rank`.
    """
    if any(rank.keywords.get(name) is not None for name in RankSettings.model_fields):
        run_stage("rank", rank)
    thresholds = run_stage("report", partial(report, clear=None))
    artifacts.show_thresholds(RunFolder.open(report.keywords["run"]))
    return thresholds


@flow_of(lensfinder.train)
def train_model(train: partial[Table]) -> Table:
    """Train a model into the folder `out`, as `lensfinder train`. Run it again to resume."""
    model = run_stage("train", train)
    artifacts.show_card(train.keywords["out"])
    return model


@flow_of(lensfinder.adapt)
def adapt_model(adapt: partial[Table]) -> Table:
    """Fine-tune a run's model on its survey into the new folder `out`, as `lensfinder adapt`."""
    trial = run_stage("adapt", adapt)
    artifacts.show_table("trial", trial, f"The adapted model is {trial.meta['verdict']}")
    artifacts.show_card(adapt.keywords["out"])
    return trial
