"""Grading campaigns on simulated scores, with simulated graders who err."""

import numpy as np

from lensfinder_core.purity.from_grades import posterior
from lensfinder_core.purity.graders import generosities, mean_grade, steps_below_sure
from lensfinder_core.purity.sampling import stratified_sample

RATES = (1e-2, 1e-3)


def campaign(seed, *, sample=300, planted=20, graders=None, fooled=0.0):
    """For the purity at each of `RATES` and for the total: the truth, the estimate, its interval.

    Every grader takes the share `fooled` of the impostors in the best 1% for lenses.
    """
    random = np.random.default_rng(seed)
    count, prevalence = (int(10 ** random.uniform(4, 5)), 10 ** random.uniform(-3, np.log10(0.03)))
    is_lens = random.random(count) < prevalence
    impostors = random.standard_t(random.uniform(6, 30), count)
    lenses = random.normal(random.uniform(2.5, 5), random.uniform(1, 2), count)
    is_lens = is_lens[np.argsort(-np.where(is_lens, lenses, impostors))]

    chosen = stratified_sample(np.arange(1.0, count + 1), sample, seed)
    looks_like = is_lens[chosen] | (chosen < count / 100) & (random.random(sample) < fooled)
    says_lens = verdicts(random, np.append(looks_like, [True] * planted).astype(bool), graders)
    cuts = np.array([*sorted(round(rate * count) for rate in RATES), count])
    found = {"planted": planted, "planted_found": says_lens[sample:].sum()}
    fitted = posterior(chosen + 1, says_lens[:sample], cuts, **found)
    figures = np.vstack([is_lens.cumsum()[cuts - 1], fitted.lenses]) / [*cuts[:-1], 1]
    names = [*(f"purity at {rate:g}" for rate in sorted(RATES)), "total"]
    p_lens = fitted.p_lens(np.arange(1.0, cuts[1] + 1), np.full(cuts[1], np.nan))
    ungraded = ~np.isin(np.arange(cuts[1]), chosen)
    rows = np.array([p_lens, is_lens[: cuts[1]]])[:, ungraded]
    return dict(zip(names, figures.T, strict=True)), rows


def verdicts(random, looks_like, graders):
    """One to six graders, each stern or generous, misjudge objects that are not equally clear.

    A lone grader misses about one lens in seven, and takes one non-lens in fifty for a lens.
    """
    count = graders or random.integers(1, 7)
    clarity = np.where(looks_like, 2.5, -0.2) + random.normal(0, 0.35, len(looks_like))
    seen = clarity[:, None] + random.normal(0, 0.3, count)
    grades = np.round(seen + random.normal(0, 0.7, seen.shape)).clip(0, 3)
    objects = [dict(enumerate(row)) for row in grades.tolist()]
    generosity = generosities(objects)
    return np.array([steps_below_sure(mean_grade(each, generosity)) < 2 for each in objects])


def coverage(trials, **options):
    """By figure: the share of intervals that hold the truth, and the medians of estimate, low and
    high over the truth. Also `p_lens` and the truth of every ungraded candidate."""
    results, rows = zip(*(campaign(seed, **options) for seed in range(trials)), strict=True)
    summary = {}
    for name in results[0]:
        truth, *stated = np.transpose([result[name] for result in results])
        held = (stated[1] <= truth + 1e-9) & (truth <= stated[2] + 1e-9)
        summary[name] = (
            held.mean(),
            *np.median(np.array(stated)[:, truth > 0] / truth[truth > 0], 1),
        )
    return summary, np.hstack(rows)
