"""What is drawn over a picture: a scale bar, a compass and the Einstein ring."""

import numpy as np
from numpy.typing import NDArray

BAR_ARCSEC = (0.5, 1, 2, 5, 10, 30, 60)
_COMPASS, _ARM = np.array([86.0, 86.0]), 6.5


def bar_and_compass(
    width_arcsec: float, wcs: NDArray[np.float64]
) -> tuple[list[tuple[float, float, float, float]], list[tuple[float, float, str]]]:
    """Lines (x, y, dx, dy) and labels (x, y, text), in percent of a picture from its top left."""
    bar = min(BAR_ARCSEC, key=lambda arcsec: abs(np.log(6 * arcsec / width_arcsec)))
    length = 100 * bar / width_arcsec
    lines, labels = [(4.0, 95.0, length, 0.0)], [(4 + length / 2, 91.0, f"{bar:g}\N{DOUBLE PRIME}")]
    if np.isfinite(wcs).all():
        directions = np.linalg.inv(wcs[4:].reshape(2, 2)).T * [1, -1]
        for letter, direction in zip("EN", directions, strict=True):
            dx, dy = arm = _ARM * direction / np.linalg.norm(direction)
            lines.append((_COMPASS[0], _COMPASS[1], dx, dy))
            x, y = _COMPASS + 1.55 * arm
            labels.append((x, y, letter))
    return lines, labels


def overlay(width_arcsec: float, wcs: NDArray[np.float64], theta_e_arcsec: float | None) -> str:
    """SVG for a picture this wide, whose y axis points up. `wcs` is a stamp's."""
    lines, labels = bar_and_compass(width_arcsec, wcs)
    path = "".join(f"M{x} {y}l{dx:.2f} {dy:.2f}" for x, y, dx, dy in lines)
    shapes = [f'<path d="{path}"/>']
    shapes += [f'<text x="{x:.1f}" y="{y:.1f}">{text}</text>' for x, y, text in labels]
    if theta_e_arcsec and np.isfinite(theta_e_arcsec):
        radius = 100 * theta_e_arcsec / width_arcsec
        shapes.append(f'<circle class="ring" cx="50" cy="50" r="{radius:.2f}"/>')
    return f'<svg class="overlay" viewBox="0 0 100 100" aria-hidden="true">{"".join(shapes)}</svg>'
