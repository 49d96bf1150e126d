"""Finished runs with chosen scores, written straight to disk: no image and no network needed."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from lensfinder.bundles.bundle import Manifest, null_key, save_bundle
from lensfinder.io.files import Folder, fingerprint
from lensfinder.run import Run
from lensfinder.selection.candidates import write_selection
from lensfinder.storage.grades import Grade, record_grades
from lensfinder.storage.rankings import read_selection
from lensfinder.storage.records import GroupRecord, ModelRecord, RunRecord, TileRecord
from lensfinder.storage.stamp_store import StampWriter, shards
from lensfinder.storage.units import STAMPS, Counts, Receipt
from lensfinder.storage.verdicts import Verdicts
from lensfinder.surveys.measuring import SurveyStamps

BANDS = ("g", "r", "i")
SCALE_DEG = 0.2 / 3600
FIRST_ID = 2**62 + 1
TILE_DEG = 0.25
TILES_IN_A_ROW = 400


def corner(tile):
    return 150 + TILE_DEG * (tile % TILES_IN_A_ROW), TILE_DEG * (tile // TILES_IN_A_ROW)


def objects(count, *, tile=0, seed=0, **columns):
    """Objects on a grid, too far apart to merge, with scores like the simulated null's."""
    side, index = int(np.ceil(np.sqrt(count))), np.arange(count)
    across, up = ((index % side + 0.5) / side, (index // side + 0.5) / side)
    rng, (ra, dec) = np.random.default_rng([seed, tile]), corner(tile)
    table = {
        "id": FIRST_ID + tile * 10**7 + index,
        "ra": ra + TILE_DEG * across,
        "dec": dec + TILE_DEG * up,
        "x": across * TILE_DEG / SCALE_DEG,
        "y": up * TILE_DEG / SCALE_DEG,
        "flux": rng.uniform(90, 110, count),
        "mag": rng.uniform(18, 22, count),
        "flags": np.zeros(count, np.int32),
        "dropped": [None] * count,
        "score": rng.normal(-5, 2, count).astype(np.float32),
    }
    return table | columns


def with_lenses(count, lenses, *, seed=0):
    """`objects` of which the first few score like the model's simulated lenses."""
    tile = objects(count, seed=seed)
    tile["score"][:lenses] = np.random.default_rng(seed).normal(2, 3, lenses)
    return tile


def give_grades(run, ids, letters, grader="x"):
    pairs = zip(ids, letters, strict=True)
    record_grades(run.folder, [Grade(id=str(key), grader=grader, grade=g) for key, g in pairs])


def make_run(path, tiles, *, stamps=False, listed=False, names=None, model="mock"):
    """A run of one unit for each of `tiles`, which `objects` makes. None is a failed tile."""
    folder, groups, total = Folder(path), {}, 0
    record = RunRecord(
        versions={"lensfinder": "0"},
        settings={"device": "cpu"},
        model=_model(f"{path}-model", model),
        bands=BANDS,
        groups={},
        scoring="scoring",
        merged=True,
    )
    run = Run(folder, record)
    for index, columns in enumerate(tiles):
        key, (ra, dec) = f"t{index}", corner(index)
        outline = [
            (ra + TILE_DEG * i, dec + TILE_DEG * j) for i, j in ((0, 0), (1, 0), (1, 1), (0, 1))
        ]
        tile = TileRecord(
            name=names[index] if names else key,
            corners=() if columns and np.isnan(columns["ra"]).all() else outline,
            bands={band: band for band in BANDS},
            units={key: "cut"} if columns else {},
            error=None if columns else "the file is truncated",
        )
        folder.write(
            f"tiles/{key}.json", GroupRecord(fingerprint="g", tiles=[tile]).model_dump_json()
        )
        groups[key] = "g"
        if columns:
            _write_unit(run.unit(key), dict(columns), stamps)
            total += len(columns["id"])
    return run.save(groups=groups, listed=total if listed else None)


def _model(path, name):
    manifest = Manifest(
        name=name,
        bands=BANDS,
        pixel_scale_arcsec=0.2,
        pixel_scale_range_arcsec=(0.1, 0.4),
        psf_fwhm_range_arcsec=(0.5, 1.5),
        preprocessing=name,
        committee=(),
    )
    rng = np.random.default_rng(99)
    held_out = {
        null_key(BANDS): rng.normal(-5, 2, 40_000).astype(np.float32),
        "lens/" + "+".join(BANDS): rng.normal(2, 3, 2000).astype(np.float32),
    }
    bundle = save_bundle(path, manifest, held_out=held_out)
    return ModelRecord(location=path, fingerprint=bundle.fingerprint(), manifest=bundle.manifest)


def _write_unit(unit, columns, stamps):
    dropped = pa.array(columns.pop("dropped"), pa.string())
    score = np.asarray(columns.pop("score"), np.float32)
    members = score[:, None] + np.float32([-0.5, 0, 0.5])
    table = pa.table(columns | {"dropped": dropped})
    scores = {
        "score": pa.array(score, mask=dropped.is_valid().to_numpy(zero_copy_only=False)),
        "probability": (1 + np.tanh(score / 2)) / 2,
        "score_spread": members.std(axis=1),
        "members": pa.FixedSizeListArray.from_arrays(members.ravel(), 3).cast(
            pa.list_(pa.float32())
        ),
        "flags": table["flags"],
    }
    tables = {
        "objects": unit.write_table("objects", table, "cut"),
        "scores": unit.write_table("scores", pa.table(scores), fingerprint("cut", "scoring")),
    }
    if stamps:
        writer = StampWriter(unit.folder / STAMPS, np.arange(len(table)), BANDS)
        for rows in shards(np.arange(len(table))):
            writer.append(
                _stamps(np.asarray(columns["ra"])[rows], np.asarray(columns["dec"])[rows])
            )
        writer.close()
    sizes = (unit.folder / STAMPS).sizes() if stamps else {}
    receipt = Receipt(tables={}, counts=Counts.of(table), area_deg2=TILE_DEG**2, stamp_sizes=sizes)
    unit.commit(receipt, tables)


def ringed_galaxy():
    """(galaxy, ring) in `BANDS`, in units of the noise: a red ellipse inside a blue ring."""
    y, x = np.indices((101, 101)) - 50
    galaxy = 400 * np.exp(-np.sqrt(np.hypot(x, 1.4 * y) ** 2 + 1) / 2.5)
    ring = 6 * np.exp(-0.5 * ((np.hypot(x, y) - 9) / 1.2) ** 2)
    return np.multiply.outer([0.4, 1, 1.2], galaxy), np.multiply.outer([1.2, 1, 0.6], ring)


def _stamps(ra, dec):
    count = len(ra)
    noise = np.random.default_rng(0).standard_normal((count, len(BANDS), 101, 101), np.float32)
    grid = np.broadcast_to([51, 51, -SCALE_DEG, 0, 0, SCALE_DEG], (count, 6))
    pixels = noise + sum(ringed_galaxy()).astype(np.float32)
    return SurveyStamps(
        pixels, np.ones((count, len(BANDS)), np.float32), np.column_stack([ra, dec, grid])
    )


def give_radii(run, theta_e_arcsec):
    """Put one Einstein radius on every candidate of the run's ranking."""
    selection = read_selection(run)
    rows = selection.rows.drop_columns(["theta_e_arcsec", "theta_e_err_arcsec"])
    for name, value in {"theta_e_arcsec": theta_e_arcsec, "theta_e_err_arcsec": 0.1}.items():
        rows = rows.append_column(name, pa.repeat(value, len(rows)))
    write_selection(run, replace(selection, rows=rows), Verdicts.read(run))
