import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from scipy.special import expit
from sklearn import metrics

import lensfinder
from lensfinder.cli import main
from lensfinder.evaluation.metrics import committee_rows
from lensfinder.evaluation.plots import members_envelope
from lensfinder.storage.labelled import write_labelled
from lensfinder_core.metrics import roc_curve
from lensfinder_core.sim.instruments import INSTRUMENTS
from lensfinder_core.sim.stamps import Simulator

COUNT = 16
READING = {"model": "space", "pixel_scale": 0.1, "bands": "vis"}


@pytest.fixture(autouse=True)
def few_simulations(monkeypatch):
    monkeypatch.setattr("lensfinder.evaluation.metrics.MOST_POINTS", 24)


@pytest.fixture(scope="module")
def stamps():
    return Simulator(INSTRUMENTS["space"], seed=9).draw(np.arange(COUNT))


@pytest.fixture
def folder(tmp_path, stamps):
    for index, pixels in enumerate(stamps.pixels.numpy()):
        fits.writeto(tmp_path / f"object{index}.fits", pixels[0])
    return tmp_path


def given(table):
    return {row["metric"]: row["value"] for row in table if row["domain"] == "given"}


def test_a_simulated_set_gives_the_figures_that_its_scores_do(tmp_path, stamps, capsys):
    store, truth = tmp_path / "set" / "stamps.zarr", stamps.truth
    batches = [(stamps.pixels.numpy(), truth)]
    write_labelled(store, batches, count=COUNT, bands=["vis"], pixel_scale_arcsec=0.1)
    with pytest.raises(SystemExit, match="0"):
        main(["evaluate", str(store.parent), "--out", str(tmp_path / "out")])
    found, scored = given(Table.read(tmp_path / "out" / "metrics.csv")), lensfinder.score(store)
    miss = np.abs(np.asarray(scored["theta_e_arcsec"]) - truth["theta_e_arcsec"])[truth["is_lens"]]
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(truth["is_lens"], scored["score"]))
    assert found["residual_arcsec"] == pytest.approx(miss.mean(), rel=1e-4)
    assert (tmp_path / "out" / "radii.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "out" / "roc.png").read_bytes().startswith(b"\x89PNG")
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("coverage_68", "score over 0", "member 5"))


def test_members_and_the_confusion_matrix_match_scikit_learn():
    rng = np.random.default_rng(0)
    is_lens = np.arange(90) < 40
    # Whole numbers, so that many scores tie, and some are exactly 0.
    logits = np.round(rng.normal(is_lens[:, None] - 0.5, 1.5, (90, 2)))
    rows = committee_rows(logits[is_lens], logits[~is_lens])
    found = {(row.domain, row.metric): row.value for row in rows}
    scorers = {"given": logits.mean(1), "member 1": logits[:, 0], "member 2": logits[:, 1]}
    scorers["mean probability"] = expit(logits).mean(1).round(12)
    for domain, scores in scorers.items():
        rate, recall, _ = metrics.roc_curve(is_lens, scores, drop_intermediate=False)
        assert found[domain, "auc"] == pytest.approx(metrics.roc_auc_score(is_lens, scores))
        for false in (0, 1, 10):
            expected = recall[rate <= (false + 0.5) / 50].max()
            assert found[domain, f"recall_at_{false}_false"] == pytest.approx(expected)
        np.testing.assert_allclose(roc_curve(scores[is_lens], scores[~is_lens]), [rate, recall])
    cells = "true_negatives", "false_positives", "false_negatives", "true_positives"
    expected = metrics.confusion_matrix(is_lens, logits.mean(1) > 0).ravel()
    assert [found["given", cell] for cell in cells] == list(expected)
    assert all(row.low <= row.value <= row.high for row in rows if row.metric in ("auc", *cells))


def test_the_envelope_spans_the_worst_and_the_best_member():
    lenses, others = np.array([[3.0, 0.5], [4.0, 3.0]]), np.array([[0.0, 0.0], [1.0, 1.0]])
    rates, low, high = members_envelope(lenses, others)
    assert (list(rates), list(low), list(high)) == ([0, 0.5, 1], [0.5, 1, 1], [1, 1, 1])


def test_labels_go_by_name_however_the_table_was_saved(folder, stamps):
    lens = stamps.truth["is_lens"]
    rows = [f"object{i}.fits;{str(lens[i]).upper()}" for i in reversed(range(COUNT))]
    (folder / "labels.csv").write_text("\n".join(["My sample", "", "File;Is_Lens", *rows, ";"]))
    scores = {row["file"]: row["score"] for row in lensfinder.score(folder, **READING)}
    ordered = [scores[str(folder / f"object{i}.fits")] for i in range(COUNT)]
    found = given(lensfinder.evaluate(folder, **READING))
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(lens, ordered))
    assert "residual_arcsec" not in found


def test_cutouts_without_a_label_are_left_out_and_counted(folder, caplog):
    (folder / "labels.csv").write_text("id,theta_e_arcsec\nobject1,1.2\nobject2,0.9\nobject3,-99\n")
    table = lensfinder.evaluate(folder, **READING)
    assert set(table[table["domain"] == "given"]["lenses"]) == {2}
    assert f"{COUNT - 2} of {COUNT} cutouts have no label" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "has no labels.csv"),
        ("file,grade\nobject1.fits,A\n", "expected is_lens"),
        ("file,is_lens\nobject1.fits,maybe\n", "holds 'maybe'"),
        ("file,is_lens\nother.fits,1\n", "names none of the cutouts"),
        ("file,is_lens\nobject1.fits,1\nobject1.fits,0\n", "names 2 row"),
        ("file,is_lens\nobject1.fits,1\n", "1 lenses and 0 non-lenses"),
        ("is_lens,note\n1,a\n0,b\n", "no `file` or `id` column"),
    ],
)
def test_bad_labels_are_refused_with_the_cause(folder, text, cause):
    if text:
        (folder / "labels.csv").write_text(text)
    with pytest.raises(lensfinder.InputError, match=cause):
        lensfinder.evaluate(folder, **READING)


def test_the_challenge_layout_is_read_unchanged(real_data):
    table = lensfinder.evaluate(real_data / "bologna" / "ground_based")
    assert table[0]["lenses"] + table[0]["non_lenses"] == 6
