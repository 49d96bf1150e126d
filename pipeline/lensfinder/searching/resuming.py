"""Whether the objects and stamps that a run holds for a unit can be kept."""

import numpy as np
import pyarrow as pa

from lensfinder.errors import DamagedRunError
from lensfinder.faults import TileError
from lensfinder.io.files import Folder
from lensfinder.options import Keep
from lensfinder.searching.planning import Unit
from lensfinder.searching.unit_tables import rows_to_cut, with_quality
from lensfinder.storage.stamp_store import shards
from lensfinder.storage.units import DAMAGE, RECEIPT, STAMPS, Receipt, UnitFolder
from lensfinder.surveys.images.blocks import BlockImages
from lensfinder.surveys.measuring import cut_and_measure


def reusable_receipt(run: Folder, unit: Unit, store: UnitFolder, keep: Keep) -> Receipt | None:
    """The unit's receipt, or None if its objects must be found and cut again."""
    receipt = store.receipt()
    if receipt is None or not (
        (receipt.keep in ("all", keep) or keep == "candidates")
        and store.is_sound(receipt, "objects", unit.fingerprint)
        and store.is_sound(receipt, "coverage", unit.fingerprint)
        and (store.folder / STAMPS).holds(receipt.stamp_sizes)
        and not store.folder.exists(DAMAGE)
    ):
        return None
    origin = unit.layout.group.origin
    note, seen = f"tiles/verified/{unit.name}", f"{origin} {receipt.pixel_checksum}".encode()
    if origin and (receipt.origin == origin or run.read_if_present(note) == seen):
        return receipt
    # Files of the same name, size and time may still be others, so their pixels decide.
    try:
        images, _ = unit.read(run)
    except TileError:
        store.folder.remove(RECEIPT)
        raise
    if receipt.pixel_checksum is None:
        return _upgraded(store, receipt, images, origin)
    if receipt.pixel_checksum != images.checksum():
        return None
    if origin:
        run.write(note, seen)
    return receipt


def _upgraded(
    unit: UnitFolder, receipt: Receipt, images: BlockImages, origin: str
) -> Receipt | None:
    """A receipt of release 0.1.0 with what it lacks, if the tile still gives the same stamps."""
    if not np.isclose(images.area_deg2, receipt.area_deg2, rtol=1e-9, atol=0):
        return None
    objects, reader, qualities = unit.read_table(receipt, "objects"), unit.stamps(receipt), []
    for rows in shards(rows_to_cut(objects)):
        stamps, quality = cut_and_measure(images, objects.take(rows))
        qualities.append(quality)
        if reader and (kept := np.isin(rows, reader.rows)).any():
            try:
                stored = reader.read(rows[kept])
            except DamagedRunError:
                return None
            # Resampling rounds differently on another processor.
            slack = 1e-2 * np.nan_to_num(stored.noise)[..., None, None]
            same = np.isclose(stamps.pixels[kept], stored.pixels, 1e-4, slack, equal_nan=True)
            if not (same.all() and np.allclose(stamps.wcs[kept], stored.wcs, 0, 1e-5, True)):
                return None
    objects = with_quality(objects, qualities)
    objects = objects.append_column("on_edge", pa.repeat(False, len(objects)))
    entry = unit.write_table("objects", objects, receipt.tables["objects"].fingerprint)
    return unit.commit(receipt, {"objects": entry}, origin=origin, pixel_checksum=images.checksum())
