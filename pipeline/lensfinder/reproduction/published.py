"""Table 3 of Schaefer et al. (2018, A&A 611, A2), as printed."""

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
