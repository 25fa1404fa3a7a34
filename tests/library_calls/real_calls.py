"""Makes seeded calls of a library function, and compares each result with its row's type rule."""

import inspect
import random
import warnings
from collections import Counter

import numpy as np

from vitrify import ir
from vitrify.library_calls import ROWS, Does, Doomed

COMMON = [np.float64] * 6 + [np.float32, np.float32, np.int64, np.int64, np.complex128]
DTYPES = [*COMMON, *ir.DTYPES]
# C code takes these unchecked, so random ones could crash it.
SKIPPED = ("like", "strides", "origin", "structure", "footprint", "iterations", "mask")
FLAGS = [True, False]
ORDERS = [None, 1, 2, -1, np.inf, "fro"]
SIZES = [None, 2, (2,), (3, 3), (), 0, [1, 3], np.int64(3)]
UFUNCS = [np.add, np.subtract, np.maximum, np.logical_or, np.divide, np.hypot, np.multiply]
# Their rules use `may_have_elements`, so they are told when an array is empty.
NOT_FOR_EMPTY = """
    nanquantile nanpercentile bincount fftconvolve oaconvolve euclidean seuclidean minkowski
    inv expm det lu solve norm solve_toeplitz solve_circulant matmul_toeplitz
""".split()

# Values by the name of the parameter. Any other gets a flag if its default is one, or else data.
BY_NAME = {
    **dict.fromkeys(("n", "N", "M", "m", "deg", "num", "target", "length"), (1, 2, 3, 0, 4)),
    **dict.fromkeys(("k", "kth", "offset", "decimals", "ndigits", "ddof"), (0, 1, 2, -1)),
    **dict.fromkeys(("axis1", "source", "ind", "polyorder", "repeats", "obj"), (0, 1)),
    **dict.fromkeys(("axis2", "destination", "pad_width", "sigma", "zoom", "angle"), (1, 2)),
    **dict.fromkeys(("shape", "new_shape", "reps", "dims"), (*SIZES[1:], -1, (9, 9))),
    **dict.fromkeys(("window_shape", "kernel_size", "window_length", "s"), (1, 3, (3, 3), (3,))),
    **dict.fromkeys(("ord", "rcond", "cond", "tol"), (None, 1, 2, np.inf, "fro", 0.5)),
    "size": SIZES,
    "axis": (None, 0, 1, -1, (0,), (0, 1), ()),
    "axes": (None, (0,), (0, 1), 1, (), ([0], [1])),
    "dtype": (None, int, bool, float, np.float32, np.uint8, np.int64, np.complex64, np.float16),
    "output": (None, np.float32, np.float64),
    "mode": "r reduced complete economic full same valid mean edge wrap clip nearest raw".split(),
    "method": "linear lower nearest midpoint hazen inverted_cdf direct fft pad gust".split(),
    "order": ("C", "F", "K", "A", 0, 1),
    "kind": ("stable",),
    "norm": ("ortho",),
    "type": (1, 2, "constant", "linear"),
    "metric": ("cityblock", "cosine", "hamming"),
    "bins": (3, "auto", [0, 1, 2], np.array([0, 1, 2], "f4"), (2, 3), ([0.0, 1.0], 2)),
    "range": ((0, 1), (0.0, 2.0), np.array([0.0, 1]), np.array([0, 1], "f4"), [[0, 1], [0, 2]]),
    "q": (0.5, 1, 0, [0.25, 1], np.float64(0.5), np.float32(0.5), np.array([[0.5]]), [0, 1]),
    "indices_or_sections": (1, 3, [1], [1, 2], np.array([1, 2])),
    "l_and_u": ((1, 1), (0, 0), (0, 1)),
    "name": ("flags", "flat", "strides", "T"),
    "population": (range(9), [1, 2, 3]),
    "pvals": ([0.5, 0.5], [[0.5, 0.5]]),
    "density": FLAGS,
    "stable": FLAGS,
    "keepdims": FLAGS,
    "copy": FLAGS,
    "optimize": (True, False),
    "full": FLAGS,
    "pow": (0, 1, 2),
    "npts": (2, 3),
    "padlen": (0,),
    "seed": (1,),
}
# Where names say too little, or valid data is rare.
BY_ROW = {
    "numpy.einsum": lambda c: c.pick(
        [["ij,jk", c.array(2), c.array(2)], ["...i,...i->...", c.array(), c.array()]]
        + [["i,i", c.array(1), c.array(1)], ["ii", c.array(2)], ["ij->j", c.array(2)]]
    ),
    "numpy.ndarray.view": lambda c: [c.array(), c.pick(BY_NAME["dtype"])],
    "numpy.ndarray.reshape": lambda c: [c.array(), *c.pick([(-1,), ((1, -1),), (1, -1)])],
    "numpy.unpackbits": lambda c: [c.array(dtype=np.uint8)],
    "numpy.cross": lambda c: [c.array(size=c.pick([2, 3])), c.array(size=c.pick([2, 3]))],
    "numpy.where": lambda c: [
        c.array(),
        *c.pick([[], [c.data(), c.data()], [c.data(), c.number()]]),
    ],
    "numpy.select": lambda c: c.pick(
        [[[c.array(dtype=bool)] * 2, [c.data(), c.number()]], [c.array(dtype=bool), c.array()]]
    ),
    **dict.fromkeys(
        ("numpy.choose", "numpy.ndarray.choose"),
        lambda c: [c.array(dtype=bool), c.pick([c.array(), [c.data(), c.number()]])],
    ),
    "numpy.arange": lambda c: [c.number() for _ in range(c.pick([1, 2, 3]))],
    "numpy.block": lambda c: [c.pick([[c.array(), c.array()], [[c.array()], [c.array()]]])],
    "numpy.linalg.cross": lambda c: [c.array(size=3), c.array(size=3)],
    "numpy.linalg.multi_dot": lambda c: [[c.array(c.pick([1, 2])), c.array(2), c.array(2)]],
    "numpy.linalg.tensorinv": lambda c: [c.array(2), 1],
    "numpy.ravel_multi_index": lambda c: [(c.array(1, int), c.array(1, int)), (99, 99)],
    "numpy.lib.stride_tricks.as_strided": lambda c: [c.array(1, size=4), (2, 2), (0, 0)],
    "scipy.linalg.cho_solve": lambda c: [(c.array(2), True), c.array()],
    "scipy.linalg.lu_solve": lambda c: [(c.array(2), np.arange(c.size, dtype="i4")), c.array()],
    "scipy.signal.sosfilt": lambda c: [np.ones((1, 6), c.pick(COMMON)), c.array()],
    "scipy.signal.sosfiltfilt": lambda c: [np.ones((1, 6), c.pick(COMMON)), c.array(size=12)],
    "scipy.signal.filtfilt": lambda c: [np.ones(2, c.pick(COMMON)), [1.0, 0.5], c.array(size=12)],
    "scipy.ndimage.map_coordinates": lambda c: [c.array(2), np.ones((2, c.size))],
    "builtins.getattr": lambda c: [c.array(), c.pick(BY_NAME["name"])],
    "builtins.pow": lambda c: [c.number(), c.number(), c.number()],
    "builtins.round": lambda c: [c.number(), c.pick([None, 1])],
    "builtins.int.bit_count": lambda c: [5],
    "builtins.int.bit_length": lambda c: [5],
    "operator.setitem": lambda c: [c.array(), ..., c.number()],
    "builtins.setattr": lambda c: [c.array(1), "shape", -1],
    "operator.delitem": lambda c: [[1], 0],
    "builtins.float.is_integer": lambda c: [2.0],
    "numpy.random.Generator": lambda c: [np.random.PCG64(0)],
    **dict.fromkeys(
        (f"scipy.linalg.solve_{name}" for name in ("sylvester", "continuous_are", "discrete_are")),
        lambda c: [c.array(2) for _ in range(3 + c.row.name.endswith("are"))],
    ),
    **dict.fromkeys(
        (f"scipy.linalg.solve_{kind}_lyapunov" for kind in ("continuous", "discrete")),
        lambda c: [c.array(2), c.array(2)],
    ),
    **dict.fromkeys(
        (f"scipy.spatial.distance.{name}" for name in ("jensenshannon", "cosine", "jaccard")),
        lambda c: [c.array(1), c.array(1)],
    ),
    "scipy.spatial.distance.seuclidean": lambda c: [c.array(1), c.array(1), c.array(1)],
    "scipy.spatial.distance.mahalanobis": lambda c: [c.array(1), c.array(1), c.array(2)],
    "math.dist": lambda c: [c.array(1), c.array(1)],
    **dict.fromkeys(("numpy.flip", "numpy.fliplr", "numpy.flipud"), lambda c: [c.array()]),
    "numpy.rot90": lambda c: [c.array()],
    "math.ldexp": lambda c: [c.number(), 2],
}
for name in ("Generator", "RandomState"):
    BY_ROW[f"numpy.random.{name}.multivariate_normal"] = lambda c: [
        c.stream,
        c.array(1),
        c.array(2),
    ]
    BY_ROW[f"numpy.random.{name}.triangular"] = lambda c: [c.stream, -9, c.data(), 99]
    BY_ROW[f"numpy.random.{name}.hypergeometric"] = lambda c: [c.stream, 9, 9, c.data()]
