"""Checks that refuse a search before it has cost or overwritten anything."""

import shutil

from lensfinder.errors import InputError
from lensfinder.storage.files import Folder
from lensfinder.storage.rankings import CANDIDATES, THRESHOLDS
from lensfinder.storage.records import RUN_RECORD
from lensfinder.storage.run import Run

RUN_NAMES = {
    *(CANDIDATES, THRESHOLDS, "report.html", "report.json"),
    *("units", "tiles", "catalog", "ranking", "completeness"),
}


def require_own_folder(folder: Folder) -> None:
    """A search writes only into a run, or beside files whose names it has no use for."""
    if folder.exists(RUN_RECORD):
        Run.open(folder.url)
    elif folder.is_local and folder.fs.isfile(folder.path):
        raise InputError(f"{folder} is a file. Give --out a folder.")
    elif in_the_way := sorted(RUN_NAMES.intersection(folder.names())):
        raise InputError(
            f"{folder} is not a run, and a search would overwrite its {in_the_way[0]}. "
            "Give --out a new folder."
        )


def has_room(folder: Folder, needed_bytes: float) -> bool:
    """Object stores have no size to check. What the run already holds counts as room."""
    if not folder.is_local:
        return True
    free_bytes = shutil.disk_usage(folder.path).free
    return needed_bytes <= free_bytes or needed_bytes <= free_bytes + sum(folder.sizes().values())


def require_room(folder: Folder, needed_bytes: float) -> None:
    if not has_room(folder, needed_bytes):
        raise InputError(
            f"The search needs about {needed_bytes / 1e9:,.1f} GB, and {folder} has "
            f"{shutil.disk_usage(folder.path).free / 1e9:,.1f} GB free. Use --keep candidates, "
            "cut the objects with --max-mag, or give --out a larger disk."
        )
