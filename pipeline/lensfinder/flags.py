"""The bits of the ``flags`` column."""

from enum import IntFlag


class Flag(IntFlag):
    """Something to know about an object before trusting its score or radius."""

    EDGE = 1
    MASKED = 2
    CROWDED = 4
    NO_WCS = 8
    TRAINED_ON = 16
    MERGED = 32
    KNOWN = 64
    RADIUS_OUT_OF_RANGE = 128
    UNLIKE_TRAINING = 256
    SCREENED = 512
    NO_RING = 1024


MEANINGS = {
    Flag.EDGE: "the stamp runs past the edge of the tile and is padded",
    Flag.MASKED: "some pixels of the stamp are masked or have no data",
    Flag.CROWDED: "many other detections lie close by, as in a cluster or a large galaxy",
    Flag.NO_WCS: "the image has no sky coordinates; use x and y",
    Flag.TRAINED_ON: "the model was adapted on this object, so it is left out of the null",
    Flag.MERGED: "nearby detections of the same system were merged into this row",
    Flag.KNOWN: "it matches a known lens, so it is left out of the null",
    Flag.RADIUS_OUT_OF_RANGE: "the Einstein radius is outside the trained range",
    Flag.UNLIKE_TRAINING: "the stamp is unlike those that the radius regressor was trained on",
    Flag.SCREENED: "the screen stopped it, so its score is not the committee's",
    Flag.NO_RING: "no lensed light is seen, so the Einstein radius is only a guess",
}
