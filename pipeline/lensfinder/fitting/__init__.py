"""The work of `fit`: a mass model for each candidate of a run, or for each cutout."""
