import numpy as np

from lensfinder_core.detection import centring
from lensfinder_core.sim.stamps import Simulator
from lensfinder_core.training.centring import GROUND, POPULATION, simulated, train


def test_the_shipped_network_and_a_new_one_both_point_at_deflectors(monkeypatch):
    parts = [*simulated(Simulator(GROUND, POPULATION, seed=1), 128)]
    seen, wanted = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    images = wanted != 0

    def miss():
        logit, along, across, _ = centring._network(seen).T
        assert logit[images].mean() > logit[~images].mean() + 1
        return np.median(np.abs(along + 1j * across - wanted)[images])

    assert miss() < 0.4 * np.median(np.abs(wanted[images]))
    layers = train(parts, steps=100)
    monkeypatch.setattr(centring, "_layers", lambda: layers)
    assert miss() < 0.4 * np.median(np.abs(wanted[images]))
