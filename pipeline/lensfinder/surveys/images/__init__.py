"""From FITS files to tiles, and from tiles to pixels and stamps."""
