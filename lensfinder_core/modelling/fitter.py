"""The stages of a fit: the unlensed light, short tries of many masses, and the best in detail."""

import math
from dataclasses import dataclass, replace

import numpy as np

from lensfinder_core.modelling import galaxies
from lensfinder_core.modelling.frames import Exposure, Frame
from lensfinder_core.modelling.scenes import LENS_SETS, Expectation, Scene
from lensfinder_core.modelling.solver import Solution
from lensfinder_core.modelling.starts import Focus, Residual
from lensfinder_core.psf_kernels import moffat

# Stored fits of another method are made again.
METHOD = 1
# How wide a frame is at most, while searching and at the end.
COARSE_PX, FINE_PX = 64, 140
STARTS, FINALISTS, SEARCHED_BANDS = 8, 3, 3
# However bright the arcs, a simple model of them says no more than this much chi-squared would.
MOST_EVIDENCE = 120.0
_SHEARS = ((0, 0), (0.08, 0), (-0.08, 0), (0, 0.08), (0, -0.08))
_CLUMP_SIGMA = 5.0


@dataclass(frozen=True)
class Found:
    """The best solution, whose positions are counted from `centre`, and how it came about."""

    best: Solution
    centre: tuple[float, float]
    exposures: list[Exposure]
    """Each with the PSF that was used."""
    expected: Expectation
    without_source: Solution
    rivals: list[tuple[float, float]]
    """The Einstein radius of each finalist, and how much more it costs than the best."""
    formal_error: float


def find_model(exposures: list[Exposure], theta_e: float, error: float) -> Found:
    """`theta_e` and its `error` are a first guess, in arcsec."""
    expected = Expectation(theta_e, error, min(each.pixel_arcsec for each in exposures))
    field = expected.field_arcsec

    def frames(bands: list[int]) -> list[Frame]:
        return [Frame.of(exposures[band], field, COARSE_PX) for band in bands]

    clarity = [_clarity(each, field) for each in exposures]
    clear = np.argsort(clarity)[-SEARCHED_BANDS:].tolist()
    centre = galaxies.find_centre(frames(clear[-1:])[0], theta_e)
    exposures = [each.about(*centre) for each in exposures]
    light = Solution.of(Scene.galaxy(expected.pixel_arcsec / 2, 0.8 * field), frames(clear))
    search = _Search(expected, light)
    light = search.refined(light, 8, lens=True, enough=3)
    if any(each.psf is None for each in exposures):
        exposures = [_with_psf(each, light.scene) for each in exposures]
        light = search.refined(Solution.of(light.scene, frames(clear)), 3, lens=True, enough=3)
    search.fwhm = min(each.fwhm_arcsec for each in exposures)
    finalists = search.finalists(search.on(light.frames).prepared(light))
    least, best = finalists[0]
    # A band needs no more than four pixels across its PSF.
    sides = (min(FINE_PX, 8 * field / each.fwhm_arcsec) for each in exposures)
    fine = [
        Frame.of(e, field, max(side, COARSE_PX)) for e, side in zip(exposures, sides, strict=True)
    ]
    best = search.on(fine).polished(Solution.of(best.scene, fine).forgiving())
    rivals = [(float(each.scene.mass[0]), cost - least) for cost, each in finalists]
    neighbours = best.scene.shapes[LENS_SETS : best.scene.unlensed]
    unlensed = search.refined(best.moved(best.scene.with_neighbours(neighbours)), 3, lens=True)
    return Found(best, centre, exposures, expected, unlensed, rivals, search.error(best))


def _clarity(exposure: Exposure, field_arcsec: float) -> float:
    """The S/N of its brighter parts in a square arcsec, over the area of its PSF."""
    frame = Frame.of(exposure, field_arcsec, COARSE_PX)
    low, high = np.percentile(frame.data, [30, 98])
    return float((high - low) / frame.pixel_arcsec / exposure.fwhm_arcsec**2)


def _with_psf(exposure: Exposure, light: Scene) -> Exposure:
    if exposure.psf is not None:
        return exposure
    return replace(exposure, psf=moffat(galaxies.guess_fwhm_px(exposure, light)))


