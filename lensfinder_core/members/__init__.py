"""Train a committee's members independently, each for some epochs over one set of stamps."""
