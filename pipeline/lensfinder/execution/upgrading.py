"""Keep the scores that release 0.1.0 stored for a unit, if the tile still gives its stamps."""

import numpy as np
import pyarrow as pa

from lensfinder.errors import DamagedRunError
from lensfinder.execution.layout import cut
from lensfinder.execution.tables import rows_to_cut, with_quality
from lensfinder.storage.stamps import shards
from lensfinder.storage.units import Receipt, UnitFolder
from lensfinder.surveys import BlockImages


def upgraded(
    unit: UnitFolder, receipt: Receipt, images: BlockImages, origin: str
) -> Receipt | None:
    """The receipt with what that release did not record, or None if the unit must be redone."""
    if not np.isclose(images.area_deg2, receipt.area_deg2, rtol=1e-9, atol=0):
        return None
    objects, reader, qualities = unit.read_table(receipt, "objects"), unit.stamps(receipt), []
    for rows in shards(rows_to_cut(objects)):
        stamps, quality = cut(images, objects.take(rows))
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
