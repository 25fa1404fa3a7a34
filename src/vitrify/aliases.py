"""The dotted names under which a package offers each of its functions and classes.

Every name that is given out resolves, by the rules of `pkgutil.resolve_name`, to its object. This
module knows nothing of the compiler, so that every layer can use it to name a function.
"""

from __future__ import annotations

import contextlib
import importlib
import inspect
import io
import pkgutil
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES
from types import FunctionType, GenericAlias, ModuleType
from typing import Any, NamedTuple

_NEVER_IMPORTED = ("test", "tests", "conftest", "__main__")


class Aliases(NamedTuple):
    """The names of one object. `others` has neither of the first two, and is sorted by depth."""

    real: str
    recommended: str
    others: tuple[str, ...]


def api_aliases(
    package: str | ModuleType, *, exclude: Iterable[str] = (), avoid: Iterable[str] = ()
) -> list[Aliases]:
    """Import a package with its submodules, and group the dotted names that are one object.

    Names under a prefix in `exclude` are dropped, and those modules are not imported. A name under
    a prefix in `avoid` is recommended only if no other public name exists. A submodule that fails
    to import is passed over with a warning.
    """
    if isinstance(package, ModuleType):
        package = package.__name__
    if not isinstance(package, str):
        raise TypeError(f"api_aliases takes a package or its name, not {type(package).__name__}")
    survey = Survey(package, exclude, avoid)
    for failure in survey.import_all():
        warnings.warn(failure, stacklevel=2)
    return survey.groups()


def recommended_name(thing: object) -> str | None:
    """What `api_aliases` would recommend, among the modules that are already imported."""
    package = str(_peek(thing, "__module__") or type(thing).__module__).partition(".")[0]
    groups = Survey(package).groups(lambda other: other is thing)
    return groups[0].recommended if groups else None


@dataclass(frozen=True, slots=True)
class _Name:
    path: str
    attribute: str
    module: Any

    def __str__(self) -> str:
        return f"{self.path}.{self.attribute}"

    @property
    def depth(self) -> int:
        return self.path.count(".")

    @property
    def is_private(self) -> bool:
        return any(part.startswith("_") for part in str(self).split(".")[1:])

    @property
    def is_listed(self) -> bool:
        return self.attribute in _exports(self.module)

    @property
    def is_incidental(self) -> bool:
        """A plain module imported it from a public one, or left it out of `__all__`."""
        if _is_package(self.module) or self.is_listed:
            return False
        home = str(_peek(_peek(self.module, self.attribute), "__module__"))
        is_borrowed = home != _peek(self.module, "__name__") and not re.search(r"(^|\.)_", home)
        return is_borrowed or bool(_exports(self.module))


class Survey:
    def __init__(
        self, package: str, exclude: Iterable[str] = (), avoid: Iterable[str] = ()
    ) -> None:
        self.package = package
        self.exclude, self.avoid = _prefixes(exclude), _prefixes(avoid)
        self._submodules: set[str] = set()

    def import_all(self) -> list[str]:
        """Gives a sentence for each submodule that failed. The package itself must not."""
        failures = []
        with _quietly():
            pending = [(self.package, importlib.import_module(self.package))]
            folders: set[str] = set()
            while pending:
                parent, module = pending.pop()
                # A package may stand in for another, whose modules must not be loaded twice.
                paths = list(_namespace(module).get("__path__", ()))
                is_stand_in = _peek(module, "__name__") != parent and parent != self.package
                is_new = not is_stand_in and not folders.issuperset(paths)
                folders.update(paths if is_new else ())
                for found in pkgutil.iter_modules(paths, f"{parent}."):
                    self._submodules.add(found.name)
                    if not is_new or not self._is_wanted(found.name):
                        continue
                    try:
                        pending.append((found.name, importlib.import_module(found.name)))
                    except KeyboardInterrupt:
                        raise
                    except BaseException as error:
                        cause = f"{type(error).__name__}: {error}".splitlines()[0]
                        failures.append(f"skipped {found.name}, which raised {cause}")
        return failures

    def groups(self, is_sought: Callable[[object], bool] | None = None) -> list[Aliases]:
        """Of the modules imported so far, sorted by real name."""
        things: dict[int, object] = {}
        names: defaultdict[int, list[_Name]] = defaultdict(list)
        with _quietly():
            for path, module in self._modules().items():
                for attribute, thing in _members(module):
                    name = _Name(path, attribute, module)
                    if (is_sought or _is_api)(thing) and self._leads_to_object(str(name)):
                        things[id(thing)] = thing
                        names[id(thing)].append(name)
            foreign = self._held_by_other_extensions()
            own = [key for key in things if self._owns(things[key], names[key], foreign)]
            return sorted(self._group(things[key], names[key]) for key in own)

    def _is_wanted(self, module: str) -> bool:
        parts = module.removeprefix(self.package).split(".")[1:]
        return not _is_under(module, self.exclude) and all(
            part.isidentifier() and part not in _NEVER_IMPORTED and not part.startswith("test_")
            for part in parts
        )

    def _leads_to_object(self, name: str) -> bool:
        """Where a function hides the submodule that it is named after, the name is the module's."""
        is_module = name in self._submodules or name in sys.modules
        return not is_module and not _is_under(name, self.exclude)

    def _modules(self) -> dict[str, Any]:
        """By path, with the second names that packages give them, such as `numpy.emath`."""
        modules: dict[str, Any] = {}
        for path in sorted(path for path in list(sys.modules) if _is_under(path, [self.package])):
            is_reached = path == self.package or path.rpartition(".")[0] in modules
            if is_reached and self._is_wanted(path):
                modules[path] = sys.modules[path]
        known = set(map(id, modules.values()))
        for path, package in list(modules.items()):
            exports = _exports(package)
            for attribute, member in _members(package) if _is_package(package) else ():
                is_offered = attribute in exports if exports else not attribute.startswith("_")
                second = f"{path}.{attribute}"
                if id(member) in known and is_offered and self._leads_to_object(second):
                    is_ancestor = _is_under(path, [str(_peek(member, "__name__"))])
                    if not is_ancestor:
                        modules[second] = member
        return modules

    def _held_by_other_extensions(self) -> set[int]:
        root = [self.package.partition(".")[0]]
        others = [m for path, m in list(sys.modules.items()) if not _is_under(path, root)]
        return {id(item) for m in others if _is_extension(m) for item in _namespace(m).values()}

    def _owns(self, thing: object, names: list[_Name], foreign: set[int]) -> bool:
        home = _peek(thing, "__module__")
        if not isinstance(home, str):  # as with SciPy's ufuncs
            return id(thing) not in foreign
        if _is_under(home, [self.package, f"_{self.package}"]):
            return True
        is_exported = any(name.is_listed for name in names)
        return is_exported and _is_under(home, [self.package.partition(".")[0]])

    def _group(self, thing: object, names: list[_Name]) -> Aliases:
        own_name = _peek(thing, "__name__")

        def merit(name: _Name) -> tuple[object, ...]:
            flaws = name.is_private, _is_under(str(name), self.avoid), name.is_incidental
            return *flaws, name.depth, name.attribute != own_name, not name.is_listed, str(name)

        homes = _possible_homes(thing)

        def nearness_to_definition(name: _Name) -> tuple[object, ...]:
            # A library that rewrites `__module__` points it at a package, not at the real place.
            sure = homes[:-1] if _is_package(name.module) else homes
            return (
                sure.index(name.path) if name.path in sure else len(homes),
                isinstance(thing, FunctionType) or not _is_extension(name.module),
                name.path not in homes,
                name.attribute != own_name,
                -name.depth,
                str(name),
            )

        real, recommended = min(names, key=nearness_to_definition), min(names, key=merit)
        others = [name for name in names if name is not real and name is not recommended]
        others.sort(key=lambda name: (name.depth, str(name)))
        return Aliases(str(real), str(recommended), tuple(map(str, others)))


