"""Several graders' grades of an object as one, on the scale of 3 for a sure lens to 0 for none."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

BOUNDARIES = (2.5, 1.5, 0.5)
LEAST_SHARED = 20


def steps_below_sure(grade: float) -> int:
    """0 for A to 3 for a non-lens. A grade on a boundary takes the more doubtful side."""
    return sum(round(grade, 9) <= boundary for boundary in BOUNDARIES)


def generosities(objects: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Each grader's grades over the mean grades of the same objects, where enough are shared.

    A ratio and not a difference, so that a stern grader's non-lenses stay non-lenses.
    """
    own: dict[str, float] = defaultdict(float)
    means: dict[str, float] = defaultdict(float)
    shared: Counter[str] = Counter()
    for grades in objects:
        if len(grades) > 1 and (mean := sum(grades.values()) / len(grades)):
            for grader, grade in grades.items():
                own[grader] += grade
                means[grader] += mean
                shared[grader] += 1
    return {who: own[who] / means[who] for who, count in shared.items() if count >= LEAST_SHARED}


def mean_grade(grades: Mapping[str, float], generosity: Mapping[str, float]) -> float:
    """Each grade is scaled by its grader's generosity, and counts in proportion to it."""
    return sum(grades.values()) / sum(max(generosity.get(who, 1.0), 0.5) for who in grades)
