"""The NumPy that generated programs use. To cover another function, add a row.

A row need not say when it is valid: it is tried on sample values and dropped if it raises.
Fields that stand for operands:

    a b  array                    x y  array or scalar      s t  scalar       i j  integer
    u    array variable           w    array to write to    v    what may be stored in `w` or `u`
    m    mask                     p    condition            g h  int that may be large

Fields in capitals stand for one of the texts in `CHOICES`, and `DTYPE` for a dtype.
"""

from typing import NamedTuple

CHOICES = {
    "ARITHMETIC": ["+", "+", "-", "-", "*"],
    "BITWISE": ["&", "|", "^"],
    "COMPARE": ["<", ">", "<=", ">=", "==", "!="],
    "UPDATE": ["=", "=", "=", "+=", "+=", "-=", "*="],
    "AXIS": ["0", "0", "1", "-1"],
    "INDEX": ["0", "0", "0", "-1", "-1", "1", "2"],
    "COUNT": ["1", "2", "2", "3"],
    "SLICE": ["1:", ":-1", "::-1", "::2", "1::2", ":2", "-2:", "::-2", "-2::-1", "3:0:-1", ":"],
    "CUT": [":", ":", "::-1", "1:", ":-1", "::2"],
    "ORDER": ["'C'", "'F'"],
    "PADDING": ["'edge'", "'wrap'", "'reflect'", "'symmetric'"],
    "FOLD": ["sum", "sum", "sum", "max", "min", "any", "all", "argmax", "argmin"],
    "INEXACT": ["0.1", "0.3", "1.7", "3.0", "1e-3"],
    "FACTOR": ["31", "1103515245", "1099511628211", "6364136223846793005", "-48271"],
    "MODULUS": ["97", "1000000007", "2305843009213693951", "-1000003"],
    "MASK": ["255", "4294967295", "9223372036854775807", "18446744073709551615"],
    "SHIFT": ["1", "13", "31", "40", "64"],
    "UFUNC": ["add", "subtract", "multiply", "maximum", "minimum"],
}

# Rows that hold one of these mostly make a host call, or a view that depends on the layout.
NOT_EXPORTABLE = ("np.insert", "np.fill_diagonal", "{PADDING}", "{ORDER}", "contiguous", "fortran")
NOT_EXPORTABLE += ("median", "percentile", "partition", "linalg.s", "linalg.e", "linalg.d", "fft")
NOT_EXPORTABLE += ("vectorize", "apply_along")

VIEWS = """
{w}[{SLICE}]
{w}[{SLICE}]
{w}[{SLICE}, {CUT}]
{w}[{CUT}, {SLICE}]
{w}[..., {SLICE}]
{w}[{i}:]
{w}[:{i}]
{w}[{i}:{j}]
{w}[{i}::-1]
{w}[{i}, ...]
{w}[{INDEX}, {CUT}]
{w}[:, {INDEX}]
{w}[:, {i}]
{w}[None]
{w}[:, None]
{w}.T
{w}.T
{w}.real
{w}.ravel()
{w}.reshape(-1)
{w}.reshape(-1, 1)
{w}.reshape(-1, order={ORDER})
{u}.reshape({u}.shape[::-1])
{w}.swapaxes(0, -1)
np.flip({w}, {AXIS})
np.moveaxis({w}, 0, -1)
np.asarray({w})
np.ascontiguousarray({w})
np.atleast_2d({w})
np.asfortranarray({w})[...]
np.expand_dims({w}, {AXIS})
np.rot90({w})
np.array_split({w}, 2, axis={AXIS})[{INDEX}]
{w}.ravel({ORDER})
{w}.diagonal({INDEX})
{w}[..., None][..., 0]
{w}[{i}:{j}:-1]
{w}[::{i}]
"""

