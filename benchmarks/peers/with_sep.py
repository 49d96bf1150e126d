"""One `sep` call on a whole tile, at its usual 1.5 sigma.

python -m benchmarks.peers.with_sep TILE OUT.npy
"""

import sys

import numpy as np
import sep
from astropy.io import fits


def main(tile, out):
    pixels = fits.getdata(tile).astype(np.float32)
    invalid = np.isnan(pixels)
    sky = sep.Background(pixels, mask=invalid)
    sky.subfrom(pixels)
    sep.set_extract_pixstack(3_000_000)
    found = sep.extract(pixels, 1.5, err=sky.globalrms, mask=invalid)
    snr = found["flux"] / (sky.globalrms * np.sqrt(found["npix"]))
    np.save(out, np.rec.fromarrays([found["x"], found["y"], snr], names="x,y,snr"))


if __name__ == "__main__":
    main(*sys.argv[1:])
