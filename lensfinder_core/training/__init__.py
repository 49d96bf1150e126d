"""Train classifiers: one trainer, which a sampler feeds from a source of stamps."""
