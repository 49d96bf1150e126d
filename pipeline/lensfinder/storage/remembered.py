"""The options of ranking and reporting, which a run keeps until they are changed or cleared."""

import json
import logging
import os
import shlex
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from lensfinder.errors import DamagedRunError, redact
from lensfinder.io.files import Folder, absolute
from lensfinder.options import split_words
from lensfinder.records import Options
from lensfinder.storage.crossmatch import MATCH_ARCSEC
from lensfinder.storage.records import REPORT_NUMBERS, RUN_RECORD, THRESHOLDS

NAMED_NULLS = ("survey", "simulated")
LARGEST_GALLERY = 1000
FORMER_PREVALENCE = 1e-3
"""What release 0.1.0 stored where none was given."""

log = logging.getLogger(__name__)


class Remembered(Options):
    """Options that a run keeps. None stands for one that is not given."""

    clear: Annotated[tuple[str, ...], BeforeValidator(split_words)] = Field(
        default=(), exclude=True
    )
    """The options to take back to their defaults, or "all"."""

    @model_validator(mode="before")
    @classmethod
    def _only_those_given(cls, options: Any) -> Any:
        return {name: value for name, value in dict(options).items() if value is not None}

    @field_validator("clear")
    @classmethod
    def _own_names(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        names = tuple(name.strip("-").replace("-", "_").lower().rstrip("_") for name in given)
        allowed = {name.rstrip("_"): name for name in cls.model_fields if name != "clear"}
        if not {*names} <= {*allowed, "all"}:
            raise ValueError(f"expected all, or some of {', '.join(allowed)}")
        return tuple(allowed.get(name, name) for name in names)

    def replaces(self) -> set[str]:
        """The earlier options that these put an end to."""
        return self.model_fields_set | {*self.clear}

    def stored(self) -> Self:
        return self

    def flags(self) -> str:
        """Those that differ from the defaults, as on a command line."""
        words = []
        for name, value in self.model_dump(exclude_defaults=True).items():
            text = ",".join(map(str, value)) if isinstance(value, tuple) else redact(str(value))
            words += [f"--{name.rstrip('_').replace('_', '-')}", *[text] * (value is not True)]
        return shlex.join(words)


class RankSettings(Remembered):
    """What to select. Whatever is None has its default: see `lensfinder rank --help`."""

    fpr: tuple[Annotated[float, Field(gt=0, lt=1)], ...] | None = None
    null: str | None = None
    top: int | None = Field(default=None, ge=1)
    purity: float | None = Field(default=None, gt=0, le=1)
    learn: bool = False
    known: str | None = None
    with_: str | None = None
    with_column: str | None = None
    match_arcsec: float = Field(default=MATCH_ARCSEC, gt=0, le=60)

    @field_validator("fpr", mode="before")
    @classmethod
    def _rates(cls, rates: Any) -> Any:
        return split_words(rates) or None

    @field_validator("null", "known", "with_", mode="before")
    @classmethod
    def _path(cls, location: Any) -> Any:
        location = getattr(getattr(location, "folder", None), "url", location)
        return os.fspath(location) if isinstance(location, os.PathLike) else location

    def replaces(self) -> set[str]:
        """Rates, a budget and a purity all say where the list ends, so each replaces the others."""
        ends = {"fpr", "top", "purity"} if self.fpr or self.top or self.purity else set()
        column = {"with_column"} if "with_" in super().replaces() else set()
        return super().replaces() | ends | column

    def stored(self) -> Self:
        """Files by a path that holds from any folder, and with no credentials."""
        files = {"known": self.known, "with_": self.with_}
        files |= {} if self.null in NAMED_NULLS else {"null": self.null}
        return self.model_copy(update={k: redact(absolute(url)) for k, url in files.items() if url})


class ReportSettings(Remembered):
    prevalence: float | None = Field(default=None, gt=0, lt=1)
    gallery: int = Field(default=24, ge=0, le=LARGEST_GALLERY)


def recall[Settings: Remembered](run: Folder, given: Settings) -> Settings:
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
    for name in (THRESHOLDS, RUN_RECORD) if isinstance(like, RankSettings) else (REPORT_NUMBERS,):
        with suppress(FileNotFoundError, ValueError):
            record = json.loads(run.read(name))
            stored = record.get("settings", record)
            if stored.get("prevalence") == FORMER_PREVALENCE:
                del stored["prevalence"]
            return {key: stored[key] for key in type(like).model_fields if key in stored}
    return {}
