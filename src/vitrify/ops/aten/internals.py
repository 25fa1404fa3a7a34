"""Every private name of PyTorch's that vitrify uses, so that an upgrade has one file to check.

Names that are slow to import are looked up when they are first used.
"""

from __future__ import annotations

import importlib
import inspect
import operator
import types
from typing import Any

import torch

C: Any = torch._C

TensorBase: Any = C.TensorBase
OPERATOR_CLASSES: tuple[type, ...] = (torch._ops.OpOverload, torch._ops.OpOverloadPacket)
OPERATOR_NAMESPACES = (C._VariableFunctions, C._nn, C._linalg, C._fft, C._special)
FUNCTION_TESTS = (
    C._has_torch_function,
    C._has_torch_function_unary,
    C._has_torch_function_variadic,
)
# These only read a setting, or say what this build can do. A release may lack some.
_QUESTIONS = """
    _are_functorch_transforms_active _cuda_isCurrentStreamCapturing _get_accelerator
    _get_cpu_capability _get_cudnn_allow_tf32 _get_cudnn_benchmark _get_cudnn_deterministic
    _get_cudnn_enabled _get_cudnn_sdp_enabled _get_cublas_allow_tf32 _get_default_device
    _get_deterministic_algorithms _get_deterministic_algorithms_warn_only
    _get_deterministic_fill_uninitialized_memory _get_dispatch_mode _get_flash_sdp_enabled
    _get_float32_matmul_precision _get_math_sdp_enabled _get_mem_efficient_sdp_enabled
    _get_mkldnn_deterministic _get_mkldnn_enabled _get_nnpack_enabled _get_privateuse1_backend_name
    _get_qengine _get_tracing_state _get_warnAlways _is_any_autocast_enabled _is_autocast_available
    _is_flash_attention_available _is_fwd_grad_enabled _is_multithreading_enabled
    _is_torch_function_all_disabled _is_torch_function_enabled _is_torch_function_mode_enabled
    _is_tracing _is_view_replay_enabled _is_xnnpack_enabled _len_torch_dispatch_stack
    _len_torch_function_stack _mps_is_available _nnpack_available get_autocast_cpu_dtype
    get_autocast_dtype get_autocast_gpu_dtype get_default_dtype get_num_interop_threads
    get_num_threads is_anomaly_check_nan_enabled is_anomaly_enabled is_autocast_cache_enabled
    is_autocast_cpu_enabled is_autocast_enabled is_grad_enabled is_inference_mode_enabled
    is_vulkan_available
"""
QUESTIONS = [
    getattr(owner, name)
    for name in _QUESTIONS.split()
    for owner in (C, C._VariableFunctions)
    if hasattr(owner, name)
]
split: Any = C._VariableFunctions.split
pack_padded: Any = torch._pack_padded_sequence
nest_by_mask: Any = torch._nested_tensor_from_mask
log_use = C._log_api_usage_once
below_autograd = C._AutoDispatchBelowAutograd
are_transforms_active = C._are_functorch_transforms_active
set_grad_enabled = C._set_grad_enabled
is_any_autocast_enabled = C._is_any_autocast_enabled
count_dispatch_modes = C._len_torch_dispatch_stack
is_tracing = C._is_tracing
has_storage = C._has_storage
version_of = operator.attrgetter("_version")
BINARY: str = C.__file__
count_function_modes = C._len_torch_function_stack
function_modes: Any = torch.overrides._get_current_function_mode_stack
check: Any = torch._check
assert_scalar: Any = torch.ops.aten._assert_scalar.default
call_module: Any = torch.nn.Module._wrapped_call_impl
named_members: Any = torch.nn.Module._named_members
AUTOCAST_FIELDS = ("device", "fast_dtype", "_enabled", "_cache_enabled")
to_copy: Any = torch.ops.aten._to_copy.default
local_scalar: Any = torch.ops.aten._local_scalar_dense.default
assert_with_message: Any = torch.ops.aten._assert_async.msg
attend_natively: Any = torch._native_multi_head_attention
fused_attention: Any = torch.ops.aten._native_multi_head_attention.default
fused_encoder_layer: Any = torch.ops.aten._transformer_encoder_layer_fwd.default
symbolic_tensor: Any = torch._refs.tensor
LAZY_HOOK = "_initialize_hook"
MODULE_TABLES = ("_parameters", "_buffers", "_modules")

_LAZY = {
    "DataDependentOutputException": "torch._subclasses.fake_tensor",
    "DeviceContext": "torch.utils._device",
    "FakeTensorMode": "torch._subclasses.fake_tensor",
    "GuardOnDataDependentSymNode": "torch.fx.experimental.symbolic_shapes",
    "ShapeEnv": "torch.fx.experimental.symbolic_shapes",
    "TensorGuards": "torch._C._dynamo.guards",
    "TorchDispatchMode": "torch.utils._python_dispatch",
    "_disable_current_modes": "torch.utils._python_dispatch",
    "cond_op": "torch._higher_order_ops.cond",
    "detect_fake_mode": "torch._guards",
    "disable_proxy_modes_tracing": "torch.fx.experimental.proxy_tensor",
    "get_proxy_mode": "torch.fx.experimental.proxy_tensor",
    "statically_known_true": "torch.fx.experimental.symbolic_shapes",
    "tree_flatten": "torch.utils._pytree",
    "treespec_dumps": "torch.utils._pytree",
    "while_loop_op": "torch._higher_order_ops.while_loop",
    "enable_python_dispatcher": "torch._dispatch.python",
}
# For the ONNX exporter.
_LAZY |= {
    "ConstantSource": "torch._dynamo.source",
    "DimDynamic": "torch.fx.experimental.symbolic_shapes",
    "FakeTensor": "torch._subclasses.fake_tensor",
    "ONNXRegistry": "torch.onnx._internal.exporter._registration",
    "OpRecorder": "torch.onnx._internal.exporter._building",
    "SymbolicTensor": "torch.onnx._internal.exporter._tensors",
    "TypePromotionTable": "torch.onnx._internal.fx.passes.type_promotion",
    "decomposition_table": "torch._decomp",
    "find_compatible_op_overload": "torch.onnx._internal.fx.passes.type_promotion",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(name)
    globals()[name] = getattr(importlib.import_module(_LAZY[name]), name)
    return globals()[name]


def open_sizes_may_be_0_or_1() -> Any:
    """A block in which tracing does not take the sizes of its inputs to be at least 2."""
    config = importlib.import_module("torch.fx.experimental._config")
    return config.patch(backed_size_oblivious=True)


def is_forward_mode_open() -> bool:
    return bool(torch.autograd.forward_ad._current_level >= 0)


def schema_of(op: Any) -> Any:
    return op._schema


def storage_of(tensor: torch.Tensor) -> int:
    """A number that tensors have in common exactly if they share memory, fake ones too."""
    return int(tensor.untyped_storage()._cdata)


def without_dynamo(function: Any) -> Any:
    """Once it has compiled anything, Dynamo wraps `Module.__init__` for its own bookkeeping."""
    is_patch = type(function) is types.FunctionType and function.__name__ == "patched_init"
    if not is_patch or function.__module__ != "torch._dynamo.mutation_guard":
        return None
    return inspect.getclosurevars(function).nonlocals.get("init")
