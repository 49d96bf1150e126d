"""Tables and arrays that Python callers give in place of paths. They become files for the call."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lensfinder.errors import IN_MEMORY, InputError
from lensfinder.io.astropy_tables import as_arrow
from lensfinder.io.files import Folder, checksum, to_parquet
from lensfinder.options import InMemory
from lensfinder.storage.records import RUN_RECORD
from lensfinder.storage.run_folder import RunFolder

KEPT_TABLES = "tables"


@contextmanager
def as_files(arguments: dict[str, Any], kinds: dict[str, InMemory]) -> Iterator[dict[str, Any]]:
    """Paths for the `arguments` that `kinds` names."""
    if arguments.get("write") is not None:
        raise InputError("A survey.toml cannot name a table in memory. Save the table first.")
    with tempfile.TemporaryDirectory(prefix=IN_MEMORY) as scratch:
        paths: dict[str, Any] = {}
        run, kept = None, []
        for name, kind in kinds.items():
            value = arguments[name]
            if kind == "array":
                np.save(path := f"{scratch}/array.npy", _pixels(value))
                paths[name] = path
            elif kind == "table":
                several = isinstance(value, list | tuple)
                paths[name] = (
                    [_file(f"{scratch}/{name}{n}", each) for n, each in enumerate(value, 1)]
                    if several and name == "catalog"
                    else _file(f"{scratch}/{name}", value)
                )
            else:
                data = to_parquet(as_arrow(value, name))
                is_new = "run" not in arguments
                run = (
                    Folder(arguments["out"]) if is_new else RunFolder.open(arguments["run"]).folder
                )
                kept.append(f"{KEPT_TABLES}/{name.rstrip('_')}-{checksum(data)}.parquet")
                run.write(kept[-1], data)
                paths[name] = f"{run.url}/{kept[-1]}"
        try:
            yield paths
        finally:
            # A search that was refused leaves nothing.
            if run and not run.exists(RUN_RECORD):
                for name in kept:
                    run.remove(name)


def _file(stem: str, value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return value
    path = Path(f"{stem}.parquet")
    path.write_bytes(to_parquet(as_arrow(value, path.stem)))
    return str(path)


def _pixels(value: Any) -> Any:
    """Masked pixels are invalid."""
    try:
        images = np.ma.stack(value) if isinstance(value, list | tuple) else np.ma.asarray(value)
        return np.ma.filled(images.astype(np.float32), np.nan)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"Expected paths, or cutouts as numbers of one shape ({error})."
        ) from error
