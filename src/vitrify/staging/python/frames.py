"""One call of a rewritten function: its variables, and a method for each hook in its code.

Every hook first notes its site, which is where new nodes, facts and refusals then belong.
"""

from __future__ import annotations

import functools
import importlib.util
import operator
import types
from collections.abc import Callable
from typing import Any, Concatenate, NoReturn, ParamSpec, TypeVar

from vitrify.location import Location
from vitrify.signature import access
from vitrify.signature.guards import constant
from vitrify.signature.markers import DEAD, UNBOUND
from vitrify.signature.objects import cell_value
from vitrify.staging.containers import plain
from vitrify.staging.core import heap, kinds
from vitrify.staging.core.choices import holds, narrow
from vitrify.staging.core.exceptions import eagerly, throw
from vitrify.staging.core.lock import letting_others_compile
from vitrify.staging.core.protocols import Site
from vitrify.staging.core.recovery import Recovery
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import Place, current, refuse, state
from vitrify.staging.core.values import Jump, Super
from vitrify.staging.data import f_strings
from vitrify.staging.outside import imports, reads, sources, writes
from vitrify.staging.outside.bindings import ADDRESSES, Bindings, note_address
from vitrify.staging.outside.checkpoints import Call, OpenLoop, Running, note_checkpoint
from vitrify.staging.python import (
    attributes,
    classes,
    contexts,
    loop_kinds,
    operators,
    unpacking,
    variables,
)
from vitrify.staging.python.try_blocks import TryBlock, raise_error
from vitrify.staging.regions import branches
from vitrify.staging.regions.jumps import JumpingBranch
from vitrify.staging.regions.loops import Variables

Names = tuple[str, ...]
_P = ParamSpec("_P")
_R = TypeVar("_R")