ARRAYS = """
{a} {ARITHMETIC} {x}
{a} {ARITHMETIC} {x}
{a} {ARITHMETIC} {b}
{a} {ARITHMETIC} {b}
{x} {ARITHMETIC} {a}
{a} * {s} + {b}
{a} {BITWISE} {x}
{u}[1:] {ARITHMETIC} {u}[:-1]
{a} / 2
{a} / {INEXACT}
{a} * {INEXACT} {ARITHMETIC} {x}
{x} / (1 + {a} * {a})
np.sqrt(abs({a}.real) + 0.0)
{a} // {COUNT}
{a} % 3
{a} // {i}
{a} ** 2
{a} >> 1
{a} << {COUNT}
-{a}
~{a}
abs({a}.real)
np.floor({a})
np.sign({a}.real)
np.conj({a})
np.{UFUNC}({a}, {x})
np.where({m}, {x}, {y})
np.where({u} > {s}, {u}, {x})
np.clip({a}, 0, {s})
{a}.astype({DTYPE})
{a}.astype({DTYPE}, copy=False)
{a}.copy()
np.array({a}, order={ORDER})
{a}.flatten()
{a}.{FOLD}(axis={AXIS})
{a}.{FOLD}(axis={AXIS})
{a}.{FOLD}(axis={AXIS}, keepdims=True)
{u} - {u}.max(axis={AXIS}, keepdims=True)
np.sum({a}, axis={AXIS}, where={m})
np.cumsum({a}, axis={AXIS})
np.maximum.accumulate({a})
np.diff({a}, axis={AXIS})
{a}[{m}]
{u}[{u} {COMPARE} {s}]
{u}[:, {u}[0] > 0]
{a}[[{INDEX}, 0, -1]]
{a}[:, [0, {INDEX}]]
{a}[[0, -1], [{INDEX}, 0]]
{u}[np.arange(len({u}))[{SLICE}]]
{u}[{a}.astype(int) % len({u})]
{u}[np.argsort({u}, kind='stable')]
np.take({a}, [{i}, 0], axis={AXIS})
np.nonzero({m})[0]
np.sort({a})
np.argsort({a}, kind='stable')
np.unique({a})
np.unique({a}, return_counts=True)[{INDEX}]
np.vectorize(lambda p, q: p if p > q else q * 2, otypes=[float])({a}.real, {s})
np.apply_along_axis(lambda row: row[::-1] - row[0], {AXIS}, {a})
np.concatenate([{a}, {b}])
np.concatenate(({a}, {b}), axis={AXIS})
np.stack([{a}, {b}], axis={AXIS})
np.vstack([{a}, {b}])
np.append({a}, {s})
np.roll({a}, {i}, axis={AXIS})
np.repeat({a}, 2, axis={AXIS})
np.tile({a}, 2)
np.pad({a}, 1)
np.tril({a})
np.diag({a})
np.broadcast_to({x}, {u}.shape)
{a} @ {b}
{a} @ {b}
{u} @ {u}.T
{u}.T @ {a}
np.dot({a}, {b})
np.outer({a}, {b})
np.einsum('ij,ij->j', {a}, {b})
np.zeros_like({a})
np.zeros({u}.shape, {DTYPE})
np.ones(len({u}), {DTYPE})
np.full({u}.shape[-1], {s})
np.arange(len({u}))
np.arange({i} % 5)
np.array([{s}, {t}])
np.array({s})
np.hstack([{a}, {x}])
np.column_stack([{a}, {b}])
np.delete({a}, {i}, axis={AXIS})
np.insert({u}, {i}, {u}[0], axis=0)
np.pad({a}, ({COUNT}, 1), mode={PADDING})
np.repeat({a}, {i})
np.triu({a}, {i})
np.eye(len({u}), k={INDEX})
np.kron({a}, [1, 2])
np.tensordot({a}, {b}, 1)
np.{UFUNC}.outer({a}, {b})
np.{UFUNC}.reduce({a}[:3], axis={AXIS})
np.nansum({a}, axis={AXIS})
np.ptp({a}, axis={AXIS})
np.count_nonzero({a}, axis={AXIS})
{a}.sum(axis=(0, -1))
np.argwhere({m})
{u}[np.nonzero({u} > {s})]
{a}[{i}, [0, -1]]
{a}[[0, -1], ..., None]
{a}[np.ix_([0, -1], [{i}, 0])]
np.take({a}, {i}, axis={AXIS}, mode='clip')
np.take({a}, {i}, mode='wrap')
np.take_along_axis({u}, {u}.argmax(axis={AXIS}, keepdims=True), {AXIS})
np.compress({m}, {a}, axis={AXIS})
np.searchsorted(np.sort({a}.ravel()), {b})
np.bincount({a}.astype(int).ravel() % 4)
np.select([{m}], [{a}], {s})
np.convolve({a}, {b})
np.meshgrid({a}, {b})[{INDEX}]
np.round({a})
np.fmod({a}, 2)
np.logical_and({a}, {x})
np.arange({i} % 5, {j} % 7, {COUNT})
"""

