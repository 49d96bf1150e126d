"""What is drawn over a picture: a scale bar, a compass and the Einstein ring."""

import numpy as np
from numpy.typing import NDArray

BAR_ARCSEC = (0.5, 1, 2, 5, 10, 30, 60)
_COMPASS, _ARM = np.array([86.0, 86.0]), 6.5


def overlay(width_arcsec: float, wcs: NDArray[np.float64], theta_e_arcsec: float | None) -> str:
    """SVG for a picture this wide, whose y axis points up. `wcs` is a stamp's."""
    bar = min(BAR_ARCSEC, key=lambda arcsec: abs(np.log(6 * arcsec / width_arcsec)))
    length = 100 * bar / width_arcsec
    lines, labels = [f"M4 95h{length:.2f}"], [(4 + length / 2, 91.0, f"{bar:g}\N{DOUBLE PRIME}")]
    if np.isfinite(wcs).all():
        directions = np.linalg.inv(wcs[4:].reshape(2, 2)).T * [1, -1]
        for letter, direction in zip("EN", directions, strict=True):
            dx, dy = arm = _ARM * direction / np.linalg.norm(direction)
            lines.append(f"M{_COMPASS[0]} {_COMPASS[1]}l{dx:.2f} {dy:.2f}")
            x, y = _COMPASS + 1.55 * arm
            labels.append((x, y, letter))
    shapes = [f'<path d="{"".join(lines)}"/>']
    shapes += [f'<text x="{x:.1f}" y="{y:.1f}">{text}</text>' for x, y, text in labels]
    if theta_e_arcsec and np.isfinite(theta_e_arcsec):
        radius = 100 * theta_e_arcsec / width_arcsec
        shapes.append(f'<circle class="ring" cx="50" cy="50" r="{radius:.2f}"/>')
    return f'<svg class="overlay" viewBox="0 0 100 100" aria-hidden="true">{"".join(shapes)}</svg>'
