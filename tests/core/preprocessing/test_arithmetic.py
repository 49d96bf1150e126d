import torch

from lensfinder_core.preprocessing.arithmetic import signed_asinh


def test_signed_asinh_is_asinh_and_leaves_its_input():
    values = torch.logspace(-3, 7, 200) * torch.tensor([[1.0], [-1.0]])
    given = values.clone()
    torch.testing.assert_close(signed_asinh(given), values.asinh())
    assert torch.equal(given, values)