MASKS = """
{a} {COMPARE} {x}
{a} {COMPARE} {s}
{a} {COMPARE} {s}
{a} % 2 == 0
np.isnan({a})
~({a} > {s})
({u} > 0) {BITWISE} ({u} < {s})
"""

INTEGERS = """
len({a})
{a}.shape[{AXIS}]
{a}.size
{i} {ARITHMETIC} {j}
{i} + 1
{i} - 1
{i} % {COUNT}
{i} // 2
{i} % len({u})
int({s})
{a}.argmax()
np.count_nonzero({a})
"""

SCALARS = """
{s} {ARITHMETIC} {t}
{s} {ARITHMETIC} {t}
{s} * {t} + 1
{s} / 2
{s} / {t}
{s} * {INEXACT} {ARITHMETIC} {t}
({s} + {INEXACT}) - {t}
{s} % 3
{s} // {i}
{i} {BITWISE} {j}
{s} ** 2
-{s}
abs({s}.real)
float({s})
round({s})
np.{UFUNC}({s}, {t})
{a}[{INDEX}]
{a}[{i}]
{a}[{i}]
{a}[{i}]
{u}[{i} % len({u})]
{a}[{i}, {j}]
{a}[{INDEX}, {i}]
{a}[{i}][{INDEX}]
{a}[{INDEX}].item()
{a}.{FOLD}()
{a}.{FOLD}()
np.{FOLD}({a})
{a}.sum()
{a}.ravel()[:3].prod()
np.max({a}, initial=0)
{a} @ {b}
np.vdot({u}, {u})
np.trace({a})
np.median({a})
np.percentile({a}, 25)
np.partition({a}, 1)[1]
"""

CONDITIONS = """
{s} {COMPARE} {t}
{s} {COMPARE} {t}
{s} > 0
{s} > 1
{a}.sum() > {s}
{i} % 2 == 0
{i} {COMPARE} {j}
0 <= {s} < {t}
{i} in (0, 2, 3)
{m}.any()
{m}.all()
len({a}) > {COUNT}
np.array_equal({a}, {b})
"""

