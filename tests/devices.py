"""A GPU that the CPU pretends to be, to count what would cross to a real one."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

_FACTS = ("device", "is_cpu", "is_cuda")
# Each makes the host wait for a number.
_ANSWERS = {"item", "tolist", "nonzero", "__bool__", "__int__", "__float__", "__index__"}


def _is_there(value):
    return not value.is_mkldnn and hasattr(value.untyped_storage(), "pretended")


class PretendedGpu(TorchFunctionMode):
    """Within it, tensors can live on the device `name`, and mixing them with others is an error.

    `sent` and `fetched` hold the bytes of each transfer, a wait for an answer being a fetch.
    `operations` counts the calls to PyTorch that only queue work, views included.
    """

    # No real GPU has this number, so none is given the constants that are cached for it.
    name = "cuda:99"

    def __init__(self, monkeypatch):
        super().__init__()
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
        self.forget()

    def forget(self):
        self.sent, self.fetched, self.operations = [], [], 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        there = any(map(_is_there, tensors))
        if name == "__get__" and there and (fact := function.__self__.__name__) in _FACTS:
            return {"device": torch.device(self.name), "is_cpu": False, "is_cuda": True}[fact]
        if name in (
            "__get__",
            "__set__",
            "_parse_to",
            "_has_compatible_shallow_copy_type",
            "device",
        ):
            return function(*args, **kwargs)
        named = any(map(self._is_named, tree_leaves((args, kwargs))))
        args, kwargs = tree_map(lambda a: "cpu" if self._is_named(a) else a, (args, kwargs))
        if name == "cpu" and there:
            self.fetched.append(args[0].nbytes)
            return args[0].clone()
        if there:
            self._check(name, tensors)
        result = function(*args, **kwargs)
        if named and not there and name in ("to", "tensor", "as_tensor"):
            self.sent.append(result.nbytes)
            result = result.clone()
        for leaf in tree_leaves(result) if there or named else ():
            if isinstance(leaf, torch.Tensor):
                leaf.untyped_storage().pretended = True
                self.operations += 1
        return result

    def _is_named(self, value):
        return isinstance(value, str | torch.device) and str(value) == self.name

    def _check(self, name, tensors):
        assert name not in ("numpy", "__array__"), "NumPy cannot read a GPU's memory"
        indexing = name in ("__getitem__", "__setitem__")
        if name in _ANSWERS or (indexing and any(t.dtype == torch.bool for t in tensors[1:])):
            self.fetched.append(8)
        here = [tensor for tensor in tensors if tensor.ndim and not _is_there(tensor)]
        assert not here, f"{name} mixes tensors of the host and of the GPU"
