"""Every count that a ranking or a report states can be checked against its tables."""

import json
import re

import numpy as np
import pytest
from astropy.table import Table

import lensfinder
from lensfinder import cli
from tests.scored_runs import give_grades, make_run, objects


def reported(run):
    lensfinder.report(run, gallery=0)
    return json.loads(run.folder.read("report.json")), run.folder.read("report.html").decode()


@pytest.mark.parametrize("options", [{"null": "simulated", "top": 10}, {"top": 1}, {"fpr": 0.05}])
def test_no_more_candidates_are_false_than_there_are(tmp_path, options):
    tile = objects(400)
    tile["score"] -= 2
    best = tile["score"].argsort()[::-1][:2]
    tile["ra"][best], tile["dec"][best] = tile["ra"][best[0]], tile["dec"][best[0]]
    lensfinder.rank(run := make_run(tmp_path / "run", [tile]), **options)
    for row in json.loads(run.folder.read("thresholds.json"))["thresholds"]:
        assert row["expected_false"] <= row["expected_false_high"] <= row["candidates"]


def test_a_field_where_nothing_passes_has_no_candidates(tmp_path, capsys):
    run = make_run(tmp_path / "run", [objects(30, score=np.linspace(-9, -5, 30))])
    with pytest.raises(SystemExit):
        cli.main(["rank", str(tmp_path / "run")])
    assert set(re.findall(r"(\d+) candidates", capsys.readouterr().out)) == {"0"}
    figures, page = reported(run)
    assert (figures["candidates"], len(run.candidates())) == (0, 10)
    assert "<b>0</b><small>candidates; the best 10 are listed" in page
    assert "FPR" not in run.candidates().meta


def test_a_rate_counts_its_grades_beyond_a_shorter_budget(tmp_path):
    run = make_run(tmp_path / "run", [objects(3200)])
    give_grades(run, lensfinder.rank(run, null="simulated", top=32)["id"], "A" * 27 + "N" * 5)
    lensfinder.rank(run, null="simulated", top=20)
    budget, loosest, *_ = reported(run)[0]["thresholds"]
    assert (budget["graded_lenses"], budget["graded"]) == (20, 20)
    assert loosest["candidates"] > 27
    assert (loosest["graded_lenses"], loosest["graded"]) == (27, min(32, loosest["candidates"]))


@pytest.mark.parametrize("seed", range(3))
def test_a_printed_threshold_selects_what_its_row_counts(tmp_path, capsys, seed):
    run = make_run(tmp_path / "run", [objects(30_000, seed=seed)])
    with pytest.raises(SystemExit):
        cli.main(["rank", str(tmp_path / "run"), "--top", "500"])
    stated = re.findall(r"score >= (\S+), (\d+) candidates", capsys.readouterr().out)
    figures, page = reported(run)
    stated += re.findall(r"<td>(-?[\d.]+)</td>\s*<td><b>(\d+)</b>", page)
    stated += [(row["threshold"], row["candidates"]) for row in figures["thresholds"]]
    scores = Table.read(tmp_path / "run/candidates.csv")["score"]
    assert [sum(scores >= float(text)) for text, _ in stated] == [500, 300, 30, 3] * 3
    assert [int(count) for _, count in stated] == [500, 300, 30, 3] * 3


def test_graded_lenses_are_said_to_leave_the_null_once_they_have(tmp_path):
    run = make_run(tmp_path / "run", [objects(400)])
    give_grades(run, lensfinder.rank(run)["id"][:3], "ABN")
    page = reported(run)[1]
    assert "have not changed the null yet" in page
    assert not re.search("less[^.<]*graded", page)
    lensfinder.rank(run)
    page = reported(run)[1]
    assert "N = 398" in page
    assert "less 2 graded as lenses" in page
    assert "not changed the null" not in page
