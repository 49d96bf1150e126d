"""What a flow run shows in Prefect: a progress bar and short tables."""

import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Any
from uuid import UUID

import httpx
from astropy.table import Table
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)

from lensfinder.errors import redact_text, redact_values
from lensfinder.io.files import Folder
from lensfinder.searching.progress import Progress
from lensfinder.storage.rankings import stored_ranking
from lensfinder.storage.run_folder import RunFolder
from lensfinder.training.cards import CARD

ROWS_SHOWN = 100
PROGRESS_INTERVAL_S = 5.0


class ProgressBar:
    def __init__(self) -> None:
        self._artifact = UUID(str(create_progress_artifact(0.0, key="progress")))
        self._due = 0.0
        self.description = "Nothing to do."

    def __call__(self, progress: Progress) -> None:
        self.description = str(progress)
        if time.monotonic() >= self._due:
            self.show(progress.fraction)

    def show(self, fraction: float) -> None:
        # Hours of searching must not end because the Prefect server was restarted.
        with suppress(httpx.HTTPError):
            update_progress_artifact(self._artifact, 100 * fraction, self.description)
        self._due = time.monotonic() + PROGRESS_INTERVAL_S


def show_rows(key: str, rows: Iterable[dict[str, Any]], description: str) -> None:
    if shown := list(islice(rows, ROWS_SHOWN)):
        table = redact_values(shown)
        create_table_artifact(table, key=key, description=description)


def show_table(key: str, table: Table, description: str) -> None:
    columns = {name: table[name][:ROWS_SHOWN].tolist() for name in table.colnames}
    if "id" in columns:
        # A browser would round ids above 2**53.
        columns["id"] = list(map(str, columns["id"]))
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    show_rows(key, rows, f"{description}: {min(len(table), ROWS_SHOWN)} of {len(table):,} rows.")


def show_thresholds(run: RunFolder) -> None:
    if ranking := stored_ranking(run):
        rows = (row.model_dump() | {"null": ranking.null.label} for row in ranking.thresholds)
        show_rows("thresholds", rows, "The score that passes each false-positive rate.")


def show_status(run: RunFolder) -> None:
    totals = run.status()
    counts = {name: totals[name] for name in ("objects", "scored", "area_deg2")}
    counts |= {f"tiles {state}": count for state, count in totals["tiles"].items()}
    counts |= {f"dropped: {reason}": count for reason, count in totals["dropped"].items()}
    show_rows("status", ({"quantity": k, "value": v} for k, v in counts.items()), "The whole run.")
    failures = run.failures()
    rows = ({"tile": tile, "error": error} for tile, error in failures.items())
    show_rows("failed-tiles", rows, f"Failed tiles: {len(failures):,}.")


def show_card(model: str) -> None:
    if card := Folder(model).read_if_present(CARD):
        create_markdown_artifact(redact_text(card.decode()), key="model-card")
