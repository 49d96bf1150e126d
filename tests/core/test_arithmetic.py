import pytest
import torch

from lensfinder_core.preprocessing.arithmetic import on_both_axes, signed_asinh


def test_signed_asinh_is_asinh_and_leaves_its_input():
    values = torch.logspace(-3, 7, 200) * torch.tensor([[1.0], [-1.0]])
    given = values.clone()
    torch.testing.assert_close(signed_asinh(given), values.asinh())
    assert torch.equal(given, values)


@pytest.mark.parametrize("shape", [(0, 1), (1, 1), (5, 3)])
def test_on_both_axes_is_the_matrix_product(shape):
    torch.manual_seed(0)
    matrix = torch.randn(6, 9) * (torch.rand(6, 9) < 0.3)
    matrix[2] = 0
    images = torch.randn(*shape, 9, 9).mT
    torch.testing.assert_close(on_both_axes(matrix, images), matrix @ images @ matrix.T)