def hook(method: Callable[Concatenate[Frame, _P], _R]) -> Callable[Concatenate[Frame, int, _P], _R]:
    @functools.wraps(method)
    def at_site(frame: Frame, site: int, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        frame.trace.place = frame.place_of(site)
        frame.recovery.steps += 1
        if not frame.recovery.steps % 64:
            frame.recovery.check_budget()
        return method(frame, *args, **kwargs)

    return at_site


class Frame:
    def __init__(
        self, description: tuple[str, tuple[int, ...], Names, Names], closure: Any, receiver: Any
    ) -> None:
        """`closure` is a function whose cells are the variables shared with other functions."""
        self.name, self.lines, own, self.free = description
        self.identity, self.receiver = id(description), receiver
        self.trace, self.recovery = current(), state(Recovery)
        self.running: Call | None = None  # if it is resumable
        self.caller = self.trace.place
        self.trips = self.caller.next_trip(self.identity)
        self.file, self.globals = closure.__code__.co_filename, closure.__globals__
        self.builtins = closure.__builtins__
        self.is_prelude = kinds.is_prelude(self.globals)
        self.is_librarys = self.trace.library.hides(self.globals.get("__name__", ""))
        self.is_hidden = self.is_prelude or self.is_librarys or kinds.is_standard(self.file)
        self.own = {name: heap.new_cell(site=self._site_of(name)) for name in own}
        shared = dict(zip(closure.__code__.co_freevars, closure.__closure__ or (), strict=True))
        for name, cell in shared.items():
            if name not in self.free:
                variables.adopt_cell(cell, self._site_of(name))
        self.own_names = {id(cell): name for name, cell in self.own.items()}
        self.kept_by_jumps: set[str] = set()
        self.bindings = Bindings()
        self.cells = self.own | shared
        self.state, self.returned = heap.new_cell(Jump.NONE), heap.new_cell(DEAD)
        self.open_loops: dict[Any, tuple[Variables, Callable[[], None] | None]] = {}

    def place_of(self, site: int) -> Place:
        caller = self.caller
        location = caller.location
        if not self.is_hidden:
            is_outermost = location is None or location is self.trace.remarks.entry
            location = Location(
                self.file, self.lines[site], self.name, None if is_outermost else location
            )
        is_in_library = caller.is_in_library if self.is_prelude else kinds.is_installed(self.file)
        trips = self.trips
        for groups, _ in self.open_loops.values():
            trips += () if groups.trip is None else (groups.trip,)
        whole_site = self.identity, site, caller.site
        return Place(whole_site, location, caller.depth + 1, is_in_library, trips)

    def _site_of(self, variable: str) -> Site:
        return self.identity, variable, self.caller.site

    def _own_cells(self, names: Names) -> list[types.CellType]:
        return [self.own[name] for name in names if name in self.own]

    # Variables

    @hook
    def load(self, name: str) -> Any:
        error = NameError if name in self.free else UnboundLocalError
        message = f"cannot access variable '{name}' where it is not associated with a value"
        return variables.load(self.cells[name], lambda: error(message))

    @hook
    def store(self, name: str, value: Any) -> None:
        variables.store(self.cells[name], value)

    def bind(self, name: str, value: Any) -> Any:
        """Before each assignment to a variable that the source has."""
        if not self.is_hidden:
            self.bindings.bind(name, value)
        return value

    def _namespace(self, mapping: dict[str, Any], stable: bool) -> dict[str, Any]:
        if not kinds.is_outside(mapping):
            sources.track(constant(mapping, "", stable))
        return mapping

    @hook
    def load_global(self, name: str) -> Any:
        if self.is_prelude:
            return self.globals[name] if name in self.globals else self.builtins[name]
        found = reads.read_global(self._namespace(self.globals, self.is_hidden), name)

        def builtin() -> Any:
            value = reads.read(self._namespace(self.builtins, True), access.NAME, name)
            return variables.readable(value, lambda: NameError(f"name '{name}' is not defined"))

        return branches.unless_missing(found, builtin)

    @hook
    def store_global(self, name: str, value: Any) -> None:
        writes.write(self._namespace(self.globals, False), access.NAME, name, value)

    def delete(self, site: int, name: str) -> None:
        is_variable = name in self.cells
        (self.load if is_variable else self.load_global)(site, name)
        (self.store if is_variable else self.store_global)(site, name, UNBOUND)

    # Expressions

    @hook
    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if function is super and not args and "__class__" in self.cells:
            cls = variables.load(self.cells["__class__"], lambda: RuntimeError("super(): no class"))
            return Super(cls, self.receiver)
        if self.running is None:
            return unpacking.call(function, args, kwargs)
        self.running.calls(function)
        result = unpacking.call(function, args, kwargs)
        self.running.callee = None
        return result

    @hook
    def call_spreading(self, function: Any, iterable: Any) -> Any:
        return unpacking.call_spreading(function, iterable)

    @hook
    def operate(self, syntax: str, *operands: Any) -> Any:
        return operators.operate(syntax, *operands)

    @hook
    def get_attribute(self, owner: Any, name: str) -> Any:
        if name in ADDRESSES:
            note_address(owner)
        return variables.readable(attributes.get_attribute(owner, name), AttributeError)

    @hook
    def set_attribute(self, value: Any, owner: Any, name: str) -> None:
        attributes.set_attribute(owner, name, value)

    @hook
    def delete_attribute(self, owner: Any, name: str) -> None:
        attributes.set_attribute(owner, name, UNBOUND)

    @hook
    def get_item(self, owner: Any, key: Any) -> Any:
        return variables.readable(apply(operator.getitem, owner, key), KeyError)

    @hook
    def set_item(self, value: Any, owner: Any, key: Any) -> None:
        apply(operator.setitem, owner, key, value)

    @hook
    def delete_item(self, owner: Any, key: Any) -> None:
        apply(operator.delitem, owner, key)

    @hook
    def slice(self, start: Any, stop: Any, step: Any) -> Any:
        return slice(start, stop, step)

    @hook
    def new_list(self, *members: Any) -> Any:
        joined = unpacking.joined(members)
        return plain.adopt(list(members)) if joined is None else joined

    @hook
    def new_tuple(self, *members: Any) -> Any:
        return unpacking.new_tuple(members)

    @hook
    def members(self, iterable: Any) -> list[Any]:
        return unpacking.members(iterable)

    @hook
    def new_set(self, *members: Any) -> Any:
        return plain.new_set(members)

    @hook
    def literal_set(self, made: set[Any]) -> Any:
        return plain.adopt(made)

    @hook
    def new_dict(self, *entries: tuple[Any, Any]) -> Any:
        return plain.new_dict(entries)

    @hook
    def new_function(self, function: Any) -> Any:
        return heap.register(function)

    @hook
    def new_unannotated_function(self, function: Any) -> Any:
        state(heap.Unannotated).add(function.__code__)
        return heap.register(function)

    @hook
    def new_class(self, cls: type) -> type:
        return classes.new_class(cls)

    @hook
    def check_class(
        self, values: tuple[Any, ...], callees: tuple[Any, ...], makers: tuple[Any, ...]
    ) -> None:
        classes.check_class_body(values, callees)
        classes.check_class_makers(makers)

    @hook
    def join_text(self, *pieces: Any) -> Any:
        return f_strings.join(pieces)

    @hook
    def spread(self, iterable: Any) -> list[Any]:
        return unpacking.spread(iterable)

    @hook
    def entries(self, mapping: Any) -> Any:
        return unpacking.entries(mapping).items()

    @hook
    def keywords(self, mapping: Any) -> dict[Any, Any]:
        return unpacking.keywords(mapping)

    @hook
    def unpack(self, iterable: Any, count: int, starred: int | None) -> Any:
        return unpacking.unpack(iterable, count, starred)

    @hook
    def import_module(self, name: str, gives_package: bool) -> Any:
        imports.prepare(name)
        with letting_others_compile():
            eagerly(importlib.import_module, name)
        module = imports.imported(name)
        return imports.imported(name.partition(".")[0]) if gives_package else module

    @hook
    def import_from(self, source: str, name: str) -> Any:
        relative = source.lstrip(".")
        absolute = eagerly(importlib.util.resolve_name, source, self.globals.get("__package__"))
        imports.prepare(absolute, name)
        with letting_others_compile():
            level = len(source) - len(relative)
            module = eagerly(__import__, relative, self.globals, None, [name], level)
        if not hasattr(module, name):
            throw(ImportError(f"cannot import name {name!r} from {absolute!r}"))
        return attributes.get_attribute(imports.imported(absolute), name)

    @hook
    def refuse_statement(self, kind: str) -> NoReturn:
        refuse(f"This statement ({kind}) cannot be compiled.", "Move it out of the function.")

    # Control flow

    def _branch(self, condition: Any, dead: Names = ()) -> JumpingBranch:
        return JumpingBranch(condition, self._own_cells(dead), self.state, self.own.values())

    def _guard(self, is_running: Any, dead: Names = ()) -> JumpingBranch:
        """A branch whose other path has jumped, and so needs only what some jump has kept."""

        def is_needed(thing: Any) -> bool:
            name = self.own_names.get(id(thing))
            return name is None or name in self.kept_by_jumps

        cells = self._own_cells(dead)
        return JumpingBranch(is_running, cells, self.state, self.own.values(), is_needed)

    def _is_running(self) -> Any:
        return holds(self.state.cell_contents, lambda jump: jump is Jump.NONE)

    @hook
    def branch(self, condition: Any, dead: Names) -> JumpingBranch:
        return self._branch(operators.truth(condition), dead)

    @hook
    def guard(self, dead: Names) -> JumpingBranch:
        return self._guard(self._is_running(), dead)

    @hook
    def jump(self, kind: str, live: Names, value: Any) -> None:
        heap.write_cell(self.state, Jump[kind])
        if Jump[kind] is Jump.RETURN:
            heap.write_cell(self.returned, value)
            self.trace.remarks.returned_at = self.trace.place.location
        self.kept_by_jumps.update(live)
        for name, cell in self.own.items():
            if name not in live and cell_value(cell) is not DEAD:
                heap.write_cell(cell, DEAD)

    def result(self) -> Any:
        self.bindings.end()
        return narrow(self.returned.cell_contents)

    @hook
    def loop(
        self, carried: Names, outgoing: Names, dead: Names, unread: Names, *source: Any
    ) -> Any:
        for cell in self._own_cells(unread):
            heap.write_cell(cell, DEAD)
        groups = Variables(self.state, *map(self._own_cells, (carried, outgoing, dead)))
        at_end = trips = None
        if self.running and source:
            trips = heap.new_cell(0)
            groups.carried = [*groups.carried, trips]
        if self.is_librarys and source and type(source[0]) is range:
            source = (tuple(source[0]),)  # Its own loops are over axes and layers.
        if source:
            loop, at_end = loop_kinds.for_loop(groups, source[0], self._guard)
        else:
            loop = loop_kinds.while_loop(groups, self._guard)
        self.open_loops[loop] = groups, at_end
        if self.running:
            real = getattr(getattr(loop, "generator", None), "real_iterator", None)
            is_counted = source and real is None
            self.running.loops[loop] = OpenLoop(source[0], trips) if is_counted else OpenLoop(real)
        return loop

    @hook
    def count_item(self, loop: Any) -> Any:
        assert self.running is not None
        if (trips := self.running.loops[loop].trips) is not None:
            heap.write_cell(trips, apply(operator.add, trips.cell_contents, 1))
        return loop.item()

    @hook
    def reach(self, statement: int | None, live: Names, is_one_call: bool) -> None:
        if self.running is None:
            self.running = state(Running).calls[-1]
            self.running.shared = {n: c for n, c in self.cells.items() if n not in self.own}
            self.running.receiver = self.receiver
        call = self.running
        call.statement, call.is_one_call, call.callee = statement, is_one_call, None
        call.live = self._own_cells(live)
        note_checkpoint()

    @hook
    def leave_loop(self, loop: Any, dead: Names | None = None) -> JumpingBranch | None:
        """With `dead`, the loop has an `else`, and this is the branch for it."""
        groups, at_end = self.open_loops.pop(loop)
        if self.running:
            self.running.loops.pop(loop, None)
        ran_out = groups.is_running() if at_end or dead is not None else False
        groups.consume(Jump.BREAK)
        if at_end:
            branches.branch(ran_out, at_end, lambda: None)
        return None if dead is None else self._branch(ran_out, dead)

    # Exceptions

    @hook
    def try_block(self, dead: Names) -> TryBlock:
        return TryBlock(self._own_cells(dead), self.cells.values())

    def suspend_jump(self) -> Any:
        pending = self.state.cell_contents
        heap.write_cell(self.state, Jump.NONE)
        return pending

    def resume_jump(self, pending: Any) -> None:
        """Go on with the jump that a `finally` block interrupted, unless that made its own."""
        branches.branch(
            self._is_running(), lambda: heap.write_cell(self.state, pending), lambda: None
        )

    @hook
    def matches(self, error: Any, classes: Any) -> Any:
        return apply(isinstance, error, classes)

    @hook
    def throw(self, *parts: Any) -> None:
        if not parts:
            refuse(
                "This `raise` is outside its `except` block.", "Pass the exception and raise it."
            )
        raise_error(*parts)

    @hook
    def enter(self, manager: Any) -> Any:
        return self._noting_host_calls(lambda: contexts.enter(manager))

    @hook
    def exit(self, manager: Any, error: Any) -> Any:
        if error is not None:
            return contexts.leave(manager, error)
        return self._noting_host_calls(lambda: contexts.leave(manager, None))

    def _noting_host_calls(self, action: Callable[[], Any]) -> Any:
        before = self.trace.effects.calls
        result = action()
        is_decorator = self.globals.get("__name__") == "contextlib" and self.name == "inner"
        if is_decorator and self.trace.effects.calls > before:
            contexts.warn_of_decorator(*(self.cells[n].cell_contents for n in ("self", "func")))
        return result
