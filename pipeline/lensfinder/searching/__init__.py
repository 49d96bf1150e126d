"""A search: its setup, its units of work and the stages that `driver` takes it through."""

BLOCK_PX = 4096
