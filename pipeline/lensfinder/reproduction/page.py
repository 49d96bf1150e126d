"""The table's rows from the test scores, and its Markdown."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lensfinder.reproduction.plan import Plan
from lensfinder.reproduction.results import CommitteeLogits
from lensfinder_core.metrics import auc, bootstrap, mean_probability_logit, recall_at_rate
from lensfinder_core.training.recipes import RECIPES

TableRow = dict[str, Any]
_ORDER = ("baseline", "views", "residual", "invariant")
_FIGURES = {"auc": 4, "recall_0": 2, "recall_1": 2}
_DRAWS = 200
# Table 3 of Schaefer et al. (2018, A&A 611, A2), as printed.
# The test AUC, and the recall at no and at one false positive: the mean of five networks with its
# standard deviation, and then their committee.
TABLE_3 = {
    ("space", "baseline"): (
        ("0.9322 ± 0.0016", "0.01 ± 0.02", "0.04 ± 0.04"), ("0.9326", "0.01", "0.01")),
    ("space", "views"): (
        ("0.9324 ± 0.0013", "0.26 ± 0.06", "0.28 ± 0.07"), ("0.9343", "0.30", "0.32")),
    ("space", "residual"): (
        ("0.9322 ± 0.0006", "0.23 ± 0.04", "0.29 ± 0.03"), ("0.9346", "0.29", "0.30")),
    ("space", "invariant"): (
        ("0.9332 ± 0.0006", "0.27 ± 0.04", "0.28 ± 0.05"), ("0.9399", "0.32", "0.33")),
    ("ground", "baseline"): (
        ("0.9761 ± 0.0011", "0.44 ± 0.13", "0.49 ± 0.08"), ("0.9773", "0.50", "0.55")),
    ("ground", "views"): (
        ("0.9746 ± 0.0011", "0.35 ± 0.19", "0.43 ± 0.17"), ("0.9759", "0.35", "0.39")),
    ("ground", "residual"): (
        ("0.9775 ± 0.0006", "0.44 ± 0.06", "0.46 ± 0.07"), ("0.9795", "0.50", "0.55")),
    ("ground", "invariant"): (
        ("0.9774 ± 0.002", "0.39 ± 0.11", "0.45 ± 0.05"), ("0.9813", "0.49", "0.49")),
}  # fmt: skip
# Of the challenge's test sets, from the paper's Table 2.
NON_LENSES = {"space": 59_782, "ground": 50_059}


def table_rows(results: Sequence[CommitteeLogits]) -> list[TableRow]:
    """For each committee a row for its members' mean, and if it has several, one for itself."""

    def place(result: CommitteeLogits) -> tuple[bool, bool, int]:
        data, architecture, band, _ = result.entry
        return data != "space", bool(band), (*_ORDER, architecture).index(architecture)

    return [row for result in sorted(results, key=place) for row in _rows(result)]


def _rows(result: CommitteeLogits) -> Iterator[TableRow]:
    entry, arrays = result.entry, result.arrays
    is_lens = arrays["test_is_lens"]
    for is_committee in (False, True)[: entry.members]:
        scores = _scores(arrays["test"], is_committee)
        values = np.array([_figures(each[is_lens], each[~is_lens]) for each in scores])
        spread = values.std(0, ddof=1) if len(scores) > 1 else np.full(len(_FIGURES), np.nan)
        low = high = np.nan
        if len(scores) == 1:
            _, low, high = bootstrap(auc, scores[0, is_lens], scores[0, ~is_lens], draws=_DRAWS)
        yield {
            "data": entry.data,
            "band": entry.band or "all",
            "architecture": entry.architecture,
            "committee": is_committee,
            "networks": entry.members,
            **dict(zip(_FIGURES, values.mean(0), strict=True)),
            **{f"{name}_sd": value for name, value in zip(_FIGURES, spread, strict=True)},
            "auc_low": low,
            "auc_high": high,
            "auc_best": values[:, 0].max(),
            "lenses": int(is_lens.sum()),
            "non_lenses": int((~is_lens).sum()),
            "million_multiply_adds": float(arrays["multiply_adds"]) / 1e6 / len(scores),
            "cpu_ms": float(arrays["cpu_s"]) * 1e3 if len(scores) == 1 else np.nan,
            **_on_the_sample(arrays, is_committee),
        }


