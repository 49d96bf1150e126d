import numpy as np
import pytest
import torch
from scipy import spatial, stats
from sklearn import manifold, metrics

from lensfinder_core.nets.losses import beta_nll, mmd
from lensfinder_core.nets.regressor import MeanVarianceNet, Mixture
from lensfinder_core.radii.calibration import fit_error_scale
from lensfinder_core.radii.metrics import isomap, radius_metrics
from lensfinder_core.radii.prediction import Prediction, predict


def test_the_published_network_has_the_shapes_of_its_table():
    network, shapes = MeanVarianceNet(), []
    for layer in network.modules():
        if isinstance(layer, torch.nn.MaxPool2d | torch.nn.Linear):
            layer.register_forward_hook(lambda _, __, out: shapes.append(tuple(out.shape[1:])))
    embedding, radius = network.encode(torch.randn(2, 3, 40, 40))
    assert shapes == [(8, 20, 20), (16, 10, 10), (32, 5, 5), (128,), (32,), (2,)]
    assert embedding.shape == (2, 800)
    assert (radius.variance_arcsec2 > 0).all()


def test_beta_nll_weights_by_the_variance_and_gives_that_weight_no_gradient():
    mean, variance = (torch.tensor([[value]], requires_grad=True) for value in (1.0, 0.25))
    loss = beta_nll(Mixture(torch.zeros(1, 1), mean, variance), torch.tensor([2.0]), beta=0.5)
    loss.backward()
    assert loss.item() == pytest.approx(0.5 * 0.5 * (4 + np.log(0.25)))
    assert mean.grad.item() == pytest.approx(0.5 * -4)
    assert variance.grad.item() == pytest.approx(0.5 * 0.5 * (4 - 16))


def test_mmd_is_the_biased_estimate_with_five_kernels():
    rng = np.random.default_rng(0)
    source, target = rng.normal(size=(9, 4)), rng.normal(1, size=(6, 4))
    squared = spatial.distance.pdist(np.vstack([source, target]), "sqeuclidean")
    square = spatial.distance.squareform(squared)
    kernel = sum(np.exp(-square / (squared.mean() * 2.0**k)) for k in range(-2, 3))
    expected = kernel[:9, :9].mean() + kernel[9:, 9:].mean() - 2 * kernel[:9, 9:].mean()
    source, target = torch.tensor(source), torch.tensor(target)
    assert mmd(source, target).item() == pytest.approx(expected)
    assert mmd(source / 100, target / 100).item() == pytest.approx(expected)
    assert mmd(source, source).item() == pytest.approx(0, abs=1e-12)


class Says(MeanVarianceNet):
    def __init__(self, mean, sigma):
        super().__init__()
        self.radius = Mixture(*(torch.tensor([[value]]) for value in (0.0, mean, sigma**2)))

    def encode(self, features):
        return torch.zeros(1, 8), self.radius


def test_one_gaussian_gives_its_own_mean_and_sigma():
    found = predict([Says(1.5, 0.1)], torch.zeros(1, 1, 1, 1))
    assert np.concatenate(found[:3]) == pytest.approx([1.5, 0.1, 0.1], abs=1e-4)


def test_networks_that_disagree_give_a_wider_error_than_any_alone():
    found = predict([Says(mean, 0.02) for mean in (1.0, 1.2, 1.4)], torch.zeros(1, 1, 1, 1))
    assert found.theta_e_arcsec == pytest.approx(1.2, abs=1e-3)
    assert found.core_arcsec == pytest.approx(0.2, abs=0.01)


def test_calibration_mends_errors_that_are_too_small():
    rng = np.random.default_rng(0)
    sigma = rng.uniform(0.01, 0.1, 5000)
    found = Prediction(1 + 3 * sigma * rng.normal(size=5000), sigma, sigma, None)
    assert fit_error_scale(found, np.ones(5000)).scale == pytest.approx(3, rel=0.04)


def test_metrics_agree_with_scikit_learn_and_scipy():
    rng = np.random.default_rng(1)
    truth, sigma = rng.uniform(1, 3, 20_000), rng.uniform(0.02, 0.1, 20_000)
    estimate = rng.normal(truth, sigma)
    found = radius_metrics(truth=truth, estimate=estimate, sigma=sigma)
    likelihood = stats.norm.logpdf(truth, estimate, sigma).mean()
    assert found["residual_arcsec"] == pytest.approx(metrics.mean_absolute_error(truth, estimate))
    assert found["r2"] == pytest.approx(metrics.r2_score(truth, estimate))
    assert found["nll"] == pytest.approx(-likelihood - np.log(2 * np.pi) / 2)
    assert (found["coverage_68"], found["coverage_95"]) == pytest.approx((0.68, 0.95), abs=0.01)


def test_isomap_agrees_with_scikit_learn():
    points = np.random.default_rng(2).normal(size=(80, 5)) * [5, 2, 1, 1, 1]
    expected = manifold.Isomap(n_neighbors=10).fit_transform(points)
    assert np.abs(isomap(points)) == pytest.approx(np.abs(expected), abs=0.1)


def test_isomap_keeps_domains_apart_that_do_not_touch():
    points = np.random.default_rng(3).normal(size=(60, 5))
    points[30:] += 100
    flat = isomap(points)[:, 0]
    assert abs(flat[:30].mean() - flat[30:].mean()) > 200