WRITES = """
{w}[{INDEX}] {UPDATE} {v}
{w}[{i}] {UPDATE} {v}
{w}[{i}] {UPDATE} {v}
{u}[{i} % len({u})] {UPDATE} {v}
{w}[{i}, {j}] {UPDATE} {v}
{w}[:, {i}] {UPDATE} {v}
{w}[...] {UPDATE} {v}
{w}[:] {UPDATE} {v}
{w}[{SLICE}] {UPDATE} {v}
{w}[{i}:] {UPDATE} {v}
{w}[{CUT}, {SLICE}] {UPDATE} {v}
{w}[...] //= 2
{w}[...] {BITWISE}= {v}
{u}[1:] {UPDATE} {u}[:-1]
{u}[:-1] {UPDATE} {u}[1:] * 2
{u}[1:-1] = {u}[2:] + {u}[:-2]
{u}[::-1] {UPDATE} {u}
{u}[...] {UPDATE} {u}.T
{u}[...] {UPDATE} {u}[{INDEX}]
{u}[...] {UPDATE} {u}.sum(axis=0)
{u}[:] = {u} @ {a}
{u}[0], {u}[-1] = {u}[-1], {u}[0]
{u}[[0, -1]] = {u}[[-1, 0]]
{w}[{m}] {UPDATE} {v}
{u}[{u} {COMPARE} {s}] {UPDATE} {v}
{u}[{u} > 0] = {u}[{u} > 0][::-1]
{w}[[0, {INDEX}, 0]] {UPDATE} {v}
{u}[{a}.astype(int, order='C') % len({u})] {UPDATE} {v}
{u}[np.arange(len({u}))[::-1]] {UPDATE} {u}
np.add.at({u}, [0, {i}, 0], {v})
np.{UFUNC}({a}, {x}, out={w})
np.{UFUNC}({u}[::-1], {x}, out={u})
np.{UFUNC}({u}, {x}, out={u}, where={m})
np.cumsum({u}, axis={AXIS}, out={u})
np.copyto({w}, {v}, where={m})
np.copyto({u}, {v}, where={u} > {s})
{w}.fill({v})
{w}.sort()
{w}[:, [0, -1]] {UPDATE} {v}
{u}[:, {u}[0] > 0] {UPDATE} {v}
{w}[[0, -1], [{i}, 0]] {UPDATE} {v}
np.fill_diagonal({w}, {v})
np.matmul({u}, {a}, out={u})
np.sum({u}, axis=0, out={u}[0])
"""

# Results that round. They are only ever returned, so they cannot flip a branch.
ROUNDED = """
np.exp(np.clip({a}, -9, 9))
np.tanh({a}.real) * 3
np.sin({x}.real)
np.log1p(abs({a}))
np.sqrt(abs({x}))
{x} / 3
{u} / (1 + abs({u}))
{a}.mean()
{a}.mean(axis={AXIS})
{a}.var(axis={AXIS})
np.linalg.norm({a})
np.linalg.solve(np.atleast_2d({u})[:3, :1] * np.eye(3) + 99 * np.eye(3), np.ones(3))
np.linalg.svd({a} + np.eye(len({a}), 1), compute_uv=False)
np.fft.fft({a})
np.fft.irfft({a}, axis={AXIS})
"""

REDUCED_WORDS = """
{g} * {h} % {MODULUS}
({g} * {FACTOR} + int({i})) % {MODULUS}
({g} * {FACTOR} + int({i})) & {MASK}
({g} ^ {g} >> {SHIFT}) * {FACTOR} & {MASK}
({g} << {SHIFT} | {h} >> 3) & {MASK}
({g} {ARITHMETIC} {h}) & {MASK}
({g} * {FACTOR} & {MASK}) >> {SHIFT}
pow({g}, {COUNT}, {MODULUS})
{g} {BITWISE} {h}
{g} // {MODULUS}
{g} + int({i})
-{g}
max({g}, {h}) if {p} else min({g}, int({i}))
"""

GROWING_WORDS = """
{g} {ARITHMETIC} {h}
{g} * {FACTOR} + 1
{g} * (int({i}) + 2)
{g} << {SHIFT}
{g} ** 2
{g} + {MASK}
"""

FROM_WORDS = """
{g} % 5
{g} / {h}
{g} / {FACTOR}
{g} {COMPARE} {s}
{g} {ARITHMETIC} {x}
{g}.bit_length()
float({g})
len(str({g}))
"""


class Container(NamedTuple):
    """Rows, with `; ` between them, on the container `c`, a new item `e` and an integer `i`."""

    starts: str
    changes: str
    items: str  # These give an item,
    counts: str = "len({c})"  # and these an int.
    holds_numbers: bool = True


