"""A module of LLVM IR, written as text. The same calls always give the same text."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Protocol

from vitrify.backends.native.llvm.types import PTR, Type
from vitrify.backends.native.llvm.values import Callee, Value

_ESCAPES = [
    chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}" for byte in range(256)
]


def _quoted(data: bytes) -> str:
    return '"' + "".join([_ESCAPES[byte] for byte in data]) + '"'


def _symbol(name: str) -> str:
    return "@" + _quoted(name.encode())


class Definition(Protocol):
    """A function with a body, whose `str` is its text."""

    callee: Callee
    linkage: str


class Module:
    def __init__(self) -> None:
        self.functions: dict[str, Definition] = {}
        self.declared: dict[str, Callee] = {}
        self._globals: dict[str, str] = {}
        self._data: dict[tuple[bytes, int], Value] = {}
        self._kept: dict[str, None] = {}
        self._outlined: dict[str, Callee] = {}
        self._loop_names: dict[tuple[str, ...], str] = {}
        self._width_hints: set[str] = set()
        self._families: dict[object, int] = {}
        self._metadata: list[str] = []
        self._metadata_names: dict[str, str] = {}

    @property
    def exports(self) -> list[str]:
        """The functions that can be called from outside."""
        return [name for name, function in self.functions.items() if not function.linkage]

    def add(self, name: str, function: Definition) -> None:
        if name in self.functions or name in self._globals:
            raise ValueError(f"{name} is already in the module")
        function.callee.ref = _symbol(name)
        self.functions[name] = function

    def outline(self, stem: str, function: Definition) -> Callee:
        """Add a function that was written apart, unless the module already has one just like it."""
        # LLVM's text has no signs, but callers go by those of the parameters and the result.
        result, parameters = function.callee.result, function.callee.parameters
        text = f"{[result, *result.members, *parameters]!r} {function}"
        if text not in self._outlined:
            self.add(f"{stem}.{len(self._outlined)}", function)
            self._outlined[text] = function.callee
        return self._outlined[text]

    def declare(
        self,
        name: str,
        result: Type,
        parameters: Sequence[Type],
        *,
        variadic: bool = False,
        attributes: str = "",
    ) -> Callee:
        """A function that the linker finds. The first declaration's attributes hold."""
        callee = Callee(_symbol(name), result, parameters, variadic)
        callee.needs_gil = name.startswith("Py")  # the prefix of CPython's and NumPy's interfaces
        signature = f"{result} {callee.ref}({callee.parameter_text})"
        line = self._globals.setdefault(name, f"declare {signature} {attributes}")
        if not line.startswith(f"declare {signature}"):
            raise TypeError(f"`{signature}` conflicts with `{line}`")
        self.declared[name] = callee
        return callee

    def undeclare(self, name: str) -> None:
        """So that the module can define it."""
        del self._globals[name], self.declared[name]

    def define_externals(self, linked: Container[str]) -> None:
        """Data that nothing will link stands for itself."""
        for name, line in self._globals.items():
            if name not in linked:
                self._globals[name] = line.replace(
                    "external global [0 x i8]", "internal global i8 0"
                )

    def declares(self, name: str) -> bool:
        return name in self._globals

    def external(self, name: str) -> Value:
        """The address of data that the linker finds, such as `PyExc_IndexError`."""
        self._globals.setdefault(name, f"{_symbol(name)} = external global [0 x i8]")
        return Value(PTR, _symbol(name))

    def zeroed(self, name: str, size: int, *, align: int) -> Value:
        """The address of so many private bytes, which start as zeros."""
        array = f"[{size} x i8] zeroinitializer, align {align}"
        self._globals.setdefault(name, f"{_symbol(name)} = internal global {array}")
        return Value(PTR, _symbol(name))

    def data(self, content: bytes, *, align: int = 16) -> Value:
        """The address of constant bytes. Equal contents are stored once."""
        if (content, align) not in self._data:
            name = f"data.{len(self._data)}"
            array = f"[{len(content)} x i8] c{_quoted(content)}, align {align}"
            self._globals[name] = f"{_symbol(name)} = private unnamed_addr constant {array}"
            self._data[content, align] = Value(PTR, _symbol(name))
        return self._data[content, align]

    def string(self, text: str) -> Value:
        """The address of `text` as a C string in UTF-8."""
        return self.data(text.encode(errors="backslashreplace") + b"\0", align=1)

    def keep(self, symbol: Value) -> None:
        """Stop the optimiser from deleting a function that nothing calls yet."""
        self._kept[str(symbol)] = None

    def call_at_exit(self, callee: Callee) -> None:
        """When the process ends, or the library that the object file is in is unloaded."""
        table = (
            f"[1 x {{i32, ptr, ptr}}] [{{i32, ptr, ptr}} {{i32 65535, ptr {callee.ref}, ptr null}}]"
        )
        self._globals["llvm.global_dtors"] = f"@llvm.global_dtors = appending global {table}"

    def metadata(self, *items: str) -> str:
        """The name of the node `!{items}`."""
        node = "!{" + ", ".join(items) + "}"
        if node not in self._metadata_names:
            self._metadata_names[node] = f"!{len(self._metadata)}"
            self._metadata.append(node)
        return self._metadata_names[node]

    def distinct_metadata(self, *items: str) -> str:
        """A new node whose first item is itself, as loops need."""
        name = f"!{len(self._metadata)}"
        self._metadata.append("distinct !{" + ", ".join([name, *items]) + "}")
        return name

    def loop_hint(self, name: str, value: bool | int | None = None) -> str:
        """`llvm.loop.<name>`, as in `loop_hint("vectorize.width", 4)`."""
        key = f'!"llvm.loop.{name}"'
        if value is None:
            return self.metadata(key)
        hint = self.metadata(key, f"{'i1' if isinstance(value, bool) else 'i32'} {int(value)}")
        if name == "vectorize.width" and value > 1:
            self._width_hints.add(hint)
        return hint

    def without_width(self, hints: Sequence[str]) -> list[str]:
        return [hint for hint in hints if hint not in self._width_hints]

    def as_written(self) -> list[str]:
        """Hints for a loop that is neither to be unrolled nor vectorised."""
        once = [self.loop_hint(name, 1) for name in ("vectorize.width", "interleave.count")]
        return [self.loop_hint("unroll.disable"), *once]

    def loop_metadata(self, hints: Sequence[str]) -> str:
        """Loops with the same hints share a node, so that equal functions have equal text.

        Each loop needs one. LLVM would else give it the hints of an inner loop that runs once.
        """
        key = tuple(hints) or (self.metadata('!"vitrify.loop"'),)
        if key not in self._loop_names:
            self._loop_names[key] = f", !llvm.loop {self.distinct_metadata(*key)}"
        return self._loop_names[key]

    def family_metadata(self, family: object) -> str:
        """For an access that overlaps none of another family. Unmarked ones may overlap any."""
        number = self._families.setdefault(family, len(self._families))
        kind = self.metadata(f'!"family {number}"', self.metadata('!"memory"'), "i64 0")
        return f", !tbaa {self.metadata(kind, kind, 'i64 0')}"

    def __str__(self) -> str:
        parts = [*self._globals.values(), *map(str, self.functions.values())]
        if self._kept:
            array = f"[{len(self._kept)} x ptr] [{', '.join(self._kept)}]"
            parts.append(f'@llvm.compiler.used = appending global {array}, section "llvm.metadata"')
        parts += [f"!{number} = {node}" for number, node in enumerate(self._metadata)]
        return "\n".join(parts) + "\n"
