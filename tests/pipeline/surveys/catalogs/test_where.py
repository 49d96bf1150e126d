import numpy as np
import pyarrow as pa
import pytest

from lensfinder.errors import InputError
from lensfinder.surveys.catalogs.where import parse_where

CELLS = {
    "z": pa.array([0.1, 0.2, 0.5, np.nan], pa.float32()),
    "MASK": pa.array([0, 4, 1, None], pa.int16()),
    "type": pa.array(["PSF ", "DEV", "a=b and c", None]),
    "id": pa.array([2**62, 2**62 + 1, 3, 4]),
    "g-r (mag)": pa.array(["1,5", "0,5", "--", "2"]),
    "good": pa.array([True, False, True, None]),
}


def passing(where):
    held = [c.holds(CELLS, "c.csv", decimal_comma=True) for c in parse_where(where)]
    return np.flatnonzero(np.all(held, axis=0)).tolist()


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("z > 0.2", [2]),
        ("z >= 0.2 AND MASK = 4", [1]),
        ("0.05 < z <= 0.2", [0, 1]),
        ("(z > 0.15) & (MASK != 4)", [2]),
        ("z != 0.2", [0, 2]),
        ("not z > 0.2", [0, 1]),
        ("isnan(z) or z > .4", [2, 3]),
        ("z > 0.4 || id == 4", [2, 3]),
        ("MASK & 28668 == 0", [0, 2]),
        ("MASK * 100000 > 200000", [1]),
        ("MASK / 8 == 0.5", [1]),
        ("type == 'PSF'", [0]),
        ('type not in ("PSF", "a=b and c")', [1]),
        ("id == 4611686018427387905", [1]),
        ("id in [3, -4]", [2]),
        ("`g-r (mag)` > 1", [0, 3]),
        ("good", [0, 2]),
        ("~good | (z == 0.1)", [0, 1]),
        ("good == false", [1]),
        ("abs(-2.5 * log10(z)) > sqrt(2) ** 2", [0]),
    ],
)
def test_conditions_select_as_they_read(where, rows):
    assert passing(where) == rows


@pytest.mark.parametrize(
    "where",
    [
        "open('x', 'w')",
        "z.real > 0",
        "z[0] > 1",
        "[z for z in z]",
        "lambda: z",
        "z > 1 & MASK < 2",
        "z is None",
        "z >",
        "1 < 2",
        "z > " + "9" * 30,
        "-" * 4000 + "z",
    ],
    ids=lambda where: where[:20],
)
def test_anything_else_is_refused_before_a_file_is_read(where):
    with pytest.raises(InputError, match="--where"):
        parse_where(where)


def test_text_compared_with_a_number_names_the_cell():
    with pytest.raises(InputError, match=r"c\.csv: the column 'type' holds 'PSF'"):
        passing("type > 1")
