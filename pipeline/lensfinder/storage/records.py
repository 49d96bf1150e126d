"""The JSON files that describe a run: what was asked for, and how each tile was divided."""

from typing import Any, Literal

from lensfinder.bundles.bundle import Manifest
from lensfinder.records import Record

RUN_RECORD = "run.json"
FORMAT_VERSION: Literal[1] = 1
THRESHOLDS = "thresholds.json"
REPORT, REPORT_NUMBERS = "report.html", "report.json"


class ModelRecord(Record):
    location: str
    """Where the run took it from: a shipped name or a folder."""
    fingerprint: str
    manifest: Manifest


class RunRecord(Record):
    format_version: Literal[1] = FORMAT_VERSION
    versions: dict[str, str]
    settings: dict[str, Any]
    model: ModelRecord
    bands: tuple[str, ...]
    """The model's bands that the first tile has."""
    notes: tuple[str, ...] = ()
    """Which model and bands were chosen, and what was left unused."""
    groups: dict[str, str]
    """The key of each group of input files, and the fingerprint that its plan must have."""
    scoring: str
    """With a unit's own fingerprint, makes the one that its scores must have."""
    screened: bool = False
    """Whether the model's screen was used."""
    listed: int | None = None
    """The rows of the user's catalog; None where objects were detected."""
    unmatched: tuple[str, ...] = ()
    """Units that only list catalog rows which no tile took."""
    merged: bool = False
    """Whether copies in tile overlaps have been found, which is the last step before ranking."""


class TileRecord(Record):
    name: str
    corners: tuple[tuple[float, float], ...] = ()
    """RA and Dec in degrees; empty without a WCS."""
    bands: dict[str, str] = {}
    """For each model band in use, the survey's name for it."""
    units: dict[str, str] = {}
    """The name and fingerprint of each unit."""
    layout: dict[str, Any] = {}
    """How to cut its stamps again: a `TileLayout`."""
    error: str | None = None
    urls: tuple[str, ...] = ()
    """The files of a tile that failed before it had a layout."""


class GroupRecord(Record):
    fingerprint: str
    tiles: tuple[TileRecord, ...]
