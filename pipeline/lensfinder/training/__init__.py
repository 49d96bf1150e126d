"""The stages of `train`: its stamps, its members and their learning curves."""
