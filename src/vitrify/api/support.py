"""What this process lacks: machine code, or a supported PyTorch. One warning tells of each."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterable
from typing import Any

from vitrify import pytorch
from vitrify.errors import StagingError
from vitrify.loading import loaded

_told: set[str] = set()


class NoMachineCode(StagingError):
    """No line of the user's is to blame, so it is no use to split the function."""


@functools.cache
def _native_problem() -> str | None:
    try:
        native = loaded("vitrify.backends.native")  # LLVM loads only when something is compiled.
    except (ImportError, OSError) as error:
        return f"LLVM does not load ({error})"
    problem: str | None = native.first_unmet()
    return problem


def no_machine_code() -> NoMachineCode | None:
    if (problem := _native_problem()) is None:
        return None
    return NoMachineCode(
        f"vitrify cannot make machine code here, since {problem}.",
        "Use CPython with the GIL, on 64-bit Linux or macOS.",
    )


def warn_of_no_machine_code() -> None:
    if lack := no_machine_code():
        _warn_once(f"{lack.reason} Static functions run as Python, and programs run op by op.")


def front_end() -> Any:
    """PyTorch's, which serves NumPy too, if there can be a tensor to meet."""
    if pytorch.imported_torch() and not pytorch.torch_problem():
        try:
            return loaded("vitrify.frontends.torch")
        except (ImportError, AttributeError) as error:
            pytorch.failures.append(str(error))
    return loaded("vitrify.frontends.numpy")


def warn_of_unsupported_torch(values: Iterable[Any]) -> None:
    """Unless a function has read nothing of PyTorch's, and so loses nothing."""
    if (problem := pytorch.torch_problem()) and any(map(_is_torchs, values)):
        _warn_once(f"{problem} All work on tensors runs as Python.")


def _is_torchs(value: Any) -> bool:
    packages = (str(base.__module__).partition(".")[0] for base in type(value).__mro__)
    return value is pytorch.imported_torch() or "torch" in packages


def _warn_once(message: str) -> None:
    if message not in _told:
        _told.add(message)
        warnings.warn(message, stacklevel=1)