_BOX = Container(
    "Box({e})",
    "{c}.value = {e}; {c}.count += 1; {c}.count = int({i}); {c}.value += {e}",
    "{c}.value; {c}.exchange({e})",
    "{c}.count",
    holds_numbers=False,
)
CONTAINERS = (
    _BOX,
    Container(
        "{{}}; {{0: {e}}}; collections.defaultdict(int)",
        "{c}[int({i}) % 3] = {e}; {c}[{i} % 3] = {c}.get({i} % 3, 0) + {e}; {c}.pop({i}, None)",
        "{c}.get({i} % 3, {e}); {c}.setdefault(1, {e}); sum({c}.values(), {e})",
    ),
    Container(
        "{{}}; {{'a': {e}}}",
        "{c}['a'] = {e}; {c}['b'] = {e}; {c}.pop('a', None); {c}.update(b={e})",
        "{c}.get('a', {e}); {c}['b'] if 'b' in {c} else {e}",
        holds_numbers=False,
    ),
    Container("set(); {{1}}", "{c}.add(int({i})); {c}.discard({i})", "{e} if {i} in {c} else {e}"),
    Container(
        "collections.deque(); collections.deque([{e}]); collections.deque(maxlen=2)",
        "{c}.append({e}); {c}.append({e}); {c}.appendleft({e}); if {c}: {c}.popleft()",
        "{c}.pop() if {c} else {e}; {c}[0] if {c} else {e}",
        holds_numbers=False,
    ),
    Container(
        "[]; [{e}]",
        "heapq.heappush({c}, {e}); heapq.heappush({c}, {e}); if {c}: heapq.heappop({c})",
        "heapq.heappushpop({c}, {e}); min({c}, default={e})",
    ),
    Container(
        "[{e}] * 3; [{e}, {e}]; [{e}] * 40",
        "{c}[{i} % len({c})] = {e}; {c}[-1] += {e}; {c}.append({e}); {c}.reverse(); {c}.sort(); "
        "{c}[1:] = [{e}]; {c}.insert({i}, {e}); del {c}[2:]",
        "{c}[{i} % len({c})]; {c}[{i}]; max({c}); sum({c}); sorted({c})[0]",
        "len({c}); {c}.count(1)",
    ),
    Container(
        "[[], []]; [[{e}] for _ in range(2)]",
        "{c}[{i} % 2].append({e}); {c}[0].append({e}); {c}[1] = {c}[0]; {c}.reverse()",
        "({c}[{i} % 2] or [{e}])[-1]",
        "len({c}[{i} % 2])",
    ),
    Container(
        "[]; [Pair(0, {e})]",
        "{c}.append(Pair(int({i}), {e})); {c}.append(Pair(1, {e})); if {c}: {c}.pop(0)",
        "{c}[-1].second if {c} else {e}",
        "len({c}); sum(first for first, _ in {c})",
    ),
    Container(
        "collections.Counter(); collections.defaultdict(float); "
        "collections.Counter({{(0, 1): {e}}})",
        "{c}[{i} % 3, 1] += {e}; {c}[0, int({i})] = {e}; {c}[0, 1] -= 1; {c}.pop((0, {i}), None); "
        "if {i} > 2: {c}.clear(); for key in list({c}): {c}[key] += key[0]",
        "{c}[{i} % 3, 1]; max({c}.values(), default={e}); {c}.pop((0, 1), {e}); "
        "sum(n * v for (n, _), v in {c}.items())",
        "len({c}); int((1, {i}) in {c}); sum(n for n, _ in {c})",
    ),
    Container(
        "{{}}; {{'b': {e}, '': {e}}}",
        "{c}['abcb'[{i} % 4]] = {e}; {c}['abcb'[{i}:]] = {e}; {c}.pop('abcb'[:{i}], None); "
        "del {c}['ab'[{i} % 2]]; if {c}: {c}.popitem()",
        "{c}.get('abcb'[{i} % 4], {e}); {c}.setdefault('ba'[{i}:], {e})",
        "len({c}); sum(len(key) for key in {c})",
    ),
    Container(
        "collections.defaultdict(list); collections.defaultdict(list, {{1: [{e}]}})",
        "{c}[{i} % 3].append({e}); {c}[int({i})] = [{e}]; {c}[0] = {c}[{i} % 2]; {c}.pop({i}, 0)",
        "({c}[{i} % 3] or [{e}])[0]; sum({c}.get({i}, []), {e})",
        "len({c}); sum(len(row) for row in {c}.values())",
    ),
    Container(
        "set(); {{(0, 1)}}",
        "{c}.add(({i} % 2, int({i}))); {c}.discard((0, {i})); {c}.remove((0, 1)); {c}.add((0, 1))",
        "{e} if (0, {i}) in {c} else {e}",
        "len({c}); sum(n for n, _ in {c})",
    ),
    Container(
        "[]; [({e}, 0)]",
        "heapq.heappush({c}, ({e}, int({i}))); if {c}: heapq.heappop({c}); {c}.sort()",
        "heapq.heappushpop({c}, ({e}, 1))[0]; {c}[0][0] if {c} else {e}",
    ),
    Container(
        "'a (b) ßc'; ''; 'abcab' * 9",
        "{c} = {c}[{i}:]; {c} = {c}[::-1]; {c} = {c}[:{i}] or 'cab'; {c} = max({c}[1:], {c}); "
        "for letter in {c}[:4]: {c} = letter if letter.isalpha() else {c}",
        "{e} if {c}[{i}:] < 'b' else {e}; {e} if {c}[{i}] in 'ab' else {e}; "
        "{e} if {c}.startswith({c}[{i}:]) else {e}",
        "len({c}); ord({c}[{i}]) % 5; sum(letter == 'a' for letter in {c})",
    ),
    Container(
        "b'ab, c'; b''; bytearray(b'abc')",
        "{c} = {c}[{i}:]; {c} = {c}[::-1]",
        "{e} if {c}[:{i}] == b'a' else {e}",
        "len({c}); {c}[{i}] % 5; sum(byte > 97 for byte in {c})",
    ),
    Container(
        "np.ones(3, 'i2, f8'); np.zeros(5, 'i1, f4')[::2]",
        "{c}[{i}]['f1'] = {e}; {c}['f0'][{i} % 3] += 1; {c}['f1'] *= 2; {c}[0] = {c}[{i}]; "
        "for record in {c}: record['f1'] += record['f0']",
        "{e} if {c}[{i}]['f1'] > 0 else {e}; {c}[{i} % 3][1]; {c}['f1'].max()",
        "len({c}); int({c}[{i}]['f0'])",
    ),
    Container(
        "np.array([0, 90, 'NaT'], 'm8[s]'); np.array([3, 1, 2], 'M8[m]')",
        "{c}[{i}] += np.timedelta64(1, 'h'); {c}[{i} % 3] = {c}[0]; "
        "{c}[0] = max({c}[1], {c}[{i}]); {c}[{i} % 3] -= {c}[1] - {c}[0]",
        "{e} if {c}[{i}] > {c}[0] else {e}; {e} if np.isnat({c}[{i} % 3]) else {e}",
        "len({c}); int({c}[1] - {c}[{i} % 3] < np.timedelta64(70, 's'))",
    ),
)

# By the name of a global. Its `starts` is its value, and its items are floats.
OUTSIDE = {
    "LOG": Container("[]", "{c}.append({e}); {c}.append(('at', {i}))", "{e} if {c} else {e}"),
    "STATE": _BOX._replace(starts="Box(0.5)"),
    "RANDOM": Container(
        "np.random.default_rng(0)",
        "",
        "{c}.random(); {c}.normal(); {c}.standard_normal({i} % 4 + 1)[-1]; {c}.random(3).max()",
        "int({c}.integers(4)); int({c}.permutation({i} % 4 + 1)[0]); int({c}.choice(3, 2)[1])",
    ),
    "LEGACY": Container(
        "np.random.RandomState(0)", "", "{c}.rand(); {c}.randn(3)[0]", "{c}.randint({i} % 3 + 1)"
    ),
    "PYTHONS": Container(
        "random.Random(0)", "", "{c}.random(); {c}.uniform(0, 2)", "{c}.randrange({i} % 3 + 1)"
    ),
}
