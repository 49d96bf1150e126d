"""Find the galaxies that could be lenses.

Thresholding and deblending have no safe setting for lenses: they either split arcs off or merge
the lens with its neighbours, and their answer depends on where the image was cut. Here a source
is a significant peak, moved to its deflector if it is a lensed image. Every decision uses only
the pixels near the peak, so any cut of an image with enough margin gives the same sources.
"""

from lensfinder_core.detection.sources import Sources, detect, margin_px, stellar_size_arcsec

__all__ = ["Sources", "detect", "margin_px", "stellar_size_arcsec"]
