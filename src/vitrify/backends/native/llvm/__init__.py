"""A thin typed builder of LLVM IR text, and the JIT that runs it.

module = Module()
f = define_function(module, "total", F64, [PTR, I64])
data, count = f.arguments
total = f.variable(F64, 0.0)
with f.loop(count) as i:
    total.set(total.get() + f.load(F64, data + i * 8))
f.ret(total.get())
library = compile_module(module)  # library["total"] is the function's address
"""

from vitrify.backends.native.llvm.cpu import Cpu, target_cpu
from vitrify.backends.native.llvm.function import Function, Variable, define_function, define_helper
from vitrify.backends.native.llvm.instructions import Block, Phi
from vitrify.backends.native.llvm.jit import (
    Library,
    assembly,
    compile_module,
    compile_object,
    link,
    optimised_ir,
)
from vitrify.backends.native.llvm.module import Module
from vitrify.backends.native.llvm.types import (
    BOOL,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    PTR,
    U8,
    U16,
    U32,
    U64,
    VOID,
    Type,
    integer,
    struct,
    vector,
)
from vitrify.backends.native.llvm.values import (
    FALSE,
    NULL,
    TRUE,
    Callee,
    Operand,
    Value,
    binary,
    coerce,
    const,
    poison,
)

__all__ = [
    "BOOL",
    "F32",
    "F64",
    "FALSE",
    "I8",
    "I16",
    "I32",
    "I64",
    "NULL",
    "PTR",
    "TRUE",
    "U8",
    "U16",
    "U32",
    "U64",
    "VOID",
    "Block",
    "Callee",
    "Cpu",
    "Function",
    "Library",
    "Module",
    "Operand",
    "Phi",
    "Type",
    "Value",
    "Variable",
    "assembly",
    "binary",
    "coerce",
    "compile_module",
    "compile_object",
    "const",
    "define_function",
    "define_helper",
    "integer",
    "link",
    "optimised_ir",
    "poison",
    "struct",
    "target_cpu",
    "vector",
]
