"""The `models` command: what each model can be used on."""

from typing import TYPE_CHECKING, Annotated, Any

from lensfinder.operations.declaration import command
from lensfinder.options import Argument, Locations

if TYPE_CHECKING:
    from astropy.table import Table

    from lensfinder.bundles.bundle import Bundle


@command
def models(
    model: Annotated[
        Locations | None,
        Argument("Names or folders. Default: the shipped ones.", "[MODEL]...", repeats=True),
    ] = None,
) -> Table:
    """Describe models, and check their files.

    Returns a row for each. Every file's checksum is verified.
    """
    from astropy.table import Table

    from lensfinder.bundles.bundle import SHIPPED, load_bundle
    from lensfinder.io.globbing import as_list

    return Table([_row(load_bundle(each).verified()) for each in as_list(model) or SHIPPED])


def _row(bundle: Bundle) -> dict[str, Any]:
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
