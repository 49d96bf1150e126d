"""The stages of a search. The CLI, the Python API and the flows all go through these."""

import functools
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import batched
from typing import TYPE_CHECKING

from lensfinder.bundles.bundle import load_bundle
from lensfinder.errors import InputError, LensfinderError, redact
from lensfinder.execution.clusters import open_runner
from lensfinder.execution.runners import Kind, Runner, map_batches
from lensfinder.faults import storage_faults
from lensfinder.reports.writing import write_report
from lensfinder.searching.catalog_partition import CatalogPartition
from lensfinder.searching.costs import require_room
from lensfinder.searching.overlaps import merge_overlaps
from lensfinder.searching.planning import GroupPlan, Unit, in_tasks
from lensfinder.searching.progress import Observer, Progress
from lensfinder.searching.settings import SearchSettings
from lensfinder.searching.setup import SearchSetup, set_up
from lensfinder.searching.tasks import Outcome, process_units, record_failure
from lensfinder.selection.candidates import rank_run
from lensfinder.storage.grades import GradeLog
from lensfinder.storage.lock import Lease, locked
from lensfinder.storage.model_copies import copy_model
from lensfinder.storage.records import RUN_RECORD
from lensfinder.storage.remembered import RankSettings, remember
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.run_outputs import check_search_folder
from lensfinder.surveys.images.tiles import FileGroup

if TYPE_CHECKING:
    from distributed import Client

GROUPS_PER_TASK = 8
FAILURES_SHOWN = 10
WORKER_DIED = "the worker died each time it took this tile. If memory ran out, lower --block-px."

log = logging.getLogger(__name__)


def run_search(
    settings: SearchSettings,
    ranking: RankSettings,
    client: Client | None,
    observer: Observer | None,
) -> RunFolder:
    """The stages, in their order."""
    observer = observer or Observer()
    with ExitStack() as stack:
        search = observer.stage(
            "plan", lambda: stack.enter_context(open_search(settings, ranking, client=client))
        )
        stages: dict[str, Callable[[], None]] = {
            "score": functools.partial(search.score, observer),
            "merge": search.merge,
        }
        if settings.until == "candidates":
            stages |= {"rank": search.rank, "report": search.report}
        for name, work in stages.items():
            observer.stage(name, work)
            observer.finished(name, search.run)
        return search.run


@contextmanager
def open_search(
    settings: SearchSettings, ranking: RankSettings, *, client: Client | None = None
) -> Iterator[Search]:
    """Check the inputs, then hold the run and its workers for as long as the stages need them."""
    with storage_faults(), ExitStack() as stack:
        prepared = set_up(settings, ranking, local=not (client or settings.scheduler))
        folder, ranking = prepared.job.run, prepared.ranking
        inputs = [*prepared.survey.catalogs, ranking.known, ranking.null]
        inputs += [*prepared.survey.masks, *prepared.survey.regions]
        inputs += [url for group in prepared.survey.groups for url in group.urls]
        check_search_folder(folder, inputs, ranks=prepared.job.score, overwrite=settings.overwrite)
        lease = stack.enter_context(locked(folder))
        if not prepared.survey.catalogs:
            require_room(folder, prepared.disk_bytes())
        runner = stack.enter_context(
            open_runner(
                workers=settings.workers,
                device=prepared.job.model.device if prepared.job.score else "cpu",
                scheduler=settings.scheduler,
                client=client,
                tiny=prepared.tiny,
                share_gpus=True,
            )
        )
        for note in prepared.record.notes:
            log.info("%s", note)
        prepared, run = _begin(prepared)
        yield Search(prepared, run, runner, lease, settings.overwrite)


