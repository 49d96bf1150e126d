"""The central wavelength of each band that has a name of its own."""

BAND_NM = {
    "FUV": 153.0, "NUV": 230.0, "B": 440.0, "V": 550.0,
    "u": 355.0, "g": 475.0, "r": 620.0, "VIS": 720.0, "i": 760.0, "z": 900.0,
    "Y": 1030.0, "J": 1250.0, "H": 1650.0, "K": 2150.0, "Ks": 2150.0,
    "W1": 3400.0, "W2": 4600.0, "W3": 12000.0, "W4": 22000.0,
}  # fmt: skip
