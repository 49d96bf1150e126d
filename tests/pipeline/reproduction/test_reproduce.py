import numpy as np
import pytest
import safetensors.numpy
from sklearn.metrics import roc_auc_score

import lensfinder
from lensfinder.bundles.bundle import Bundle
from lensfinder.cli import main
from lensfinder.reproduction import page, results
from lensfinder.reproduction.plan import CommitteeSpec, Plan

QUICK = {"recipe": "fast", "epochs": 0.4, "passes": 1, "members": 2}


def test_one_command_trains_tests_and_resumes(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("lensfinder.reports.plots.png", lambda figure: b"")
    truth = lensfinder.simulate(tmp_path / "set", instrument="challenge-space", count=64)
    options = QUICK | {"space": tmp_path / "set", "space_test": tmp_path / "set"}
    words = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    with pytest.raises(SystemExit, match="0"):
        main(["reproduce", "--out", str(tmp_path / "out"), "--only", "baseline", *words])
    assert "| `baseline`, committee of 2 |" in capsys.readouterr().out

    monkeypatch.delattr(Bundle, "committee")
    mean, committee = lensfinder.reproduce(tmp_path / "out", only="baseline", **options)
    logits = safetensors.numpy.load_file(tmp_path / "out/scores/space-baseline.safetensors")["test"]
    probability = 1 / (1 + np.exp(-logits.astype(float)))
    each = [roc_auc_score(truth["is_lens"], member) for member in logits.T]
    assert mean["auc"] == pytest.approx(np.mean(each))
    assert committee["auc"] == pytest.approx(roc_auc_score(truth["is_lens"], probability.mean(1)))
    assert (mean["million_multiply_adds"], committee["million_multiply_adds"]) == pytest.approx(
        (83, 166), abs=1
    )
    (tmp_path / "out/table3.md").write_text("my notes")
    with pytest.raises(lensfinder.InputError, match="was edited"):
        lensfinder.reproduce(tmp_path / "out", **options)
    with pytest.raises(lensfinder.InputError, match="other options"):
        lensfinder.reproduce(tmp_path / "out", **options | {"epochs": 2})


def test_the_papers_figures_stand_beside_the_rows_that_it_has():
    arrays = {"test": np.array([[2.0], [-1.0], [0.5]]), "test_is_lens": np.array([1, 0, 0], bool)}
    arrays |= {"multiply_adds": np.array(83e6), "cpu_s": np.array(1e-3)}
    entries = (
        CommitteeSpec("ground", "baseline", "r", 1),
        CommitteeSpec("ground", "baseline", None, 1),
    )
    rows = page.table_rows([results.CommitteeLogits(entry, arrays) for entry in entries])
    text = page.markdown(rows, Plan())
    all_bands, one_band = text.splitlines()[-2:]
    assert "| 0.9761 ± 0.0011 | 0.44 ± 0.13 | 0.49 ± 0.08 |" in all_bands
    assert "in r alone" in one_band
    assert "0.9761" not in one_band
    assert "not the images behind the paper's figures" in text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"only": "resnet"}, "expected some of baseline"),
        ({"space_test": "somewhere"}, "needs --space"),
        ({"ground": "nowhere"}, "nowhere is not a labelled set"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, options, cause):
    with pytest.raises(lensfinder.InputError, match=cause):
        lensfinder.reproduce(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
