"""This model beside another classifier, on the known and graded lenses that both have scored."""

from typing import Any

import numpy as np

from lensfinder.errors import redact
from lensfinder.reports.plots import BLUE, GREY, ORANGE, panels, png
from lensfinder.selection.other_scores import OTHER, joined_scores
from lensfinder.storage.crossmatch import id_positions
from lensfinder.storage.rankings import Selection
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.verdicts import Verdicts
from lensfinder_core.metrics import auc

KNOWN, LENSES, NON_LENSES = "known lenses", "graded A or B", "graded N"
_MARKS: dict[str, dict[str, Any]] = {
    NON_LENSES: {"marker": "x", "color": GREY, "s": 14, "linewidths": 0.8},
    LENSES: {"color": ORANGE, "s": 14},
    KNOWN: {"facecolors": "none", "edgecolors": BLUE, "s": 42},
}


def comparison(run: RunFolder, selection: Selection, verdicts: Verdicts) -> dict[str, Any] | None:
    """Each pair of figures is this model's and then the other's."""
    ranking = selection.ranking
    if not ranking.settings.with_ or (joined := joined_scores(run)) is None:
        return None
    scores = np.array([joined[name].to_numpy() for name in ("score", OTHER)])
    # Tied objects all take the last of their places, as they pass a threshold together.
    ranks = np.array([np.searchsorted(np.sort(each), each, "right") for each in -scores])
    ids = {
        KNOWN: [lens.id for lens in ranking.known if lens.id],
        LENSES: verdicts.lenses(),
        NON_LENSES: [key for key in verdicts.by_object if verdicts.consensus(key) == "N"],
    }
    held = {
        name: np.array(id_positions(joined["id"], each).is_valid()) for name, each in ids.items()
    }
    top, samples = min(max(len(selection.rows), 1), len(joined)), []
    for name, rest in (KNOWN, ~held[KNOWN] & ~held[LENSES]), (LENSES, held[NON_LENSES]):
        if (lenses := held[name]).any():
            found = ranks[:, lenses] <= top
            samples.append(
                {
                    "sample": name,
                    "lenses": int(lenses.sum()),
                    "in_top": found.sum(axis=1).tolist(),
                    "in_either": int(found.any(axis=0).sum()),
                    "median_rank": np.median(ranks[:, lenses], axis=1).tolist(),
                    "auc": [auc(s[lenses], s[rest]) if rest.any() else None for s in scores],
                }
            )
    return {
        "table": redact(ranking.settings.with_).rpartition("/")[2],
        "objects": len(joined),
        "top": top,
        "shared_top": int((ranks <= top).all(axis=0).sum()),
        "samples": samples,
        "ranks": {name: ranks[:, rows].tolist() for name, rows in held.items() if rows.any()},
    }


def ranks_plot(compared: dict[str, Any]) -> bytes:
    figure, (axes,) = panels(left=0.14)
    ends = 0.8, 1.3 * compared["objects"]
    axes.plot(ends, ends, color=GREY, linewidth=0.8)
    for draw in axes.axvline, axes.axhline:
        draw(compared["top"], color=GREY, linewidth=0.9, linestyle=":")
    for name, style in _MARKS.items():
        if name in compared["ranks"]:
            axes.scatter(*compared["ranks"][name], label=name, **style)
    axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends)
    axes.set(xlabel="Rank by this model", ylabel="Rank by the other classifier")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter("{x:,.0f}")
    axes.minorticks_off()
    figure.subplots_adjust(top=0.9)
    figure.legend(loc="upper center", ncols=3, frameon=False, fontsize=9)
    return png(figure)
