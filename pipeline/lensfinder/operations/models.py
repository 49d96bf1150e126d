"""The `models` verb: what each model can be used on."""

from collections.abc import Sequence
from typing import Any

from astropy.table import Table

from lensfinder.bundles.bundle import SHIPPED, load_bundle
from lensfinder.io.files import Location
from lensfinder.io.globbing import as_list


def models(model: Location | Sequence[Location] | None = None) -> Table:
    """A row for each shipped model, or for each one named. Every file's checksum is verified."""
    return Table([_row(location) for location in as_list(model) or SHIPPED])


def _row(location: str) -> dict[str, Any]:
    bundle = load_bundle(location).verified()
    manifest = bundle.manifest
    return {
        "name": manifest.name,
        "bands": ",".join(manifest.bands),
        "pixel_scale_arcsec": manifest.pixel_scale_arcsec,
        "min_pixel_arcsec": manifest.pixel_scale_range_arcsec[0],
        "max_pixel_arcsec": manifest.pixel_scale_range_arcsec[1],
        "members": len(manifest.committee),
        "regressors": len(manifest.regressors),
        "fingerprint": bundle.fingerprint(),
        "description": manifest.description,
        "folder": str(bundle.folder),
    }
