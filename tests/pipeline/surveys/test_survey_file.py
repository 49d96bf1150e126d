import numpy as np
import pytest

from lensfinder.errors import InputError
from lensfinder.surveys.presets import presets
from lensfinder.surveys.survey import load_survey
from lensfinder.surveys.survey_file import InputPaths, survey_file_text
from tests.fits_files import SHAPE, only_tile, write_image

OWN_SURVEY = r"""
inputs = "images"
file_patterns = ['^(?P<role>[A-Z])(?P<tile>\d+)x(?P<band>\w+)\.fits']
roles = { S = "image", V = "variance", Q = "mask" }
band_names = { red = "r", green = "g" }
mask_bits = [3]
zero_point = { r = 27.0, g = 26.0 }
max_mag = 22
"""


def test_a_new_survey_needs_only_a_survey_file(tmp_path):
    for name in "S12xred", "S12xgreen", "V12xred", "Q12xred":
        write_image(tmp_path / f"images/{name}.fits", np.ones(SHAPE))
    (tmp_path / "survey.toml").write_text(OWN_SURVEY)
    tile = only_tile(tmp_path / "survey.toml")
    g, r = tile.images
    assert (tile.name, g.band, g.zero_point, g.noise) == ("12", "g", 26, None)
    assert (r.zero_point, r.noise.kind, r.mask.bits) == (27, "variance", 8)
    assert only_tile(tmp_path / "images", survey=tmp_path / "survey.toml") == tile
    assert load_survey(tmp_path / "survey.toml", max_mag=0, min_mag=None).options.max_mag == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_mags = 22", "'max_mags' is not a setting. Did you mean 'max_mag'"),
        ("max_mag = 22,5", "not valid TOML.*line 1"),
        ("max_mag = 'faint'", "max_mag: Input should be a valid number"),
        ("max_mag = 20\nmin_mag = 21", "min_mag .* must be below max_mag"),
        ("pixel_scale_arcsec = 0", "pixel_scale_arcsec: Input should be greater than 0"),
        ("file_patterns = ['(']", "not a regular expression"),
        ("file_patterns = ['.*']", "needs a group"),
        ("survey = 'sdss'", "no survey preset 'sdss'. Choose one of .*kids"),
        ("", "sets no `inputs`"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, message):
    (tmp_path / "survey.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_survey(tmp_path / "survey.toml")


@pytest.mark.parametrize("name", presets())
def test_a_written_file_means_the_preset_once_its_comments_are_enabled(tmp_path, name):
    options = load_survey(write_image(tmp_path / "a.fits"), max_mag=21.5).options
    text = survey_file_text(InputPaths(inputs=["a.fits"]), options, presets()[name])
    (tmp_path / "survey.toml").write_text(text)
    assert load_survey(tmp_path / "survey.toml").options == options
    keys = [f"# {key} = " for key in type(options).model_fields]
    lines = [line[2:] if line.startswith(tuple(keys)) else line for line in text.splitlines()]
    (tmp_path / "survey.toml").write_text("\n".join(lines))
    written = load_survey(tmp_path / "survey.toml").options
    assert written.over(presets()["generic"]) == options.over(presets()[name])
