"""The same lenses drawn by the simulator's own steps and by lenstronomy."""

import numpy as np
import torch
from lenstronomy.Data.pixel_grid import PixelGrid
from lenstronomy.Data.psf import PSF
from lenstronomy.ImSim.image_model import ImageModel
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LightModel.light_model import LightModel
from lenstronomy.Util.param_util import phi_q2_ellipticity

from lensfinder_core.sim.arcs import RAYS_ACROSS, ray_grid
from lensfinder_core.sim.canvas import Canvas, Shape
from lensfinder_core.sim.deflector import draw_deflector
from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.light import sersic

CANVAS = Canvas(101, 0.2, (620.0,))
LENS_MODEL = LensModel(["SIE", "SHEAR"])


def draw_lenses(count, seed=0, device="cpu"):
    draws = Draws(seed, range(count), device)
    zero = 0 * draws.uniform()
    theta_e = draws.uniform(0.8, 2.0)
    deflector = draw_deflector(
        draws, x=zero, y=zero, theta_e_arcsec=theta_e, axis_ratio=draws.uniform(0.4, 1.0),
        angle=draws.angle(),
    )  # fmt: skip
    source = Shape(
        *draws.offset(theta_e * draws.uniform(0.0, 0.5)),
        draws.uniform(0.12, 0.3), draws.uniform(0.7, 1.5), draws.uniform(0.5, 1.0), draws.angle(),
    )  # fmt: skip
    return deflector, source


def our_images(deflector, source, canvas=CANVAS, rays=RAYS_ACROSS):
    impact = torch.hypot(source.x, source.y)
    reach = 1.35 * deflector.theta_e_arcsec + impact + 4 * source.r_eff_arcsec
    x, y, step = ray_grid(deflector, reach, rays)
    beta_x, beta_y = deflector.trace_grid(x=x, y=y)
    return canvas.rebin(source.brightness(x=beta_x, y=beta_y, step_arcsec=step), x=x, y=y)[:, 0]


def mass_arguments(deflector, i):
    e1, e2 = phi_q2_ellipticity(deflector.angle[i].item(), deflector.axis_ratio[i].item())
    x, y = deflector.x[i].item(), deflector.y[i].item()
    theta_e = deflector.theta_e_arcsec[i].item()
    shear = {"gamma1": deflector.gamma1[i].item(), "gamma2": deflector.gamma2[i].item()}
    return [
        {"theta_E": theta_e, "e1": e1, "e2": e2, "center_x": x, "center_y": y},
        {**shear, "ra_0": x, "dec_0": y},
    ]


def light_arguments(deflector, source, i):
    """Our source is placed relative to the mass, and has unit flux."""
    r_eff, index = source.r_eff_arcsec[i], source.index[i]
    e1, e2 = phi_q2_ellipticity(source.angle[i].item(), source.axis_ratio[i].item())
    return [
        {
            "amp": sersic(r_eff**2, r_eff=r_eff, index=index).item(),
            "R_sersic": r_eff.item(),
            "n_sersic": index.item(),
            "e1": e1,
            "e2": e2,
            "center_x": (source.x + deflector.x)[i].item(),
            "center_y": (source.y + deflector.y)[i].item(),
        }
    ]


def their_model(supersampling, canvas=CANVAS):
    size, scale = canvas.size_px, canvas.pixel_scale_arcsec
    corner = -(size // 2) * scale
    return ImageModel(
        PixelGrid(size, size, scale * np.eye(2), corner, corner),
        PSF(psf_type="NONE"),
        LENS_MODEL,
        LightModel(["SERSIC_ELLIPSE"]),
        kwargs_numerics={"supersampling_factor": supersampling},
    )


def all_arguments(deflector, source):
    return [
        (mass_arguments(deflector, i), light_arguments(deflector, source, i))
        for i in range(len(source.x))
    ]


def their_images(model, arguments):
    return np.array([model.image(*lens, unconvolved=True) for lens in arguments])


def errors(images, reference):
    """The root-mean-square difference of each image, relative to that of its reference."""
    return np.linalg.norm(images - reference, axis=(1, 2)) / np.linalg.norm(reference, axis=(1, 2))
