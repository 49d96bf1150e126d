"""Learning curves: kept as a training goes, and drawn at its end."""

import json
import logging
import math
import statistics
import time
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from lensfinder.io.files import Folder
from lensfinder.storage.catalogs import to_csv, without_nulls

TABLE, PLOT = "curves.csv", "curves.png"
REPORT_EVERY_S = 30.0
_MOST_POINTS = 200

log = logging.getLogger(__name__)


class Point(NamedTuple):
    """`loss` is the mean over the training batches since the point before."""

    step: int
    loss: float
    validation_loss: float | None = None
    validation_auc: float | None = None


class Curve:
    """The losses of one network, which resumes after `done` of its `steps`. It logs progress."""

    def __init__(
        self, work: Folder, member: int, *, done: int, steps: int, title: str = ""
    ) -> None:
        self.points = [point for point in read_curve(work, member) if point.step <= done]
        self._work, self._member, self._title = work, member, title
        self._first, self._done, self._steps = done, done, steps
        self._losses: list[float] = []
        self._started = self._reported = time.monotonic()

    def add(self, loss: float) -> None:
        self._done += 1
        self._losses.append(loss)
        if self._done == self._first + 1:
            # The first step has waited for its stamps, so says nothing of the time left.
            self._started = self._reported = time.monotonic()
        if self._done % math.ceil(self._steps / _MOST_POINTS) == 0:
            self._close_point()
        if self.points and time.monotonic() - self._reported > REPORT_EVERY_S:
            self._report()

    def save(self, *validation: float) -> None:
        """At a checkpoint, with the validation loss and AUC if there are any."""
        self._close_point()
        self.points[-1] = Point(*self.points[-1][:2], *validation)
        self._work.write(_name(self._member), json.dumps(self.points))
        self._report()

    def _close_point(self) -> None:
        if self._losses:
            self.points.append(Point(self._done, statistics.fmean(self._losses)))
            self._losses = []

    def _report(self) -> None:
        self._reported = time.monotonic()
        each_s = (self._reported - self._started) / max(self._done - self._first - 1, 1)
        left_min = (self._steps - self._done) * each_s / 60
        log.info(
            "%s%s, %.0f min left.", self._title, describe_curve(self.points, self._steps), left_min
        )


def describe_curve(points: Sequence[Point], steps: int) -> str:
    loss, last = statistics.fmean(point.loss for point in points[-10:]), points[-1]
    checked = "" if last.validation_auc is None else f", validation AUC {last.validation_auc:.3f}"
    return f"Step {last.step} of {steps}, loss {loss:.3f}{checked}"


def read_curve(work: Folder, member: int) -> list[Point]:
    return [Point(*values) for values in json.loads(work.read_if_present(_name(member)) or "[]")]


def write_curves(folder: Folder, curves: Sequence[Sequence[Point]]) -> None:
    from lensfinder.reports.plots import panels, png

    rows = [{"member": i + 1} | p._asdict() for i, points in enumerate(curves) for p in points]
    schema = dict.fromkeys(("member", *Point._fields), pa.float64())
    schema |= dict.fromkeys(("member", "step"), pa.int64())
    folder.write(TABLE, to_csv(without_nulls(pa.Table.from_pylist(rows, pa.schema(schema)))))
    validated = any(row["validation_auc"] is not None for row in rows)
    figure, row = panels(1 + validated, size=(5.0 * (1 + validated), 3.8))
    for i, points in enumerate(curves):
        row[0].plot([p.step for p in points], [p.loss for p in points], f"C{i}", lw=0.7, alpha=0.6)
        if checks := [point for point in points if point.validation_auc is not None]:
            steps, _, losses, aucs = zip(*checks, strict=True)
            row[0].plot(steps, losses, f"C{i}o", markersize=4)
            row[1].plot(steps, aucs, f"C{i}o-", markersize=4, label=f"member {i + 1}")
    row[0].set(xlabel="Step", ylabel="Cross-entropy" + " (dots: validation)" * validated)
    if validated:
        row[1].set(xlabel="Step", ylabel="Validation AUC")
        row[1].legend(frameon=False, fontsize=8, ncols=1 + len(curves) // 10)
    folder.write(PLOT, png(figure))


def _name(member: int) -> str:
    return f"curve-{member}.json"