def _scores(logits: NDArray[np.float32], is_committee: bool) -> NDArray[Any]:
    """(scorer, stamp). The paper's committee is the mean of its members' probabilities."""
    return mean_probability_logit(logits)[None] if is_committee else logits.T


def _figures(lenses: NDArray[Any], others: NDArray[Any]) -> list[float]:
    recalls = [recall_at_rate(lenses, others, false / len(others)) for false in (0, 1)]
    return [auc(lenses, others), *recalls]


def _on_the_sample(arrays: dict[str, NDArray[Any]], is_committee: bool) -> TableRow:
    if "sample" not in arrays:
        return {"sample_stamps": 0, "sample_right": np.nan, "sample_auc": np.nan}
    is_lens, scores = arrays["sample_is_lens"], _scores(arrays["sample"], is_committee)
    both = is_lens.any() and not is_lens.all()
    areas = [auc(each[is_lens], each[~is_lens]) if both else np.nan for each in scores]
    right = ((scores > 0) == is_lens).sum(1).mean()
    return {"sample_stamps": len(is_lens), "sample_right": right, "sample_auc": np.mean(areas)}


def markdown(rows: Sequence[TableRow], plan: Plan) -> str:
    recipe = RECIPES[plan.recipe]
    passes = "one pass" if plan.passes == 1 else "the eight symmetries, unless it is invariant"
    lines = [
        f"Every network had the {plan.recipe} recipe for {plan.epochs or recipe.epochs:g} epoch(s) "
        f"in batches of {recipe.batch_size}, and predicts from {passes}.",
    ]
    if plan.is_simulated:
        lines += [
            "The stamps are simulated here: they are not the images behind the paper's figures."
        ]
    for data in dict.fromkeys(row["data"] for row in rows):
        own = [row for row in rows if row["data"] == data]
        header = ["Network", "AUC", "Recall, 0 FP", "1 FP", "Paper's AUC", "0 FP", "1 FP"]
        header += ["M multiply-adds", "CPU ms", "Sample: right, AUC"]
        width = len(header) - (not any(row["sample_stamps"] for row in own))
        table = [header, ["---"] * width, *map(_cells, own)]
        lines += [
            "",
            f"**{data.capitalize()}**: tested on {own[0]['lenses']:,} lenses and "
            f"{own[0]['non_lenses']:,} non-lenses (the paper: {NON_LENSES[data]:,}).",
            "",
            *(f"| {' | '.join(cells[:width])} |" for cells in table),
        ]
    return "\n".join(lines) + "\n"


def _cells(row: TableRow) -> list[str]:
    name = f"`{row['architecture']}`" + f" in {row['band']} alone" * (row["band"] != "all")
    if row["networks"] > 1:
        name += f", {'committee' if row['committee'] else 'mean'} of {row['networks']}"
    figures = [
        f"{row[key]:.{digits}f}" + _unless_nan(row[f"{key}_sd"], f" ± {{:.{digits}f}}")
        for key, digits in _FIGURES.items()
    ]
    figures[0] += _unless_nan(row["auc_low"], f" ({{:.3f}} to {row['auc_high']:.3f})")
    printed = TABLE_3.get((row["data"], row["architecture"]))
    theirs = printed[row["committee"]] if printed and row["band"] == "all" else ("",) * 3
    sample = _unless_nan(row["sample_right"], f"{{:g}} of {row['sample_stamps']}")
    return [
        name, *figures, *theirs, f"{row['million_multiply_adds']:,.0f}",
        _unless_nan(row["cpu_ms"], "{:.2f}"), sample + _unless_nan(row["sample_auc"], ", {:.2f}"),
    ]  # fmt: skip


def _unless_nan(value: float, form: str) -> str:
    return "" if np.isnan(value) else form.format(value)
