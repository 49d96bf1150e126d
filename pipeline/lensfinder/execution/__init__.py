"""Planning a search and running its tasks: inline, on Dask or on Dask-CUDA."""

BLOCK_PX = 4096
