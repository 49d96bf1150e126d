"""Read and write files at any URL: FITS, arrays and tables. Nothing here knows of surveys."""
