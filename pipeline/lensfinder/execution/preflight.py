"""Refuse a search that the disk has no room for, before it has cost anything."""

import shutil

from lensfinder.errors import InputError
from lensfinder.storage.files import Folder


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
