"""A second device on a machine that has only a CPU.

Tensors on torch's "meta" device have shapes and no values. Here each of their storages is paired
with a real one, and every operator runs on those. The rules of a GPU still hold: devices do not
mix, and numpy sees nothing. Without float64, the device behaves as Apple's MPS does.
"""

import weakref
from contextlib import ExitStack, contextmanager
from unittest import mock

import torch
import torchtuples as tt
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from pycox_isf.hazard import nodes

DEVICE = torch.device("meta")
HOST = torch.device("cpu")

aten = torch.ops.aten
COPIES = aten._to_copy, aten.copy_
INDEXING = aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_


def is_there(value):
    return isinstance(value, torch.Tensor) and value.device == DEVICE


def view_on(storage, like):
    empty = torch.empty(0, dtype=like.dtype, device=storage.device)
    return empty.set_(storage, like.storage_offset(), like.shape, like.stride())


class Memory:
    """The real storage behind each of the device's, for as long as that lives."""

    def __init__(self):
        self.real = {}

    def values_of(self, tensor):
        return view_on(self.real[tensor.untyped_storage()._cdata], tensor)

    def allocate(self, real):
        storage = torch.UntypedStorage(real.nbytes(), device=DEVICE)
        self.real[storage._cdata] = real
        weakref.finalize(storage, self.real.pop, storage._cdata, None)
        return storage


class Operators(TorchDispatchMode):
    def __init__(self, float64):
        super().__init__()
        self.float64 = float64
        self.memory = Memory()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        inputs = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        destination = kwargs.get("device")
        if destination != DEVICE and not any(map(is_there, inputs)):
            return operator(*args, **kwargs)
        self.check(operator.overloadpacket, args, inputs)

        if destination == DEVICE:
            kwargs["device"] = HOST
        pairs = {id(x): (x, self.memory.values_of(x)) for x in inputs if is_there(x)}
        real_args, real_kwargs = tree_map_only(is_there, lambda x: pairs[id(x)][1], (args, kwargs))
        result = operator(*real_args, **real_kwargs)
        if destination == HOST or (operator is aten.copy_.default and not is_there(args[0])):
            return result
        return tree_map_only(torch.Tensor, lambda x: self.sent(x, pairs.values()), result)

    def check(self, kind, args, inputs):
        if kind is aten.random_ and not self.float64 and None in args:
            raise RuntimeError("MPS draws no numbers from the whole range of int64.")
        if kind in COPIES:
            return
        if kind in INDEXING and is_there(args[0]):  # The indices may be anywhere.
            inputs = [args[0], *(x for x in args[2:] if isinstance(x, torch.Tensor))]
        if len({x.device for x in inputs if x.ndim or is_there(x)}) > 1:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {kind}.")

    def sent(self, result, pairs):
        """An operator's result on the device: one of its inputs, a view of one, or new."""
        if result.dtype == torch.float64 and not self.float64:
            raise TypeError("MPS has no float64.")
        for tensor, values in pairs:
            if result is values:
                if tensor.shape != result.shape or tensor.stride() != result.stride():
                    tensor.untyped_storage().resize_(result.untyped_storage().nbytes())
                    tensor.as_strided_(result.shape, result.stride(), result.storage_offset())
                return tensor
        for tensor, values in pairs:
            if result.untyped_storage()._cdata == values.untyped_storage()._cdata:
                return view_on(tensor.untyped_storage(), result)
        return view_on(self.memory.allocate(result.untyped_storage()), result)


class Shortcuts(TorchFunctionMode):
    """For a meta tensor, torch skips the values in these calls before any operator runs."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.new_tensor and is_there(args[0]):
            return torch.tensor(args[1], **{"dtype": args[0].dtype} | kwargs).to(DEVICE)
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == DEVICE:
            return function(*args, **kwargs | {"device": None}).to(DEVICE)
        if args and is_there(args[0]):
            tensor = args[0]
            if function == torch.Tensor.is_meta.__get__:
                return False
            if function is torch.Tensor.__reduce_ex__:
                return tensor.detach().cpu().__reduce_ex__(*args[1:])
            if function is torch.Tensor.__deepcopy__:
                return tensor.detach().clone().requires_grad_(tensor.requires_grad)
            if function is torch.Tensor.__setitem__ and isinstance(args[2], int | float):
                args = tensor, args[1], torch.tensor(args[2], dtype=tensor.dtype).to(DEVICE)
        return function(*args, **kwargs)


@contextmanager
def second_device(float64):
    """Within this, torchtuples picks the device as it would a GPU."""
    set_device = tt.Model.set_device
    autocast = torch.autocast
    swapping = torch.__future__.set_swap_module_params_on_conversion
    with ExitStack() as stack:
        stack.enter_context(
            mock.patch.object(
                tt.Model, "set_device", lambda model, device: set_device(model, device or DEVICE)
            )
        )
        stack.enter_context(
            mock.patch.object(
                torch, "autocast", lambda _, enabled: autocast("cpu", enabled=enabled)
            )
        )
        nodes._edges.cache_clear()  # Tensors of an earlier device have lost their values.
        swapping(True)  # A GPU keeps a module's Parameter objects too.
        stack.callback(swapping, False)
        stack.enter_context(Shortcuts())
        stack.enter_context(Operators(float64))
        yield DEVICE
