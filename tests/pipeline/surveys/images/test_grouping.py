import os

import pytest

from lensfinder.errors import InputError
from lensfinder.surveys.survey import Survey, load_survey


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"no header is read")


def groups(inputs, **settings):
    return {group.name: len(group.urls) for group in load_survey(inputs, **settings).groups}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            ["a_g.fits", "a_r.fits.gz", "a_r_weight.fits", "a_r.mask.fits", "b-R.FITS"],
            {"a": 4, "b": 1},
        ),
        (["W3.G.129.fits", "W3.I.129.fits", "W3.I2.129.fits"], {"W3.129": 3}),
        (["g/t1.fits", "r/t1.fits", "weights/t1_r_wht.fits", "r/t2.fits"], {"t1": 3, "t2": 1}),
        (["north/t_r.fits", "south/t_r.fits"], {"north/t": 1, "south/t": 1}),
        (
            ["cosmos_f814w_drz.fits", "cosmos_f814w_wht.fits", "cosmos_f160w_sci.fits"],
            {"cosmos": 3},
        ),
        (
            [
                "VIS/EUC_MER_BGSUB-MOSAIC-VIS_TILE102-1A_20241018T_00.00.fits",
                "VIS/EUC_MER_MOSAIC-VIS-RMS_TILE102-2B_20241019T_00.00.fits",
                "NISP/EUC_MER_BGSUB-MOSAIC-NIR-Y_TILE102-3C_20241020T_00.00.fits",
                "VIS/EUC_MER_BGMOD-VIS_TILE102-4D_20241018T_00.00.fits",
                "VIS/EUC_MER_GRID-PSF-VIS_TILE102-4E_20241018T_00.00.fits",
                "EUC_MER_FINAL-CAT_TILE102-5E_20241018T_00.00.fits",
                "VIS/EUC_MER_BGSUB-MOSAIC-VIS_TILE103-6F_20241018T_00.00.fits",
            ],
            {"TILE102": 3, "TILE103": 1},
        ),
        (
            [
                f"KiDS_DR4.0_13.5_-28.2_{end}.fits"
                for end in (
                    "r_sci",
                    "r_wei",
                    "r_msk",
                    "g_sci",
                    "r_src",
                    "r_det_sci",
                    "ugriZYJHKs_msk",
                )
            ],
            {"KiDS_DR4.0_13.5_-28.2": 4},
        ),
        (
            [
                f"DES0354-1915_r4931p01_{end}"
                for end in ("g.fits.fz", "Y.fits.fz", "r_cat.fits", "det.fits.fz")
            ],
            {"DES0354-1915": 2},
        ),
        (
            ["HSC-G/9813/calexp-HSC-G-9813-4,4.fits", "HSC-R2/calexp-HSC-R2-9813-4,4.fits"],
            {"9813-4,4": 2},
        ),
        (
            [
                f"legacysurvey-1238p245-{end}.fits.fz"
                for end in ("image-g", "invvar-g", "maskbits", "model-g", "chi2-g")
            ],
            {"1238p245": 3},
        ),
        (["deep_coadd_5063_24_r.fits", "deep_coadd_5063_24_i.fits"], {"5063_24": 2}),
    ],
)
def test_files_are_grouped_into_tiles_by_name(tmp_path, names, expected):
    touch(tmp_path, *names)
    assert groups(tmp_path) == expected


def test_what_is_left_out_is_listed_with_its_reason(tmp_path):
    touch(tmp_path, "a_r.fits", "PSF_a.fits", "notes.txt", "b_r_rms.fits", "old_r.fits")
    touch(tmp_path, "._a_r.fits", "run/run.json", "run/cutouts/c_r.fits")
    survey = load_survey(tmp_path, exclude="old*")
    reasons = {os.path.basename(item.url): item.reason for item in survey.ignored}
    assert [group.name for group in survey.groups] == ["a"]
    assert reasons.keys() == {"PSF_a.fits", "notes.txt", "b_r_rms.fits", "old_r.fits"}
    assert "no image has the same name" in reasons["b_r_rms.fits"]
    assert Survey.model_validate_json(survey.model_dump_json()) == survey


def test_folders_globs_links_and_repeats_give_the_same_groups(tmp_path):
    touch(tmp_path, "data [1]/a_g.fits", "data [1]/a_r.fits")
    folder = tmp_path / "data [1]"
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "r").symlink_to(folder)
    for inputs in (
        folder,
        f"{tmp_path}/data*/a_?.fits",
        [folder, folder / "a_g.fits"],
        tmp_path / "links",
    ):
        assert list(groups(inputs).values()) == [2]


def test_files_of_one_name_in_two_folders_stay_apart(tmp_path):
    touch(tmp_path, "one/t_r.fits", "two/t_r.fits")
    assert len(groups([tmp_path / "one/t_r.fits", tmp_path / "two/t_r.fits"])) == 2


def test_only_a_changed_tile_gets_a_new_fingerprint(tmp_path):
    touch(tmp_path, "a_r.fits", "b_r.fits")
    before = load_survey(tmp_path).groups
    touch(tmp_path, "c_r.fits")
    os.utime(tmp_path / "b_r.fits", (0, 0))
    after = load_survey(tmp_path).groups
    assert after[0] == before[0]
    assert after[1].fingerprint != before[1].fingerprint


@pytest.mark.parametrize(
    ("name", "message"),
    [("gone.fits", "no such file"), ("*.fz", "no such file"), ("", "found no FITS image")],
)
def test_missing_input_is_named(tmp_path, name, message):
    touch(tmp_path, "notes.txt")
    with pytest.raises(InputError, match=message):
        load_survey(tmp_path / name)