@dataclass
class _Search:
    """`weight` is how much loss counts as one unit of chi-squared against the priors."""

    expected: Expectation
    light: Solution
    fwhm: float = 0.0
    weight: float = 1.0

    def on(self, frames: list[Frame]) -> _Search:
        self.expected = replace(self.expected, pixel_arcsec=min(f.pixel_arcsec for f in frames))
        return self

    def refined(self, start: Solution, steps: int, *, lens: bool, enough: float = 0.3) -> Solution:
        free, prior = start.scene.free(lens=lens), self.expected.prior(start.scene, self.weight)
        return start.refined(free, prior, steps, enough * self.weight)

    def prepared(self, light: Solution) -> list[Solution]:
        """Starts that differ from one another, where the residual comes to the best focus."""
        self.light = light = galaxies.with_neighbours(light, self.expected, self.fwhm).forgiving()
        x, y, _, a, b = galaxies.light_shape(light, self.expected.theta_e)
        # Mass is rounder than light.
        a, b = 0.7 * np.clip([a, b], -1, 1)
        self.expected = expected = replace(self.expected, shape=(a, b))
        residual, radii = Residual(light), np.geomspace(*expected.radii, 17)
        masses = (np.array([1, a, b, *shear, x, y]) for shear in _SHEARS)
        foci = [focus for mass in masses for focus in residual.foci(mass, radii, self._finest)]
        weight = max(1, max(focus.signal_to_noise for focus in foci) ** 2 / 60)
        foci.sort(key=lambda f: weight * expected.surprise(f.mass[0]) - f.signal_to_noise**2)
        chosen: list[Focus] = []
        for focus in foci:
            if len(chosen) < STARTS and not any(map(focus.is_like, chosen)):
                chosen.append(focus)
        return [self._lit(light, focus) for focus in chosen]

    def finalists(self, starts: list[Solution]) -> list[tuple[float, Solution]]:
        """The best solutions of different radii, each after its cost."""
        tries = [self.refined(each, 7, lens=False, enough=0.5) for _, each in self._ranked(starts)]
        chosen: list[Solution] = []
        for _, each in self._ranked(tries):
            if all(abs(each.scene.mass[0] / other.scene.mass[0] - 1) > 0.03 for other in chosen):
                chosen.append(each)
        better = (self.refined(each, 6, lens=True) for each in chosen[:FINALISTS])
        return self._ranked([self._with_clump(each) for each in better])

    def polished(self, best: Solution) -> Solution:
        best = self._with_clump(self.refined(best, 4, lens=True, enough=0.2))
        return self.refined(best, 3, lens=True, enough=0.2)

    def error(self, best: Solution) -> float:
        """Of the Einstein radius, from the curvature of the cost."""
        prior = self.expected.prior(best.scene, self.weight)
        hessian, _ = best.curvature(best.scene.free(lens=True), prior)
        variance = np.linalg.inv(hessian + 1e-6 * np.eye(len(hessian)))[0, 0]
        return math.sqrt(abs(variance) * self.weight)

    @property
    def _finest(self) -> float:
        return max(0.45 * self.fwhm, 0.6 * self.expected.pixel_arcsec)

    def _lit(self, solution: Solution, focus: Focus) -> Solution:
        sigma = max(focus.sigma, self.expected.pixel_arcsec) / 2
        scene = solution.scene.with_source(focus.mass, focus.x, focus.y, sigma)
        return solution.moved(scene).moved(scene)

    def _with_clump(self, solution: Solution) -> Solution:
        """With one more part to its source, if the residual asks for it."""
        mass = solution.scene.mass
        (focus,) = Residual(solution).foci(mass, mass[:1], self._finest)
        if focus.signal_to_noise < _CLUMP_SIGMA:
            return solution
        return self.refined(self._lit(solution, focus), 6, lens=False)

    def _ranked(self, tries: list[Solution]) -> list[tuple[float, Solution]]:
        self.weight = max(1, (self.light.loss - min(each.loss for each in tries)) / MOST_EVIDENCE)

        def cost(each: Solution) -> float:
            own = each.cost(self.expected.prior(each.scene, self.weight)) / self.weight
            return own + self.expected.surprise(each.scene.mass[0])

        return sorted(((cost(each), each) for each in tries), key=lambda pair: pair[0])
