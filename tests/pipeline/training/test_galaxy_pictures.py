import shutil

import numpy as np
import pytest
from astropy.io import fits
from PIL import Image

import lensfinder
from lensfinder.bundles.bundle import load_bundle
from lensfinder.errors import InputError
from lensfinder.io.files import Folder
from lensfinder.training.galaxy_pictures import GalaxyFiles, load_pictures
from tests.galaxies import galaxy

TINY = {"instrument": "space", "radii": "without", "members": 2, "member_rounds": 1}
TINY |= {"stamps": 64, "steps": 2, "held_out": 100}


@pytest.fixture
def folder(tmp_path):
    """One galaxy, saved twice over in six ways."""
    (folder := tmp_path / "galaxies").mkdir()
    linear = galaxy(angle=0.4)
    stretched = (np.arcsinh(linear * 11) / 3.2).clip(0, 1).transpose(1, 2, 0)
    for copy in "ab":
        for name in ("1.PNG", "2.jpg"):
            Image.fromarray((stretched * 255).astype(np.uint8)).save(folder / f"{copy}{name}")
        grey = (stretched[..., 1] * 65535).astype(np.uint16)
        Image.fromarray(grey).save(folder / f"{copy}3.tif")
        fits.writeto(folder / f"{copy}4.fits", linear[::-1] * 1e-12)
        fits.writeto(folder / f"{copy}5.fits.gz", linear[1])
        fits.CompImageHDU(linear[1]).writeto(folder / f"{copy}6.fits.fz")
    (folder / "notes.txt").write_text("not a picture")
    (folder / "._a1.png").write_text("nor this")
    return folder


def test_every_format_gives_the_same_galaxy_and_so_does_a_zip(folder, tmp_path):
    files = GalaxyFiles.find(folder)
    light = load_pictures(files.stored_in(Folder(tmp_path / "work"))).images[:, 0].float()
    assert len(light) == 12
    assert (light - light[0]).abs().max() < 0.12
    archive = shutil.make_archive(tmp_path / "all", "zip", folder)
    assert GalaxyFiles.find(archive).fingerprint == files.fingerprint


def test_galaxies_change_the_members_that_use_them(folder, tmp_path):
    lensfinder.train(tmp_path / "with", galaxies=folder, **TINY)
    lensfinder.train(tmp_path / "without", **TINY)
    ours, usual = (load_bundle(tmp_path / name).networks()[1] for name in ("with", "without"))
    assert not ours.head.weight.equal(usual.head.weight)
    assert "12 pictures of real galaxies" in (tmp_path / "with/README.md").read_text()


def test_a_damaged_picture_and_too_few_are_refused_by_name(folder, tmp_path):
    (folder / "c.jpg").write_bytes(b"\xff\xd8 cut short")
    with pytest.raises(InputError, match=r"c\.jpg cannot be read"):
        lensfinder.train(tmp_path / "model", galaxies=folder, **TINY)
    with pytest.raises(InputError, match="6 of 6 pictures"):
        lensfinder.train(tmp_path / "model", galaxies=f"{folder}/a*", **TINY)
    assert not (tmp_path / "model").exists()
