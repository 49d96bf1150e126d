"""Where tasks run: inline, on Dask or on Dask-CUDA. Nothing here knows what they do."""
