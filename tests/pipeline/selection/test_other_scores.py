"""`rank --with`: another classifier's scores in the catalog and in the report."""

import json

import numpy as np
import pytest
from astropy.table import Table
from sklearn.metrics import roc_auc_score

import lensfinder
from lensfinder.cli import main
from lensfinder.errors import InputError
from tests.scored_runs import give_grades, make_run, objects

TILE = objects(100, score=10 - np.arange(100) / 5)
OTHER = np.random.default_rng(0).permutation(100) / 100


@pytest.fixture
def run(tmp_path):
    return make_run(tmp_path / "run", [TILE])


def test_zoobots_table_is_joined_by_id_remembered_and_cleared(run, tmp_path, capsys):
    paths = [f"cutouts/{key}.png" for key in TILE["id"]]
    table = Table({"id_str": paths, "a_pred": 1 - OTHER, "b_pred": OTHER})[:0:-1]
    table.write(path := tmp_path / "zoobot.csv")
    with pytest.raises(InputError, match=r"--with-column.*a_pred, b_pred"):
        lensfinder.rank(run, with_=path)
    with pytest.raises(SystemExit, match="0"):
        main(["rank", run.folder.url, "--top", "3", "--with", str(path), "--with-column", "B_pred"])
    assert f"--with {path} --with-column B_pred" in capsys.readouterr().out
    path.unlink()
    np.testing.assert_equal(lensfinder.rank(run, top=4)["other_score"].data, [np.nan, *OTHER[1:4]])
    np.testing.assert_equal(lensfinder.export(run, all=True)["other_score"].data[1:], OTHER[1:])
    assert "other_score" not in lensfinder.rank(run, clear="with").colnames


def test_a_position_decides_over_an_id_and_the_nearest_row_counts(run):
    dec = TILE["dec"][[0, 0, 1, 2]] + np.array([1.5, 0.5, 0, 3]) / 3600
    table = Table({"id": TILE["id"][5:9], "RA": TILE["ra"][[0, 0, 1, 2]], "DEC": dec})
    table["cnn"] = [0.9, 0.1, 0.2, 0.3]
    joined = lensfinder.rank(run, top=3, with_=table)["other_score"]
    np.testing.assert_equal(joined.data, [0.1, 0.2, np.nan])


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"id": [7], "score": [0.5]}, "none of its 1 scores"),
        ({"score": [0.5]}, "no column id"),
        ({"id": TILE["id"][:1], "score": ["high"]}, "a number"),
    ],
)
def test_a_wrong_table_leaves_the_earlier_one_in_force(run, columns, cause):
    lensfinder.rank(run, top=1, with_=Table({"id": TILE["id"], "score": OTHER}))
    with pytest.raises(InputError, match=cause):
        lensfinder.rank(run, with_=Table(columns))
    assert lensfinder.rank(run)["other_score"][0] == OTHER[0]


def test_the_report_compares_the_two_on_known_and_graded_lenses(run, tmp_path):
    known = [1, 30, OTHER.argmax()]
    give_grades(run, TILE["id"][:6], "ANBNCN")
    places = Table({key: TILE[key][known] for key in ("ra", "dec")})
    lensfinder.rank(run, top=10, known=places, with_=Table({"id": TILE["id"], "score": OTHER}))
    lensfinder.report(run, gallery=0)
    compared = json.loads((tmp_path / "run/report.json").read_text())["comparison"]
    other_rank, (first, graded) = 100 - (OTHER * 100).round(), compared["samples"]
    assert compared["shared_top"] == (other_rank[:10] <= 10).sum()
    assert first["in_top"] == [sum(k < 10 for k in known), (other_rank[known] <= 10).sum()]
    assert first["median_rank"] == [np.median(known) + 1, np.median(other_rank[known])]
    expected = [roc_auc_score([1, 1, 0, 0, 0], s[[0, 2, 1, 3, 5]]) for s in (TILE["score"], OTHER)]
    assert graded["auc"] == pytest.approx(expected)
    assert "Ranks by the two classifiers" in (tmp_path / "run/report.html").read_text()