for name in ROWS:
    if name.startswith("numpy.polynomial") and name.endswith(("val3d", "grid3d")):
        BY_ROW[name] = lambda c: [c.array(1), c.array(1), c.array(1), c.array(3)]
    if name.startswith("numpy.polynomial") and name.endswith(("vander2d", "vander3d")):
        BY_ROW[name] = lambda c, n=int(name[-2]): [*(c.array() for _ in range(n)), [1] * n]


class Caller:
    """Arrays of one call have one size along all axes, so that they often fit each other."""

    def __init__(self, row, seed):
        self.row, self.random = row, random.Random(f"{row.name} {seed}")
        self.pick = self.random.choice
        self.size = self.pick([0, 1, 2, 3, 3, 3, 4])
        self.dtype, self.rank = self.pick(DTYPES), self.pick([1, 2, 2, 3])
        is_draw = Does.DRAW in row.does and row.is_method
        self.stream = is_draw and (
            np.random.default_rng(0) if row.owner is np.random.Generator else row.owner(0)
        )

    def array(self, rank=None, dtype=None, size=None):
        rank = self.pick([self.rank] * 3 + [0, 1, 1, 2]) if rank is None else rank
        dtype = np.dtype(dtype or self.pick([self.dtype, self.dtype, self.pick(DTYPES)]))
        shape = (size or self.size,) * rank
        values = np.array([self.random.random() for _ in range(np.prod(shape, dtype=int))])
        values = np.sort(values).reshape(shape) * (1 if dtype.kind in "fc" else 3)
        style = self.pick(["usual"] * 5 + ["zero", "negative", "nan"])
        if style == "usual" and rank > 1:
            values = values + np.swapaxes(values, -1, -2) + 20 * np.eye(shape[-1])
        values = values * {"usual": 1, "zero": 0, "negative": -(dtype.kind != "u"), "nan": 1}[style]
        values = np.array(values * np.nan if style == "nan" and dtype.kind in "fc" else values)
        return (values * (1 + 0.01j) if dtype.kind == "c" else values * 1).astype(dtype)[...]

    def number(self):
        return self.pick([0.5, 0.25, 2.0, 1, 2, 3, 3, True, 1j, np.float32(0.5), np.int64(2)])

    def data(self):
        takes_numbers = self.stream or not self.row.module.startswith(("numpy", "scipy"))
        roll = self.random.random()
        if roll < (0.6 if takes_numbers else 0.1):
            return self.number()
        return self.array().tolist() if roll > 0.93 else self.array()

    def value(self, parameter):
        if parameter.name == "self" and self.row.is_method:
            return self.pick(UFUNCS) if self.row.owner is np.ufunc else self.stream or self.array()
        if parameter.name in ("arrays", "tup"):
            return [self.array(), self.array()]
        if parameter.name in ("indices", "multi_index"):
            return self.array(dtype=int) % 1
        if parameter.name == "out":
            return self.array()
        if parameter.name == "p" and self.row.name == "numpy.linalg.cond":
            return self.pick(ORDERS)
        if parameter.name in BY_NAME and not (self.stream and parameter.name in ("shape", "sigma")):
            return self.pick(BY_NAME[parameter.name])
        if type(parameter.default) is bool:
            return self.pick(FLAGS)
        is_number = type(parameter.default) in (int, float)
        return self.number() if is_number and not self.stream else self.data()

    def arguments(self):
        signature = self.row.signature
        if isinstance(self.row.function, np.ufunc):
            args = [self.data() for _ in range(self.row.function.nin)]
            options = [{"dtype": self.pick(BY_NAME["dtype"])}, {"out": self.array()}]
            return args, self.pick([{}, {}, {}, *options])
        given = BY_ROW[self.row.name](self) if self.row.name in BY_ROW else None
        if signature is None:
            first = [self.stream] if self.stream else [self.data()]
            return given or first + [self.data() for _ in range(self.pick([0, 0, 1]))], {}
        args, kwargs = [], {}
        parameters = list(signature.parameters.values())
        optional = sum(p.default is not inspect.Parameter.empty for p in parameters)
        for position, p in enumerate(parameters):
            if p.kind is p.VAR_POSITIONAL:
                args += [self.data() for _ in range(self.pick([0, 1, 2]))]
            elif p.default is p.empty and p.kind is not p.VAR_KEYWORD:
                args.append(self.value(p))
            elif p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) and p.name not in SKIPPED:
                is_taken = given and position < len(given) and p.kind is not p.KEYWORD_ONLY
                if not is_taken and self.random.random() < 1 / (optional + 1):
                    kwargs[p.name] = self.value(p)
        return given or args, kwargs

    def described(self, value):
        """As staging would: some numbers and sizes are known only at run time."""
        if type(value) in (tuple, list):
            return type(value)(map(self.described, value))
        kind = ir.type_of(value)
        if isinstance(kind, ir.ArrayType):
            is_exempt = self.row.member in NOT_FOR_EMPTY and self.row.module != "numpy.linalg"
            if is_exempt and not value.size:
                return kind
            return self.pick([kind, ir.with_open_sizes(kind)])
        return kind if kind != ir.OBJECT and self.random.random() < 0.3 else value


