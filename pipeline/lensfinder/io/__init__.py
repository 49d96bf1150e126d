"""Read files of any kind at any URL: FITS, arrays and tables. Nothing here knows of surveys."""
