"""The experiment of Agarwal et al. (2024): radii learnt in one domain and measured in another."""

from dataclasses import replace

import torch

from lensfinder.evaluation.plots import RadiusSample
from lensfinder_core.nets.regressor import MeanVarianceNet
from lensfinder_core.nets.regressor_rings import RingNet
from lensfinder_core.radii.calibration import ErrorScale, fit_error_scale
from lensfinder_core.radii.prediction import extract, predict
from lensfinder_core.radii.training import LabelledFeatures, RadiusSchedule, train_network
from lensfinder_core.sim.agarwal import PIXEL_SCALE_ARCSEC, blur_and_bin

BATCH = 64


def pixel_noise(stamps):
    """The (N, bands) noise, from second differences, to which a smooth image adds little."""
    return stamps.diff(n=2, dim=2).diff(n=2, dim=3).square().mean(dim=(2, 3)).sqrt() / 6


def degrade(stamps, noise, generator):
    """Blur by up to 1", change each band's gain by up to 25%, and add one of the noise levels."""
    parts = []
    for part in stamps.split(500):
        blur, gain = torch.rand(2, *part.shape[:2], generator=generator)
        level = noise[torch.randint(len(noise), (len(part),), generator=generator)]
        part = (
            blur_and_bin(part, blur / PIXEL_SCALE_ARCSEC) * 1.25 ** (2 * gain - 1)[..., None, None]
        )
        parts.append(part + level[..., None, None] * torch.randn(part.shape, generator=generator))
    return torch.cat(parts)


def paper(train, validation, target, schedule, *, adapt):
    network = MeanVarianceNet()
    if adapt:
        # The same number of stamps in the paper's batches of 128, as MMD is noisy in smaller ones.
        schedule = replace(schedule, steps=schedule.steps // 2, batch=2 * BATCH)
    train_network(network, train, validation, schedule, target=target if adapt else None)
    return lambda stamps: predict([network], stamps), ErrorScale()


def degraded(train, validation, target, schedule, *, networks, beta):
    """Train and calibrate on source stamps that carry the noise of the unlabelled target."""
    generator = torch.Generator().manual_seed(schedule.seed)
    noise = pixel_noise(target)
    unit = noise.median(dim=0).values[:, None, None]
    members = [make() for make in networks]
    held_out = LabelledFeatures(
        extract(members[0], degrade(validation.features, noise, generator) / unit),
        validation.theta_e_arcsec,
    )
    steps = schedule.steps // len(members)
    for index, network in enumerate(members):
        stamps = degrade(train.features, noise, generator)
        # A tenth stay clean, so that the network serves the source too.
        stamps[::10] = train.features[::10]
        features = LabelledFeatures(extract(network, stamps / unit), train.theta_e_arcsec)
        own = RadiusSchedule(
            steps, BATCH, beta=beta, checkpoints=1, seed=schedule.seed + 1000 * index
        )
        train_network(network, features, held_out[:BATCH], own)
    truth = held_out.theta_e_arcsec.double().numpy()
    scale = fit_error_scale(predict(members, held_out.features), truth)
    return lambda stamps: predict(members, extract(members[0], stamps / unit)), scale


def ring_net():
    return RingNet(bands=3, pixel_scale_arcsec=PIXEL_SCALE_ARCSEC, rings=18, angles=32, reach_px=0)


MODELS = {
    "MVE-only": lambda *data: paper(*data, adapt=False),
    "MVE-UDA": lambda *data: paper(*data, adapt=True),
    "MVE-degraded": lambda *data: degraded(*data, networks=[MeanVarianceNet], beta=0.5),
    "ours": lambda *data: degraded(*data, networks=[ring_net] * 2, beta=0.0),
}


def experiment(name, source, target, schedule):
    """Train one model on 70% of the lenses, validate on 10%, and measure 20% in both domains."""
    validation, test = int(0.7 * len(source)), int(0.8 * len(source))
    torch.manual_seed(schedule.seed)
    model, scale = MODELS[name](
        source[:validation], source[validation:test], target.features[:validation], schedule
    )
    samples = {}
    for domain, lenses in (("source", source[test:]), ("target", target[test:])):
        found, truth = model(lenses.features), lenses.theta_e_arcsec.double().numpy()
        sigma = scale.sigma_arcsec(found)
        samples[domain] = RadiusSample(truth, found.theta_e_arcsec, sigma, found.embeddings[:, 0])
    return samples