def fits(expected, value):
    if isinstance(expected, type):
        return type(value) is expected
    if isinstance(expected, tuple | list):
        is_alike = type(value) is type(expected) and len(value) == len(expected)
        return is_alike and all(map(fits, expected, value))
    return value is None if expected is None else expected.accepts(value)


def check(row, seeds):
    """How many real calls confirmed the rule, and descriptions of those that contradicted it."""
    confirmed, wrong = 0, Counter()
    for seed in seeds:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            caller = Caller(row, seed)
            args, kwargs = caller.arguments()
            described = caller.described(args), {k: caller.described(v) for k, v in kwargs.items()}
            try:
                expected = row.result_type(*described)
            except Doomed:
                expected = Doomed
            if expected is ir.OBJECT:
                continue
            shown = f"{row.name}({show(args)}, {show(kwargs)})"
            try:
                result = row.function(*args, **kwargs)
            except Exception:
                continue
        if fits(expected, result):
            confirmed += 1
        else:
            wrong[f"{shown} gave {show(result)}, not {show(expected)}"] += 1
    return confirmed, list(wrong)


def show(value):
    if isinstance(value, dict):
        return ", ".join(f"{name}={show(item)}" for name, item in value.items())
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(show, value[:4]))}]"
    is_numpy = isinstance(value, np.ndarray | np.generic) and ir.type_of(value) != ir.OBJECT
    return str(ir.type_of(value) if is_numpy else value)[:30]