def _begin(prepared: SearchSetup) -> tuple[SearchSetup, RunFolder]:
    """Put into the run what must not be lost, and give the workers its own copy of the model."""
    job = prepared.job
    if job.run.exists(RUN_RECORD):
        GradeLog(RunFolder.open(job.run.url)).migrate()
    copy = copy_model(load_bundle(job.model.location), job.run)
    run = RunFolder(job.run, prepared.record).save()
    for name, data in prepared.area_files.items():
        run.folder.write(name, data)
    remember(run.folder, prepared.ranking)
    job = replace(job, model=replace(job.model, location=copy.folder.url))
    return replace(prepared, job=job), run


@dataclass
class Search:
    """A method for each stage. Each may be called again after a transient fault."""

    prepared: SearchSetup
    run: RunFolder
    runner: Runner
    lease: Lease
    overwrite: bool

    def score(self, observer: Observer | None = None) -> None:
        """Find, cut and score the objects of every tile that is not done."""
        progress = Progress(sum(group.size_bytes for group in self.prepared.survey.groups))
        succeeded, bad_input = False, True
        with storage_faults(), (observer or Observer()).progress() as watch:
            for outcome in self._outcomes(self._units(progress)):
                self.lease.require_held()
                succeeded |= outcome.error is None
                bad_input &= outcome.error is None or outcome.bad_input
                progress.advance(outcome.unit.size_bytes, outcome.objects)
                watch(progress)
            if not succeeded:
                cause = next(iter(self.run.failures().values()), "The inputs hold no image.")
                raise InputError(cause) if bad_input else LensfinderError(cause)

    def merge(self) -> None:
        """Count each object once where tiles overlap."""
        merge_overlaps(self.run, self.runner)
        self.run = self.run.save(merged=True)
        causes = list(self.run.failures().values())
        for cause in causes[:FAILURES_SHOWN]:
            log.warning("A tile failed. %s", cause)
        if len(causes) > FAILURES_SHOWN:
            log.warning("%d tiles failed in all; `lensfinder status` lists them.", len(causes))

    def rank(self) -> None:
        """Write `candidates.csv`, with Einstein radii."""
        rank_run(self.run, self.prepared.ranking, self.runner, overwrite=self.overwrite)

    def report(self) -> None:
        write_report(self.run, overwrite=self.overwrite)

    def _units(self, progress: Progress) -> Iterator[Unit]:
        """Lazily, so that scoring starts while later headers are still unread."""
        survey = self.prepared.survey
        batches = batched(survey.groups, GROUPS_PER_TASK, strict=False)
        planner = self.prepared.planner

        def on_crash(group: FileGroup) -> GroupPlan:
            errors = {group.name: f"{group.name}: {WORKER_DIED}"}
            return GroupPlan(group, planner.fingerprint(group), [], errors)

        plans = map_batches(self.runner, planner.read_headers, batches, on_crash=on_crash)
        partition = CatalogPartition(self.run, self.prepared) if survey.catalogs else None
        left_out: dict[str, str] = {}
        for plan in partition.divide(plans) if partition else plans:
            units = plan.units(partition.tiles if partition else None)
            plan.save(self.run.folder, units)
            progress.total_bytes -= 0 if units else plan.group.size_bytes
            left_out |= {item.url: item.reason for item in plan.left_out}
            yield from units
        if left_out:
            url, reason = min(left_out.items())
            message = "FITS files with no image to search: %d, such as %s (%s)."
            log.warning(message, len(left_out), redact(url), reason)
        if partition:
            self.run = partition.run

    def _outcomes(self, units: Iterable[Unit]) -> Iterator[Outcome]:
        """Each worker takes whole blocks, and scores them on what it has."""
        job = self.prepared.job
        task = functools.partial(process_units, job=job)
        prefer: Kind = "gpu" if job.score and job.model.device == "cuda" else "any"

        def on_crash(unit: Unit) -> Outcome:
            return record_failure(unit, job, f"{unit.layout.tile.name}: {WORKER_DIED}")

        return map_batches(self.runner, task, in_tasks(units), on_crash=on_crash, prefer=prefer)
