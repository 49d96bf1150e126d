"""Small surveys and models for the tests of the search itself."""

import numpy as np
import torch
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

import lensfinder
from lensfinder.bundles.bundle import Manifest, Network, null_key, save_bundle
from lensfinder_core import nets, schemes

SCALE_ARCSEC = 0.2
SPACING_PX = 45


def untrained_model(folder, *, seed=0, bands=("g", "r")):
    """A bundle of two small random networks: quick, and blind to nothing."""
    options = {
        "channels": schemes.channels_of(schemes.FOVEATED, len(bands)),
        "widths": [8, 8, 8, 8],
        "depths": [1, 1, 1, 1],
    }
    torch.manual_seed(seed)
    members = [nets.build("compact", **options) for _ in range(2)]
    for member in members:
        for layer in member.modules():
            if isinstance(layer, torch.nn.Conv2d):
                torch.nn.init.kaiming_normal_(layer.weight)
    manifest = Manifest(
        name=f"untrained-{seed}",
        bands=bands,
        pixel_scale_arcsec=SCALE_ARCSEC,
        pixel_scale_range_arcsec=(0.1, 0.3),
        psf_fwhm_range_arcsec=(0.5, 1.5),
        preprocessing=schemes.FOVEATED,
        committee=[Network(architecture="compact", options=options)] * 2,
    )
    null = np.random.default_rng(seed).normal(size=2000).astype(np.float32)
    save_bundle(folder, manifest, committee=members, held_out={null_key(bands): null})
    return str(folder)


def sky(*, width=900, height=500, seed=0):
    """Noise with a galaxy near every point of a grid: pixels, WCS and the galaxies' table."""
    rng = np.random.default_rng(seed)
    pixels = rng.normal(size=(height, width)).astype(np.float32)
    grid = np.meshgrid(
        np.arange(25, width - 20, SPACING_PX), np.arange(25, height - 20, SPACING_PX)
    )
    x, y = (axis.ravel() + rng.integers(-5, 6, axis.size) for axis in grid)
    dy, dx = np.mgrid[-14:15, -14:15]
    for column, row in zip(x, y, strict=True):
        galaxy = np.exp(-0.5 * ((dx / rng.uniform(2, 3)) ** 2 + (dy / rng.uniform(2, 3)) ** 2))
        pixels[row - 14 : row + 15, column - 14 : column + 15] += rng.uniform(30, 60) * galaxy
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval, wcs.wcs.crpix = ["RA---TAN", "DEC--TAN"], [0, -30], [450, 250]
    wcs.wcs.cdelt = [-SCALE_ARCSEC / 3600, SCALE_ARCSEC / 3600]
    ra, dec = wcs.pixel_to_world_values(x, y)
    return pixels, wcs, Table({"id": 2**62 + np.arange(len(x)), "ra": ra, "dec": dec})


def write_tiles(folder, *, columns=((0, 560), (340, 900)), gain=1.0, **options):
    """One sky, cut into overlapping r-band tiles. Returns the table of its galaxies."""
    pixels, wcs, galaxies = sky(**options)
    folder.mkdir(exist_ok=True)
    for index, (x0, x1) in enumerate(columns):
        header = wcs[:, x0:x1].to_header()
        header["FILTER"] = "r"
        fits.writeto(
            folder / f"tile{index}_r.fits", pixels[:, x0:x1] * gain, header, overwrite=True
        )
    return galaxies


def scores_by_id(run):
    tables = lensfinder.Run.open(run).scored(["id", "score"])
    return {row["id"]: row["score"] for table in tables for row in table.to_pylist()}


def written_at(run, pattern):
    """When each matching file of a run was last written."""
    return {path: path.stat().st_mtime_ns for path in run.glob(pattern) if path.is_file()}


def write_hats(folder, table, *, order, suffix=".parquet", position=("ra", "dec")):
    """A HATS collection with a margin that must not be read. Returns the files of its rows."""
    import pyarrow.parquet as pq
    from hpgeom import angle_to_pixel

    cells, main, paths = (
        angle_to_pixel(2**order, *(table[n].to_numpy() for n in position)),
        folder / "main",
        [],
    )
    for cell in np.unique(cells):
        name = f"Npix={cell}{suffix}{'part0.parquet' * (suffix == '/')}"
        paths.append(main / f"dataset/Norder={order}/Dir={cell // 10_000 * 10_000}/{name}")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table.filter(cells == cell), paths[-1])
    lines = [f"{order},{cell}" for cell in np.unique(cells)]
    (main / "partition_info.csv").write_text("\n".join(["Norder,Npix", *lines]))
    (main / "hats.properties").write_text(
        f"#HATS catalog\ndataproduct_type=object\nhats_nrows={len(table)}\n"
        f"hats_col_ra={position[0]}\nhats_col_dec={position[1]}\nhats_npix_suffix={suffix}\n"
    )
    (folder / "collection.properties").write_text("hats_primary_table_url=main\n")
    (folder / "margin").mkdir()
    pq.write_table(table.slice(0, 5), folder / "margin/rows.parquet")
    return paths