def _possible_homes(thing: Any) -> list[str]:
    """The modules that may have defined it, the surest first. The last is its `__module__`."""
    declared = str(_peek(thing, "__module__"))
    if isinstance(thing, type):
        # Methods may be borrowed, but then their qualified names show it.
        methods = filter(_has_globals, vars(thing).values())
        code = [m for m in methods if _defined_as(m).startswith(f"{thing.__name__}.")]
    else:
        code = [thing]
        with contextlib.suppress(Exception):
            code = [inspect.unwrap(thing)]
    homes = [f.__globals__.get("__name__") for f in code if _has_globals(f)]
    if inspect.isbuiltin(thing) and isinstance(thing.__self__, ModuleType):
        homes.append(thing.__self__.__name__)
    return [*map(str, homes), declared]


def _has_globals(thing: object) -> bool:
    return type(thing).__name__ in ("function", "cython_function_or_method")


def _defined_as(function: Any) -> str:
    """`functools.wraps` changes the name of a function, but not that of its code."""
    is_python = isinstance(function, FunctionType)
    return str(function.__code__.co_qualname if is_python else function.__qualname__)


def _members(module: Any) -> Iterator[tuple[str, Any]]:
    """With those that only `__all__` and the module's `__getattr__` know of."""
    namespace = dict(_namespace(module))
    for attribute in dict.fromkeys([*namespace, *_exports(module)]):
        if isinstance(attribute, str) and attribute.isidentifier() and attribute[:2] != "__":
            is_plain = type(module) is ModuleType and attribute in namespace
            member = namespace[attribute] if is_plain else _peek(module, attribute)
            if is_plain or member is _peek(module, attribute):
                yield attribute, member


def _is_api(thing: object) -> bool:
    is_named = callable(thing) and isinstance(_peek(thing, "__name__"), str)
    return is_named and not issubclass(type(thing), ModuleType | GenericAlias)


def _peek(thing: object, attribute: str) -> Any:
    """Proxies and lazy modules may raise anything."""
    try:
        return getattr(thing, attribute)
    except (Exception, SystemExit):
        return None


def _namespace(module: object) -> dict[str, Any]:
    return _peek(module, "__dict__") or {}


def _exports(module: object) -> Any:
    return _namespace(module).get("__all__") or ()


def _is_package(module: object) -> bool:
    return "__path__" in _namespace(module)


def _is_extension(module: object) -> bool:
    return str(_namespace(module).get("__file__")).endswith(tuple(EXTENSION_SUFFIXES))


def _prefixes(given: Iterable[str]) -> list[str]:
    return [prefix.rstrip(".") for prefix in ([given] if isinstance(given, str) else given)]


def _is_under(name: str, prefixes: Iterable[str]) -> bool:
    return any(name == prefix or name.startswith(f"{prefix}.") for prefix in prefixes)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Modules print as they load, and deprecated names warn when they are looked at."""
    with (
        warnings.catch_warnings(record=True, action="ignore"),  # Some turn their warnings back on.
        contextlib.redirect_stdout(io.StringIO()),
    ):
        yield
