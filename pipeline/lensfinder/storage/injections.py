"""The outcome of an injection test: a row for each simulated lens put into the run's tiles."""

import pyarrow as pa

from lensfinder.errors import DamagedRunError
from lensfinder.io.files import fingerprint, from_parquet, to_parquet
from lensfinder.storage.run_folder import RunFolder

INJECTIONS = "completeness/injections.parquet"
INJECTION_COLUMNS = ["theta_e_arcsec", "arc_snr", "lens_mag", "lens_flux", "score", "lost"]
"""`score` is NaN for a lens that was never scored, and `lost` names the step that lost it."""


def _made_from(run: RunFolder) -> bytes:
    return fingerprint(run.record.model.fingerprint, run.record.scoring, run.record.groups).encode()


def _pixels(run: RunFolder) -> bytes:
    """Tiles can change while their names, sizes and times stay."""
    sums = [receipt.pixel_checksum for _, _, receipt in run.finished_units()]
    return fingerprint(sums).encode() if any(sums) else b""


def write_injections(run: RunFolder, injections: pa.Table) -> None:
    if missing := [name for name in INJECTION_COLUMNS if name not in injections.column_names]:
        raise ValueError(f"injections lack the columns {missing}")
    stamped = injections.replace_schema_metadata(
        {"made_from": _made_from(run), "pixels": _pixels(run)}
    )
    run.folder.write(INJECTIONS, to_parquet(stamped))


def read_injections(run: RunFolder) -> pa.Table | None:
    """The injections, unless there are none or the model or the tiles have changed since."""
    if (data := run.folder.read_if_present(INJECTIONS)) is None:
        return None
    try:
        table = from_parquet(data)
    except (pa.ArrowInvalid, OSError) as error:
        raise DamagedRunError(
            f"{run.folder}/{INJECTIONS} is damaged. Delete it, or run `lensfinder completeness`."
        ) from error
    stored = table.schema.metadata or {}
    same_pixels = not stored.get(b"pixels") or stored[b"pixels"] == _pixels(run)
    current = stored.get(b"made_from") == _made_from(run) and same_pixels
    return table if current and len(table) else None


def visible(injections: pa.Table) -> pa.Table:
    """Those whose arcs are plain to see. Release 0.1.0 injected no others."""
    marked = "is_visible" in injections.column_names
    return injections.filter(injections["is_visible"]) if marked else injections
