"""The options of ranking and reporting, which a run keeps until they are changed or cleared."""

from __future__ import annotations

import json
import logging
from contextlib import suppress
from typing import Any, TypeVar

from lensfinder.errors import DamagedRunError
from lensfinder.storage.files import Folder
from lensfinder.storage.options import RankSettings, Remembered
from lensfinder.storage.rankings import THRESHOLDS
from lensfinder.storage.records import RUN_RECORD
from lensfinder.storage.run_outputs import FIGURES

Settings = TypeVar("Settings", bound=Remembered)

log = logging.getLogger(__name__)


def recall(run: Folder, given: Settings) -> Settings:
    """`given`, and for the rest what the run was given before."""
    if "all" in given.clear:
        return given
    try:
        earlier = type(given)(**_stored(run, given)).model_dump(exclude_defaults=True)
    except (ValueError, TypeError) as error:
        raise DamagedRunError(f"{run}/{_name(given)} is damaged. Use --clear all.") from error
    kept = type(given)(**{k: v for k, v in earlier.items() if k not in given.replaces()})
    if flags := kept.flags():
        log.info("Kept from earlier commands, until changed or given to --clear: %s", flags)
    return type(given)(**kept.model_dump() | given.model_dump(include=given.replaces()))


def remember(run: Folder, settings: Remembered) -> None:
    run.write(_name(settings), settings.stored().model_dump_json(exclude_defaults=True) + "\n")


def _name(settings: Remembered) -> str:
    return f"ranking/{'rank' if isinstance(settings, RankSettings) else 'report'}_options.json"


def _stored(run: Folder, like: Remembered) -> Any:
    if not run.exists(RUN_RECORD):
        return {}
    if (data := run.read_if_present(_name(like))) is not None:
        return json.loads(data)
    # Release 0.1.0 stored them only with the results that they gave.
    for name in (THRESHOLDS, RUN_RECORD) if isinstance(like, RankSettings) else (FIGURES,):
        with suppress(FileNotFoundError, ValueError):
            record = json.loads(run.read(name))
            stored = record.get("settings", record)
            return {key: stored[key] for key in type(like).model_fields if key in stored}
    return {}
