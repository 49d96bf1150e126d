"""A mass model for one lens: an isothermal ellipsoid with shear, the lens's light and the source.

Positions are in arcsec, x to the east and y to the north of the place that was asked for.
"""
