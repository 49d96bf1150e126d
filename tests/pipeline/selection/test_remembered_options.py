import json
import shutil

import pytest

import lensfinder
from lensfinder import cli
from tests.scored_runs import make_run, objects
from tests.searching import untrained_model, write_tiles

TILE = objects(1000)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    best = TILE["score"].argsort()[::-1][:5]
    rows = [f"{TILE['ra'][i]},{TILE['dec'][i] + 3.9 / 3600}" for i in best]
    (tmp_path / "known.csv").write_text("\n".join(["ra,dec", *rows]))
    return make_run(tmp_path / "run", [TILE])


def counts(candidates):
    return len(candidates), sum(candidates["known"] != "")


def test_rank_keeps_its_options_until_they_are_changed_or_cleared(run, monkeypatch):
    assert counts(lensfinder.rank(run, known="known.csv", match_arcsec=4, fpr=0.02)) == (24, 5)
    monkeypatch.chdir("run")
    assert counts(lensfinder.rank(run)) == (24, 5)
    assert counts(lensfinder.rank(run, top=50)) == counts(lensfinder.rank(run)) == (50, 5)
    assert counts(lensfinder.rank(run, fpr=0.1)) == (104, 5)
    assert counts(lensfinder.rank(run, clear="fpr")) == (14, 5)
    assert counts(lensfinder.rank(run, clear="--match-arcsec", top=3)) == (3, 0)
    assert counts(lensfinder.rank(run, clear="all")) == counts(lensfinder.rank(run)) == (10, 0)


def test_a_refused_command_changes_nothing_that_is_remembered(run):
    lensfinder.rank(run, top=3)
    for options in ({"fpr": 1e-6}, {"known": "absent.csv"}, {"clear": "everything"}):
        with pytest.raises(lensfinder.InputError):
            lensfinder.rank(run, **options)
    assert len(lensfinder.rank(run)) == 3


def test_the_options_are_printed(run, capsys, tmp_path):
    for line in ("rank run --known known.csv --top 7", "rank run"):
        with pytest.raises(SystemExit):
            cli.main(line.split())
        assert f"Options: --top 7 --known {tmp_path}/known.csv" in capsys.readouterr().out


def test_a_run_ranks_with_its_known_lenses_where_their_table_is_gone(run, tmp_path):
    lensfinder.rank(run, known="known.csv", match_arcsec=4)
    (tmp_path / "known.csv").unlink()
    assert counts(lensfinder.rank(run, top=8)) == (8, 5)
    assert "known.csv is gone" in run.folder.read("thresholds.json").decode()


def test_a_report_keeps_its_options_through_a_ranking(run):
    def options():
        figures = json.loads(run.folder.read("report.json"))
        return figures["prevalence"], figures["gallery"]

    lensfinder.rank(run)
    lensfinder.report(run, prevalence=0.02, gallery=0)
    lensfinder.rank(run, top=3)
    assert options() == (0.02, 0)
    lensfinder.report(run, clear="prevalence")
    assert options() == (None, 0)


def test_a_resumed_search_keeps_the_options_of_an_unfinished_one_and_of_rank(tmp_path, monkeypatch):
    monkeypatch.setattr("lensfinder.searching.driver.Search.report", lambda self: None)
    galaxies = write_tiles(tmp_path / "tiles", columns=[(0, 300)], width=300, height=300)
    galaxies[:4].write(known := tmp_path / "known.csv")
    where, model = (tmp_path / "tiles", tmp_path / "run"), untrained_model(tmp_path / "model")
    lensfinder.search(*where, model=model, until="stamps", known=known, top=99)
    assert counts(lensfinder.search(*where, model=model).candidates()) == (len(galaxies), 4)
    lensfinder.rank(where[1], top=2)
    assert len(lensfinder.search(*where, model=model).candidates()) == 2
    shutil.move(known, tmp_path / "moved.csv")
    with pytest.raises(lensfinder.InputError, match=r"known\.csv"):
        lensfinder.search(*where)
    assert counts(lensfinder.search(*where, clear="known").candidates()) == (2, 0)
