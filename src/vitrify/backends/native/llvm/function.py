"""One function: its variables, blocks and structured control flow.

    with f.loop(count) as i:
        x = f.load(F64, source + i * 8)
        with f.if_(x < 0, likely=False):
            f.ret(i)

A `with` block may end in a jump or a return. Values that change live in `f.variable`s, which LLVM
turns into registers.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from vitrify.backends.native.llvm.instructions import Block, Instructions, Phi
from vitrify.backends.native.llvm.module import Module
from vitrify.backends.native.llvm.types import BOOL, I64, PTR, Type
from vitrify.backends.native.llvm.values import Callee, Operand, Value, binary, coerce, const
from vitrify.lazy_dataclasses import lazy_dataclass

Arm = AbstractContextManager[None]

# Optimising takes more than linear time in the blocks of a function: about ten seconds for these.
_MOST_BLOCKS_OPTIMISED = 10_000


@lazy_dataclass(frozen=True, slots=True, eq=False)
class Variable:
    function: Function
    type: Type
    address: Value

    def get(self) -> Value:
        return self.function.load(self.type, self.address)

    def set(self, value: Operand) -> None:
        self.function.store(coerce(value, self.type), self.address)


class Function(Instructions):
    """Made by `define_function`. Append to `parameter_attributes[i]` to add, say, "noalias"."""

    def __init__(self, module: Module, callee: Callee, linkage: str, attributes: str) -> None:
        super().__init__(module)
        self.callee = callee
        self.linkage = linkage
        self.attributes = attributes
        self.arguments = [Value(type, f"%arg{i}", self) for i, type in enumerate(callee.parameters)]
        self.parameter_attributes: list[list[str]] = [[] for _ in self.arguments]
        self._allocas: list[str] = []
        self._loops: list[tuple[Block, Block]] = []
        self._scalar_marks = 0
        self.take_gil: Callable[[], None] | None = None  # Without this, its caller has to.

    def call(self, callee: Callee, *arguments: Operand, attributes: str = "") -> Value:
        if callee.needs_gil:
            self.require_gil()
        return super().call(callee, *arguments, attributes=attributes)

    def require_gil(self) -> None:
        if self.take_gil is None:
            self.callee.needs_gil = True
        else:
            self.take_gil()

    def add_parameter(self, type: Type, *attributes: str) -> Value:
        self.callee.parameters += (type,)
        self.arguments.append(Value(type, f"%arg{len(self.arguments)}", self))
        self.parameter_attributes.append(list(attributes))
        return self.arguments[-1]

    def alloca(
        self, type: Type, count: int = 1, *, align: int | None = None, ref: str = ""
    ) -> Value:
        """Stack space that is reserved once, on entry, wherever this is called."""
        ref = ref or "%" + self.fresh_name("slot")
        alignment = f", align {align}" if align else ""
        whole = type if count == 1 else f"[{count} x {type}]"
        self._allocas.append(f"{ref} = alloca {whole}{alignment}")
        return Value(PTR, ref, self)

    def variable(
        self, type: Type, initial: Operand | None = None, *, on_entry: Operand | None = None
    ) -> Variable:
        """`initial` is stored here; the constant `on_entry` is stored when the function starts."""
        variable = Variable(self, type, self.alloca(type))
        if on_entry is not None:
            self._allocas.append(f"store {coerce(on_entry, type)}, {variable.address}")
        if initial is not None:
            variable.set(initial)
        return variable

    def phi(self, type: Type, *incoming: tuple[Operand, Block]) -> Phi:
        """A phi at the top of the current block; `add` gives it further edges."""
        phi = Phi(type, "%" + self.fresh_name("phi"), self)
        phi.incoming = []
        for value, source in incoming:
            phi.add(value, source)
        self.block.phis.append(phi)
        return phi

    @property
    def terminated(self) -> bool:
        return self.block.terminator is not None

    def _terminate(self, instruction: str) -> None:
        if not self.terminated:
            self.block.terminator = instruction

    def jump(self, target: Block, metadata: str = "") -> None:
        """Like every terminator, this does nothing in a block that has already ended."""
        self._terminate(f"br label %{target.label}{metadata}")

    def branch(
        self, condition: Value, if_true: Block, if_false: Block, *, likely: bool | None = None
    ) -> None:
        text = f"br {coerce(condition, BOOL)}, label %{if_true.label}, label %{if_false.label}"
        if likely is not None:
            weights = ("i32 2000", "i32 1") if likely else ("i32 1", "i32 2000")
            text += ", !prof " + self.module.metadata('!"branch_weights"', *weights)
        self._terminate(text)

    def ret(self, value: Operand | None = None) -> None:
        self._terminate("ret void" if value is None else f"ret {coerce(value, self.callee.result)}")

    def unreachable(self) -> None:
        self._terminate("unreachable")

    @contextmanager
    def at(self, block: Block) -> Iterator[None]:
        """Write at the end of `block`, before its terminator if it has one, and come back."""
        resume, terminator = self.block, block.terminator
        self.block, block.terminator = block, None
        yield
        if terminator is not None:
            assert self.block is block, "only straight-line code fits before a terminator"
            block.terminator = terminator
        self.block = resume

    @contextmanager
    def _arm(self, start: Block, after: Block) -> Iterator[None]:
        self.block = start
        yield
        self.jump(after)
        self.block = after

    @contextmanager
    def if_(self, condition: Value, *, likely: bool | None = None) -> Iterator[None]:
        then, after = self.new_block("then"), self.new_block("endif")
        self.branch(condition, then, after, likely=likely)
        with self._arm(then, after):
            yield

    def if_else(self, condition: Value, *, likely: bool | None = None) -> tuple[Arm, Arm]:
        """`then, otherwise = f.if_else(c)`, followed by `with then:` and `with otherwise:`."""
        then, otherwise, after = map(self.new_block, ("then", "else", "endif"))
        self.branch(condition, then, otherwise, likely=likely)
        return self._arm(then, after), self._arm(otherwise, after)

    @contextmanager
    def loop(
        self, stop: Operand, *, start: Operand = 0, step: Operand = 1, hints: Sequence[str] = ()
    ) -> Iterator[Value]:
        """Count in I64 as `range` does. A step that is not a constant must be positive.

        The count after the last must not overflow. `hints` are from `Module.loop_hint`.
        """
        stop, step = coerce(stop, I64), coerce(step, I64)
        if stop.constant is None and len(self.module.without_width(hints)) < len(hints):
            # If LLVM found that the trips are few, it might decline the width, and say so.
            stop = self.emit(
                I64, f'call i64 asm "", "=r,0"({stop}) nounwind willreturn memory(none)'
            )
        header, body, latch, after = map(self.new_block, ("loop", "body", "next", "endloop"))
        before = self.open_block()
        self.jump(header)
        self.block = header
        index = self.phi(I64, (start, before))
        descending = step.constant is not None and step.constant < 0
        self.branch(index > stop if descending else index < stop, body, after)
        marks = self._scalar_marks
        with self._loop_body(body, latch, after):
            yield index
        if self._scalar_marks != marks:
            hints = self.module.without_width(hints)
        index.add(binary("+", index, step, "nsw"), latch)
        self.jump(header, self.module.loop_metadata(hints))
        self.block = after

    @contextmanager
    def while_(self, condition: Callable[[], Value] | None = None) -> Iterator[None]:
        """`condition` emits the test. Without one, the loop runs until `break_`."""
        header, body, latch, after = map(self.new_block, ("while", "body", "next", "endwhile"))
        self.jump(header)
        self.block = header
        self.branch(condition() if condition else const(BOOL, 1), body, after)
        with self._loop_body(body, latch, after):
            yield
        self.jump(header, self.module.loop_metadata(()))
        self.block = after

    @contextmanager
    def _loop_body(self, body: Block, again: Block, after: Block) -> Iterator[None]:
        self._loops.append((again, after))
        with self._arm(body, again):
            yield
        self._loops.pop()

    def mark_scalar(self) -> None:
        """The loops around this point may not vectorise, so they must ask for no width.

        LLVM would say on the user's stderr that it could not oblige.
        """
        self._scalar_marks += 1

    def continue_(self) -> None:
        self.jump(self._loops[-1][0])

    def break_(self) -> None:
        self.jump(self._loops[-1][1])

    def __str__(self) -> str:
        parameters = ", ".join(
            " ".join([argument.type.text, *attributes, argument.ref])
            for argument, attributes in zip(self.arguments, self.parameter_attributes, strict=True)
        )
        head = f"define {self.linkage} {self.callee.result} {self.callee.ref}({parameters})"
        is_huge = len(self.blocks) > _MOST_BLOCKS_OPTIMISED
        text = [f"{head} {'nounwind noinline optnone' if is_huge else self.attributes} {{"]
        self._close_unreached()
        for block in self.blocks:
            prologue = self._allocas if block is self.blocks[0] else []
            phis = [f"{p.ref} = phi {p.type} {', '.join(p.incoming)}" for p in block.phis]
            lines = [f"{block.label}:", *prologue, *phis, *block.lines, str(block.terminator)]
            text.append("\n  ".join(lines))
        return "\n".join([*text, "}"])

    def _close_unreached(self) -> None:
        """Only a block that nothing leads to may be left without an end."""
        ends = " ".join(block.terminator or "" for block in self.blocks)
        reached = {self.blocks[0].label, *re.findall(r"label %([\w.]+)", ends)}
        for block in self.blocks:
            if block.terminator is None:
                if block.label in reached:
                    raise ValueError(f"block {block.label} of {self.callee.ref} has no terminator")
                block.terminator = "unreachable"


def define_function(
    module: Module,
    name: str,
    result: Type,
    parameters: Sequence[Type],
    *,
    internal: bool = False,
    attributes: str = "",
) -> Function:
    """Start a definition. Call it through its `callee`."""
    linkage = "internal" if internal else ""
    function = Function(module, Callee("", result, parameters), linkage, f"nounwind {attributes}")
    module.add(name, function)
    return function


def define_helper(
    module: Module,
    name: str,
    result: Type,
    parameters: Sequence[Type],
    body: Callable[[Function], None],
    *,
    attributes: str = "",
) -> Callee:
    """An internal function, which `body` writes the first time it is asked for."""
    if name not in module.functions:
        body(
            define_function(module, name, result, parameters, internal=True, attributes=attributes)
        )
    return module.functions[name].callee
