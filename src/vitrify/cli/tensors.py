"""What the commands need of PyTorch. Only an argument that asks for a tensor imports it."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from vitrify import InputSpec


def import_torch() -> Any:
    try:
        return importlib.import_module("torch")
    except ImportError:
        raise ValueError("tensors need the `torch` extra: pip install 'vitrify[torch]'") from None


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_module_class(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, type) and issubclass(value, torch.nn.Module)


def module_of(function: object) -> Any:
    """The module that this is, or is a method of, or else None."""
    owner = getattr(function, "__self__", function)
    return owner if is_module_class(type(owner)) else None


def dtype_named(name: str) -> Any:
    torch = import_torch()
    dtype = vars(torch).get(name)
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"torch.{name} is not a dtype, as torch.float32 is")
    return dtype


def numpy_dtype(dtype: Any) -> np.dtype[Any]:
    """One that holds every value of this dtype of PyTorch's."""
    if dtype.is_complex:
        return np.dtype(np.complex128 if dtype.itemsize > 8 else np.complex64)
    if dtype.is_floating_point:
        return np.dtype(np.float64 if dtype.itemsize > 4 else np.float32)
    name = str(dtype).removeprefix("torch.")
    if name not in np.sctypeDict:
        raise ValueError(f"the commands do not handle {dtype}")
    return np.dtype(name)


def as_tensors(value: Any) -> Any:
    """With a tensor on the default device for each array."""
    torch = import_torch()
    if isinstance(value, np.ndarray):
        return torch.as_tensor(value.astype(value.dtype.newbyteorder("="), copy=False))
    if isinstance(value, InputSpec) and isinstance(value.dtype, np.dtype):
        return InputSpec(value.shape, getattr(torch, value.dtype.name))
    if isinstance(value, dict):
        return {key: as_tensors(item) for key, item in value.items()}
    return type(value)(map(as_tensors, value)) if isinstance(value, tuple | list) else value


def as_array(value: Any) -> Any:
    if not is_tensor(value):
        return np.asarray(value)
    dense = value.detach().to_dense()
    if dense.dtype is sys.modules["torch"].float16:
        return dense.numpy(force=True)
    return dense.to(dtype_named(numpy_dtype(dense.dtype).name)).numpy(force=True)


def load_tensors(filename: str) -> Any:
    torch = import_torch()
    try:
        return torch.load(filename, map_location=torch.get_default_device(), weights_only=True)
    except OSError as error:
        raise ValueError(f"cannot read it: {error.strerror or error}") from None
    except Exception:  # A damaged file fails in whichever parser meets it first.
        raise ValueError("it does not hold plain tensors as torch.save writes them") from None


def seed_torch(seed: int) -> None:
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


def buffers_of(function: object) -> dict[str, Any]:
    """Copies of what a module's calls may update, by name."""
    module = module_of(function)
    buffers = () if module is None else module.named_buffers()
    return {name: buffer.detach().clone() for name, buffer in buffers}


def state_restorer(function: object) -> Callable[[], None]:
    """A function that gives a module the buffers that it has now."""
    module, saved = module_of(function), buffers_of(function)
    originals = dict(module.named_buffers()) if saved else {}

    def restore() -> None:
        for name, buffer in originals.items():
            if not buffer.equal(saved[name]):
                buffer.detach().copy_(saved[name])
            path, _, own_name = name.rpartition(".")
            setattr(module.get_submodule(path), own_name, buffer)

    return restore
