"""`FILE.py:FUNCTION`: the function or PyTorch module that a command works on.

The file is imported, not run as a script, with its folder first on `sys.path`.
"""

from __future__ import annotations

import contextlib
import difflib
import importlib
import inspect
import re
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from vitrify.cli import tensors
from vitrify.cli.arguments import Call, reject_option
from vitrify.cli.failures import InputError, users_code
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.staging.capture import front_of
from vitrify.wrappers import CompiledFunction, parameters_of

TargetWord = Annotated[
    str,
    typer.Argument(
        metavar="FILE.py:FUNCTION",
        callback=reject_option,
        help="A function, decorated or not, or a PyTorch module, in a file or a package.module. "
        "A dotted name reaches a method, as in net.py:model.forward, "
        "and () calls: net.py:Net().eval().",
    ),
]

_NAMES_SUGGESTED = 8


@lazy_dataclass(frozen=True)
class Target:
    file: Path
    name: str
    function: Callable[..., Any]
    """The function as it is without `to_static`."""

    def fitted(self, call: Call) -> Call:
        """Refuse arguments that the parameters do not take. A module gets tensors for arrays."""
        if problem := _misfit(self.function, call):
            raise InputError(f"{self.name}{problem}")
        if tensors.module_of(self.function) is None:
            return call
        try:
            return Call(*tensors.as_tensors((call.args, call.kwargs)))
        except TypeError as error:
            raise InputError(f"{self.name} takes tensors: {error}") from None


def _misfit(function: Callable[..., Any], call: Call) -> str | None:
    try:
        # A decorator may supply or drop arguments, so only the outermost signature counts.
        signature = parameters_of(front_of(function), follow_wrapped=False)
    except ValueError:
        return None
    try:
        signature.bind(*call.args, **call.kwargs)
    except TypeError as error:
        bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
        return f"{inspect.Signature(bare)}: {error}"
    return None


def load_target(word: str, call: Call | None = None, seed: int = 0) -> Target:
    """A module's class is called for an instance, and so is a factory that `call` does not fit."""
    filename, _, name = word.rpartition(":")
    if not filename or not all(part.removesuffix("()").isidentifier() for part in name.split(".")):
        raise InputError(f"the target {word!r} is not of the form FILE.py:FUNCTION")
    file = _file_of(filename).absolute()
    try:
        source = file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {filename}: {error.strerror}") from None

    # What the file prints as it loads must not mix with the command's own output.
    with contextlib.redirect_stdout(sys.stderr):
        tensors.seed_torch(seed)
        with users_code(f"importing {filename}", file, InputError):
            module = _import(file, source)
            tensors.seed_torch(seed)
            function = _look_up(module, name, filename)
        with users_code(f"{name}()", file, InputError):
            function = _built(function, name, call)
    if not callable(function):
        raise InputError(f"{word} is of type {type(function).__name__}, not a function")
    while isinstance(function, CompiledFunction):
        function = function.__wrapped__
    return Target(file, re.sub(r"\(\).*", "", name), function)


def _file_of(word: str) -> Path:
    """A dotted name is looked for as Python would, without importing anything."""
    if word.endswith(".py") or Path(word).is_file():
        return Path(word)
    paths = (Path(root, *word.split(".")) for root in ("", *sys.path))
    files = (file for path in paths for file in (path / "__init__.py", Path(f"{path}.py")))
    return next(filter(Path.is_file, files), Path(word))


def _built(found: Any, name: str, call: Call | None) -> Any:
    if tensors.is_module_class(found):
        if problem := _misfit(found.__init__, Call((None,), {})):
            raise InputError(f"{name}{problem}; make an instance in the file, and name that")
        return found()
    may_be_factory = "torch" in sys.modules and inspect.isfunction(found)
    if may_be_factory and call and _misfit(found, call) and not _misfit(found, Call((), {})):
        made = found()
        return made if tensors.is_module_class(type(made)) else found
    return found


def _import(file: Path, source: bytes) -> types.ModuleType:
    root, packages = file.parent, list[str]()
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        packages.insert(0, root.name)
        root = root.parent
    sys.path.insert(0, str(file.parent))
    if packages:
        sys.path.insert(0, str(root))
    importlib.invalidate_caches()

    name = ".".join([*packages, file.stem])
    if packages and file.stem.isidentifier() and _is_from(root, packages[0]):
        return importlib.import_module(name.removesuffix(".__init__"))
    while name in sys.modules:  # A user's `random.py` must not replace the one in use.
        name += "_"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__, module.__package__ = str(file), ".".join(packages)
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    return module


def _is_from(root: Path, package: str) -> bool:
    """Not if a package of that name has been loaded from elsewhere."""
    loaded = getattr(sys.modules.get(package), "__file__", root / package / "__init__.py")
    return Path(loaded or "").parent == root / package


def _look_up(module: types.ModuleType, dotted_name: str, filename: str) -> Any:
    found: Any = module
    owner = filename
    for part in dotted_name.split("."):
        name = part.removesuffix("()")
        if not hasattr(found, name):
            raise InputError(f"{owner} has no {name!r}{_suggestion(found, name)}")
        found, owner = getattr(found, name), part
        found = found if part == name else found()
    return found


def _suggestion(owner: object, name: str) -> str:
    public = [other for other in dir(owner) if not other.startswith("_")]
    if close := difflib.get_close_matches(name, public, n=1):
        return f"; did you mean {close[0]!r}?"
    functions = [other for other in public if callable(inspect.getattr_static(owner, other, None))]
    return f"; it has {', '.join(functions[:_NAMES_SUGGESTED])}" if functions else ""
