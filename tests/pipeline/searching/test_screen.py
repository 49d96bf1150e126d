import shutil

import numpy as np
import pyarrow as pa
import pytest
import torch

import lensfinder
from lensfinder.bundles.bundle import Network, ScreenRecord, load_bundle, save_bundle
from lensfinder.flags import Flag
from lensfinder.searching import driver, setup, sizing
from lensfinder.storage.rankings import stored_ranking
from lensfinder_core import nets, screening
from lensfinder_core.preprocessing.screen_input import screen_input
from lensfinder_core.training import distillation
from tests.searching import sky, untrained_model, write_tiles, written_at


def objects(run):
    return pa.concat_tables(run.scored()).sort_by("id")


@pytest.fixture
def search(tmp_path, monkeypatch):
    """A search as if it were large, by a model whose screen stops half the objects at random."""
    write_tiles(tmp_path / "tiles")
    model = load_bundle(untrained_model(tmp_path / "model"))
    run = lensfinder.search(tmp_path / "tiles", tmp_path / "run", model=tmp_path / "model")
    pixels = run.stamps(objects(run)).pixels
    torch.manual_seed(0)
    network = nets.build("polar", **distillation.DESIGNS[0].options)
    with torch.no_grad():
        for _ in range(40):
            network(screen_input(torch.from_numpy(pixels[:16])))
    cut = float(np.median(screening.Screen([network.eval()], [0.0]).margins(pixels)))
    spec = Network(architecture="polar", options=distillation.DESIGNS[0].options)
    update = {"screen": ScreenRecord(network=spec, cut=cut, guards_above=0)}
    manifest = model.manifest.model_copy(update=update)
    save_bundle(tmp_path / "model", manifest, screen=[network], base=model)
    opened = driver.open_runner
    monkeypatch.setattr(sizing, "TINY_PIXELS", 0)
    monkeypatch.setattr(setup, "LOOSEST_SCREENED_RATE", 0.2)
    monkeypatch.setattr(driver, "open_runner", lambda **how: opened(**how | {"tiny": True}))
    monkeypatch.setattr(screening, "AUDIT_ONE_IN", 3)

    def again(**options):
        where = tmp_path / "tiles", tmp_path / "run"
        return lensfinder.search(*where, model=tmp_path / "model", **{"fpr": 0.2} | options)

    return again


def test_stopped_objects_are_flagged_ranked_last_and_still_counted(search, tmp_path):
    stamps = written_at(tmp_path / "run", "units/*/stamps.zarr/**/*")
    run = search()
    table, ranking = objects(run), stored_ranking(run)
    stopped, scores = table["flags"].to_numpy() & Flag.SCREENED > 0, table["score"].to_numpy()
    assert 0.4 < stopped.mean() < 0.6
    assert scores[stopped].max() < scores[~stopped].min()
    assert ranking.null.size == len(table)
    assert ranking.screen.stopped == stopped.sum()
    exported = lensfinder.export(run, out=tmp_path / "all.csv", all=True)
    assert len(exported) == len(table)

    run = search(screen=False)
    whole = objects(run)
    assert not (whole["flags"].to_numpy() & Flag.SCREENED).any()
    np.testing.assert_array_equal(whole["score"].to_numpy()[~stopped], scores[~stopped])
    assert stored_ranking(run).screen is None
    assert written_at(tmp_path / "run", "units/*/stamps.zarr/**/*") == stamps


def test_a_catalog_may_reach_beyond_the_tiles_and_leave_one_empty(search, tmp_path):
    galaxies = sky()[2]
    listed = galaxies[(galaxies["ra"] > 0.01) & (galaxies["ra"] < 1)]
    listed["dec"][:3] += 5
    listed.write(tmp_path / "listed.csv")
    run = search(catalog=tmp_path / "listed.csv")
    assert run.status()["scored"] == len(listed) - 3
    assert 0 < stored_ranking(run).screen.stopped < len(listed) - 3
    assert len(lensfinder.export(run, out=tmp_path / "all.csv", all=True)) >= len(listed) - 3


def test_a_run_says_when_its_screen_loses_what_the_committee_would_pass(search, tmp_path):
    ranking = stored_ranking(search())
    (loss,) = ranking.screen.losses
    assert 0.01 < loss.lost_low < loss.lost
    assert loss.lost == pytest.approx(0.5, abs=0.2)
    assert "--no-screen" in ranking.summary()[-1]
    assert "--no-screen" in (tmp_path / "run/report.html").read_text()


def test_a_rate_looser_than_the_screen_is_cut_for_goes_without_it(search):
    assert not (objects(search(fpr="0.3,0.1"))["flags"].to_numpy() & Flag.SCREENED).any()


def test_a_budget_is_audited_and_says_when_it_reaches_past_the_screen(search):
    run = search()
    candidates = lensfinder.rank(run, top=20)
    assert stored_ranking(run).screen.losses[0].rate == pytest.approx(candidates["fpr"][-1])
    candidates = lensfinder.rank(run, top=len(objects(run)) - 10)
    stopped = np.count_nonzero(candidates["flags"] & Flag.SCREENED)
    assert f"stopped the last {stopped} candidates" in stored_ranking(run).notes[-1]


def test_a_looser_rate_from_rank_does_not_make_a_resume_score_again(search, tmp_path):
    lensfinder.rank(search(), fpr=0.3)
    scores = written_at(tmp_path / "run", "units/*/scores.parquet")
    assert stored_ranking(search(fpr=None)).thresholds[0].rate == 0.3
    assert written_at(tmp_path / "run", "units/*/scores.parquet") == scores


def test_keeping_only_candidates_changes_no_score_or_fact(search, tmp_path):
    every = objects(search())
    shutil.rmtree(tmp_path / "run")
    few = objects(search(keep="candidates")).drop_columns("score_spread")
    assert few.to_pandas().equals(every.drop_columns("score_spread").to_pandas())
