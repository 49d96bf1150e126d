"""How `format-1.tar.xz` was made: by the released code, from simulated pixels.

The archive stands for what users have on their disks, so it is never made again. A later format
gets an archive of its own. This ran, at the commit that added it, as

    python tests/released/make.py
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
from astropy.io import fits
from astropy.table import Table

RELEASE, OLD_CHUNK_NAMES = "5463686", "5ca9f49"
NARROW = {"polar": [8, 8, 8, 8], "dihedral": [16, 16, 16, 16], "compact": [8, 8, 8, 8]}
PAPER = {
    "baseline": "full-field-linear-1",
    "residual": "full-field-asinh-1",
    "views": "full-field-asinh-1",
    "invariant": "full-field-linear-1",
}


def coarse(pixels):
    """In whole units of the noise, which leaves little to store."""
    noise = np.ma.median(np.ma.masked_invalid(np.abs(np.diff(pixels))), axis=(-2, -1)).filled(1)
    return np.round(pixels / noise[..., None, None]).astype(np.float32) + 0


def images(root, scratch):
    import lensfinder
    from lensfinder.storage.labelled import LabelledSet, write_labelled

    (root / "stamps").mkdir()
    for kind, count in (("ground", 6), ("space", 20)):
        lensfinder.simulate(scratch / kind, instrument=kind, count=80, lens_fraction=0.5, seed=1)
        drawn = LabelledSet(scratch / kind)
        whole = np.isfinite(drawn.read(np.arange(len(drawn)))).any(axis=(2, 3)).all(axis=1)
        rows = np.column_stack(
            [each[whole[each]][: count // 2] for each in drawn.classes()]
        ).ravel()
        pixels = coarse(drawn.read(rows))
        pixels[2, :, :, :20] = np.nan
        pixels[3, 1:2] = np.nan
        np.save(root / f"stamps/{kind}.npy", pixels[:6])
    truth = {name: column[rows] for name, column in drawn.truth.items()}
    about = {"count": count, "bands": drawn.bands, "pixel_scale_arcsec": drawn.pixel_scale_arcsec}
    write_labelled(root / "labelled/stamps.zarr", [(pixels, truth)], **about)

    survey = {"kind": "survey", "bands": "g,r", "tiles": 1, "tile_px": 360, "lens_fraction": 0.3}
    truth = lensfinder.simulate(scratch / "survey", **survey, seed=1)
    truth[truth["is_lens"]][:2]["id", "ra", "dec"].write(root / "known.csv")
    listed = truth[:6]["ra", "dec"]
    listed["id"] = [f"galaxy {number}" for number in range(len(listed))]
    listed.write(root / "catalog.csv")
    for path in (scratch / "survey/tiles").iterdir():
        pixels, header = fits.getdata(path, header=True)
        pixels = coarse(pixels[None])[0]
        for folder, cards in (("tiles", header), ("tiles-no-wcs", None)):
            (root / folder).mkdir(exist_ok=True)
            fits.writeto(root / folder / path.name, pixels, cards)
            os.utime(root / folder / path.name, (1.7e9, 1.7e9))


def models(root):
    """By `train`, with narrow networks. The polar one has radius networks and a screen."""
    import lensfinder
    from lensfinder.shipped import regressors
    from lensfinder_core import distilling, ensemble
    from lensfinder_core.radii import recipe

    options, ring_options = ensemble.Recipe.options, recipe.network_options
    brief = {"members": 2, "shared_rounds": 1, "member_rounds": 1, "steps": 60, "held_out": 400}
    with (
        patch.object(
            ensemble.Recipe,
            "options",
            lambda self, bands: options(self, bands) | {"widths": NARROW[self.architecture]},
        ),
        patch.object(recipe, "network_options", lambda i: ring_options(i) | {"width": 4}),
        patch.dict(regressors.SHIPPED_RECIPES, ground=recipe.RadiusRecipe(2, 600, 150, 400)),
        patch.dict(distilling.OPTIONS, widths=[8, 8, 8]),
        patch.object(distilling, "FEWEST_LENSES", 1),
    ):
        lensfinder.train(root / "models/polar", instrument="ground", stamps=500, **brief)
        for name in ("dihedral", "compact"):
            out, source = root / f"models/{name}", {"instrument": "space", "radii": "without"}
            lensfinder.train(out, architecture=name, stamps=200, **source, **brief)
    for picture in root.glob("models/*/*.png"):
        picture.unlink()


def grade(run, scratch):
    """Two graders who disagree. One changes her mind, and one takes a grade back."""
    import lensfinder
    from lensfinder.storage.grades import Grade, record_grades

    ids = [str(key) for key in run.candidates()["id"]]
    for grader, letters in (("first", "AACN"), ("second", "BNC"), ("first", "AB")):
        sheet = Table({"id": ids[: len(letters)], "grade": list(letters)})
        sheet.write(scratch / "sheet.csv", overwrite=True)
        lensfinder.grade(run, import_=scratch / "sheet.csv", grader=grader)
    record_grades(run.folder, [Grade(id=ids[2], grader="second", grade=None)])


def describe(run, root):
    """What the code that wrote a run reads from it."""
    import lensfinder

    name, objects = Path(run.folder.path).name, pa.concat_tables(run.scored()).sort_by("id")
    everything = lensfinder.export(run, all=True)
    expected = {
        "status": run.status(),
        "candidates": {key: column.tolist() for key, column in run.candidates().columns.items()},
        "all": {key: everything[key].tolist() for key in ("id", "score", "fpr", "grades")},
        "stamp_sums": np.nansum(np.abs(run.stamps(objects).pixels), axis=(1, 2, 3)).tolist(),
    }
    (root / f"expected/{name}.json").write_text(json.dumps(expected))


def release(root, scratch):
    from outputs import SHIPPED_OUTPUTS, shipped_outputs

    import lensfinder

    (root / "expected").mkdir()
    images(root, scratch)
    models(root)
    run = lensfinder.search(root / "tiles", root / "run", top=8, known=root / "known.csv")
    grade(run, scratch)
    lensfinder.completeness(run, count=8, psf_fwhm=0.8)
    lensfinder.rank(run, top=8, known=root / "known.csv")
    describe(run, root)
    own = {"model": root / "models/polar", "keep": "candidates", "pixel_scale": 0.2}
    run = lensfinder.search(root / "tiles-no-wcs", root / "run-no-wcs", top=5, **own)
    grade(run, scratch)
    describe(run, root)
    pin_networks(root, scratch)
    SHIPPED_OUTPUTS.write_text(json.dumps(shipped_outputs(root), indent=1) + "\n")


def pin_networks(root, scratch):
    # isort: off
    from lensfinder_core.glance import glance
    from outputs import SCHEMES, STAMPS, model_outputs, scheme_outputs, seeded_model

    import lensfinder
    from lensfinder_core import nets

    SCHEMES["glance-1"] = glance
    expected = {
        name: model_outputs(root, root / f"models/{name}", "ground" if name == "polar" else "space")
        for name in NARROW
    }
    metrics = lensfinder.evaluate(root / "labelled", model=root / "models/dihedral")
    expected["evaluate"] = {key: column.tolist() for key, column in metrics.columns.items()}
    manifest = json.loads((root / "models/compact/manifest.json").read_text()) | {"recipe": {}}
    for name, scheme in PAPER.items():
        shapes = {k: list(v.shape) for k, v in nets.build(name, channels=1).state_dict().items()}
        committee = [{"architecture": name, "options": {"channels": 1}}]
        own = manifest | {"preprocessing": scheme, "committee": committee, "screen": None}
        scores = model_outputs(root, seeded_model(scratch / name, own, shapes), "space")["score"]
        expected[name] = {"manifest": own, "shapes": shapes, "score": scores}
    (root / "expected/models.json").write_text(json.dumps(expected))
    cases = [(name, kind) for name in SCHEMES for kind in STAMPS]
    np.savez(root / "expected/schemes", **{" ".join(c): scheme_outputs(root, *c) for c in cases})


def old_chunk_names(root, scratch):
    """Its `ground` is an earlier model, which no later release ships."""
    import lensfinder

    out = root / "run-old-chunks"
    run = lensfinder.search(root / "tiles", out, catalog=root / "catalog.csv", top=4)
    grade(run, scratch)
    describe(run, root)


def pack(root):
    from outputs import ARCHIVE, STORED_ROOT, move_paths

    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    # Most of their size is pictures, and `report` writes them again.
    for pattern in ("run*/report.html", "run*/completeness/*.png"):
        for path in root.glob(pattern):
            path.unlink()
    move_paths(root, root, STORED_ROOT)
    with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
        for path in sorted(root.iterdir()):
            archive.add(path, path.name, filter=anonymous)


def main():
    with tempfile.TemporaryDirectory() as folder:
        root, scratch = Path(folder, "root"), Path(folder, "scratch")
        root.mkdir()
        scratch.mkdir()
        for commit, step in ((RELEASE, release), (OLD_CHUNK_NAMES, old_chunk_names)):
            code = Path(folder, commit)
            subprocess.run(["git", "archive", "-o", f"{code}.tar", commit], check=True)
            shutil.unpack_archive(f"{code}.tar", code)
            paths = os.pathsep.join([str(code), str(code / "pipeline")])
            command = [sys.executable, __file__, step.__name__, root, scratch]
            subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, check=True)
        pack(root)


if __name__ == "__main__":
    if sys.argv[1:]:
        globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
    else:
        main()
