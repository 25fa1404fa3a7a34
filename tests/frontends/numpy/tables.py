# ruff: noqa: E501
"""Code to compare with eager NumPy. Each line is a function body, with `;` between statements.

A line's arguments are the names in `ARGUMENTS` that it uses. One that is meant to raise says so in
a comment.
"""

import numpy as np


def _values(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape) * 4


# These take each dtype and layout in turn.
VARIED = {
    "x": _values(0, 4, 3),
    "y": _values(1, 4, 3),
    "v": _values(2, 3),
    "w": _values(3, 7),
    "s": _values(4, 3, 3),
    "t": _values(5, 2, 4, 3),
    "z": _values(6),
}
ARGUMENTS = {
    **VARIED,
    "mask": _values(7, 4, 3) > 0,
    "rows": np.array([True, False, True, True]),
    "index": np.array([2, 0, -1, 2]),
    "counts": np.array([2, 0, 3], np.int32),
    "holes": np.array([[1.0, np.nan, -2.0], [np.nan, np.nan, 5.0], [np.inf, 0.5, -np.inf]]),
    "edges": np.array([-3.0, -1.0, 0.0, 0.0, 2.5]),
    "n": 5,
    "k": -1,
    "h": 0.75,
}


def _lines(text):
    return [line.strip() for line in text.splitlines() if line.strip()]


# Native for float64, and the same as eager for every dtype.
NATIVE = _lines("""
    x + 1, 2 - x, x * 2.5, x / 2, x // 2, x % 3, x * 1j, x + True, x * np.float32(2), x + n, h * x
    -x, +x, abs(x), x + v, x * z, z + z, z * 2, x + [1, 2, 3]
    x < y, x >= 1, x == 300, x != -1, x > h, x <= n, x < 2**70, 0.5 < x
    x**2, x**3, x**1, x**0, abs(x)**0.5, abs(x)**h, 2**abs(x), x**n, z**2, np.power(x, 4)
    x**-1, x**-2, x[0, 0]**-1
    divmod(x, 2), np.divmod(x, y), np.modf(x), np.float_power(abs(x), 2), np.ldexp(x, counts)
    x += y; x *= 2; x[0] -= v; return x
    x /= 2; x **= 2; return x
    x[1:] += x[:-1]; x[:, k] *= 2; x[index] += 1; x[mask] += 1; x[1, 1] += 1
    s @= s; s += s.T; return s
    z += 1; z *= z; return z
    np.add(x, 1, x); np.multiply(y, 2, out=x, where=mask); return np.add(v, v, out=(x,))
    np.add(x, y, dtype=np.complex128), np.sqrt(abs(x), dtype="f8"), np.add(1, h), np.maximum(n, 2)
    np.multiply(x, 1.5, out=y, casting="unsafe")
    np.logical_and(x, y), np.logical_not(x), np.logical_xor(x, 0), np.isnan(x), np.sign(x)
    np.radians(x), np.degrees(x), np.hypot(x, y), np.floor(x), np.conj(x), x.conj(), np.fix(x)
    np.add.reduce(x), np.multiply.reduce(x, 1), np.maximum.reduce(t, (0, 2)), np.add.reduce(x, None)
    np.add.accumulate(x), np.minimum.accumulate(x, axis=1), np.logical_or.reduce(x)
    np.add.outer(v, w), np.multiply.outer(x, 2), np.subtract.outer(z, v), np.less.outer(x, v)
    np.add.at(w, index, 1); np.maximum.at(x, (index, index), y[:, 0]); np.add.at(s, 0, v)
    np.add.at(x, (slice(None), index), y[:, :1]); np.subtract.at(y, mask, 2)
    x.shape, x.ndim, x.size, x.dtype, x.itemsize, x.nbytes, len(x), z.shape, x[0, 0].size
    x.T, t.mT, x.real, x.imag, x[0, 0].real, x[0, 0].imag, x[0, 0].T, h.real, n.imag
    np.shape(x), np.ndim(h), np.size(x), np.size(x, 1), np.real(x), np.imag(x), np.iterable(z)
    np.result_type(x, h), np.isscalar(z), np.isscalar(x[0, 0]), np.iscomplexobj(x), np.isrealobj(x)
    np.can_cast(x, np.float32), np.broadcast_shapes(x.shape, (n, 1, 1))
    u = x.copy() + 1; u.shape = x.size; return u
    x.real = 2
    bool(z), not z, 2 in x, complex(z), z.item(), x.item(4), x.item(1, 2), z.tolist()
    int(z), float(z), round(x[0, 0]), round(x[0, 0], 1), max(x[0, 0], x[1, 1]), min(v[0], v[1])
    bool(x)  # raises ValueError
    np.float32(x), np.float64(z), np.bool_(v[0]), np.complex64(h), np.int8(n), np.uint8(h)
    x[1], x[-1, 2], x[n - 4 :, ::k], x[..., None], x[None, 1, ...], x[()], z[()], z[...], z[None]
    x[index], x[:, index], x[index, index], x[[0, 1], [[1], [2]]], t[0, :, index], t[:, index, 1]
    x[mask], x[rows], t[:, mask], t[:, rows, 1], t[1, :, v > 0], x[rows, index[:3]], x[[]]
    x[n]  # raises IndexError
    x[index + 9]  # raises IndexError
    x[:, rows]  # raises IndexError
    x[0] = v; x[1, 1] = 3; x[2:, None] = 1; x[3] = [1, 2, h]; x[..., 0] = y[None, :, 1]
    x[mask] = 0; y[mask] = x[mask]; t[:, rows] = v; t[:, mask] = w[:2, None]; x[index, 1] = w[:4]
    t[:, index] = x; t[0, :, index[:2]] = w[:4]; z[()] = 1; z[...] = 2
    x[0] = w  # raises ValueError
    x.sum(), x.sum(0), x.prod(axis=-1), t.sum((0, 2), keepdims=True), np.sum(z), x.sum(())
    x.max(), np.min(x, 1), np.amax(t, (1, 2)), np.amin(x), x.any(), np.all(x, axis=0), np.ptp(x, 0)
    x.sum(where=mask), x.max(0, initial=1, where=mask), x[:0].min(0, initial=3), x.sum(initial=2)
    x.sum(dtype=np.complex128), x.prod(where=v > 0), np.sum([h, n]), np.max([v, v]), np.any(z)
    x[:0].max()  # raises ValueError
    np.sum(y, 0, y.dtype, out=v)
    x.argmax(), x.argmin(0), np.argmax(t, -1, keepdims=True), np.argmin(x, keepdims=True)
    x.cumsum(), np.cumprod(x, 1), np.cumulative_sum(x, axis=0, include_initial=True)
    np.cumulative_prod(v), np.count_nonzero(x), np.count_nonzero(x, axis=1), s.trace()
    np.trace(t, 1, 1, 2), np.linalg.trace(t), np.linalg.diagonal(t, offset=k), x.diagonal(1)
    x.mean(), x.mean(0), np.mean(t, (0, 1), keepdims=True), x.mean(where=mask), np.mean([h, n])
    x.var(), x.std(0), np.var(x, 1, ddof=1), np.std(x, correction=1), x.var(where=mask), z.var()
    np.average(x), np.average(x, 1, abs(v) + 1), np.average(x, weights=abs(y) + 1)
    np.nansum(x), np.nanmean(x, 0), np.nanstd(x), np.nanmax(x), np.nanargmin(x, 0), np.nanprod(v)
    np.nansum(holes, 1), np.nanmean(holes, 0), np.nanvar(holes, 1, ddof=1), np.nanmin(holes, 0)
    np.nancumsum(holes), np.nancumprod(holes, 0), np.nanargmax(holes, 1), np.nan_to_num(holes)
    np.nanargmax(holes[1, :2])  # raises ValueError
    np.isposinf(holes), np.isneginf(holes), np.nan_to_num(x, nan=1), np.isclose(holes, holes.T)
    np.cov(x), np.cov(x, rowvar=False, bias=True), np.cov(v, v * v), np.cov(x, y, ddof=0)
    np.corrcoef(x), np.corrcoef(w), np.cov(w)
    np.bincount(counts), np.bincount(counts, v, minlength=n)
    np.bincount(index)  # raises ValueError
    np.histogram(x), np.histogram(w, n, (-2, 2)), np.histogram(x, 3, weights=y), np.histogram(z)
    np.histogram(w, edges), np.histogram(x, 4, density=True), np.histogram(w[:0], 2)
    np.searchsorted(edges, x), edges.searchsorted(0, "right"), np.searchsorted(edges[:0], v)
    np.searchsorted(edges, holes, side="right"), np.searchsorted([1, 2, 3], z)
    x.reshape(-1), x.reshape(2, 6), np.reshape(x, (3, -1), order="F"), x.ravel(), x.flatten("F")
    x.reshape(n, -1)  # raises ValueError
    z.reshape(1), x.reshape((12,), copy=True), np.ravel(x, "F"), x.flatten(), x.view()
    x.transpose(), t.transpose(2, 0, 1), np.permute_dims(t, (1, 0, 2)), t.swapaxes(0, -1)
    np.moveaxis(t, 0, -1), np.moveaxis(t, (0, 1), (2, 0)), np.matrix_transpose(t), np.swapaxes(x, 0, 1)
    np.linalg.matrix_transpose(x), np.expand_dims(x, (0, -1)), x[None].squeeze(0), np.squeeze(x[None])
    np.atleast_1d(z), np.atleast_2d(v, h), np.atleast_3d(v), np.atleast_3d(x), np.diagonal(s)
    np.broadcast_to(v, (n, 3)), np.unstack(x, axis=1)
    a, b, c = np.broadcast_arrays(v, x[:, :1], h); return a * b + c, a.shape, b[1:].sum(), np.broadcast_arrays(v, x)[1] * 2
    np.broadcast_arrays(v, w)[0].sum()  # raises ValueError
    np.flip(x), np.flip(t, 1), np.flipud(x), np.fliplr(x), np.flip(z), np.rot90(x), np.rot90(t, 3, (2, 1))
    np.zeros(n), np.ones((n, 2), bool), np.full((2, n), h), np.full((n, 3), v), np.zeros((2, n), order="F")
    np.empty(n).shape, np.ndarray((n, 2), x.dtype).shape, np.empty_like(x).shape, np.zeros(())
    np.zeros_like(x), np.ones_like(x, int), np.full_like(x, 2.5), np.zeros_like(z), np.ones_like(v, shape=n)
    np.zeros(k)  # raises ValueError
    np.array(x), np.asarray(x), np.asanyarray(x, np.complex128), np.array(h), np.array(v, ndmin=2)
    np.array([v, v]), np.array([[h, 1], [n, z]]), np.array([v[0], 1]), np.array([[1, 2], [3, 4]], "f4")
    np.ascontiguousarray(x), np.asfortranarray(x), np.copy(x), x.copy(), x.copy("F"), v[0].copy()
    x.astype(np.complex64), x.astype(bool), x.astype(x.dtype), x.astype(x.dtype, copy=False)
    np.astype(x, np.complex128), v[0].astype(complex), z.astype(bool), np.fromiter([h, n], float)
    x.fill(2); np.copyto(y, v); np.copyto(s, 1, where=v > 0); np.fill_diagonal(t[0], 1)
    np.arange(n), np.arange(k, n), np.arange(n, k, -2), np.arange(0, n, h), np.arange(k), np.arange(h)
    np.arange(n, dtype=np.uint8), np.arange(1, n, dtype="f4"), np.arange(1, stop=n), np.arange(3)
    np.arange(1, n, k + 1)  # raises ZeroDivisionError
    np.linspace(0, 1, n), np.linspace(h, n, 4, False), np.linspace(v, 9, n, axis=1), np.linspace(h, 2, 1)
    np.linspace(0, 8, n, dtype=int), np.linspace(0, h, n, retstep=True), np.logspace(0, h, n)
    np.eye(n), np.eye(2, n, k, int), np.identity(n), np.tri(n), np.tri(3, n, k, bool)
    np.tril(x), np.triu(t, k), np.triu(v), np.diag(v), np.diag(v, k), np.diag(x), np.diagflat(x, 1)
    np.tril_indices(n), np.triu_indices(n, 1), np.diag_indices(n), np.indices((2, n)), np.ix_(index, rows)
    np.meshgrid(v, w), np.meshgrid(v, w, z, indexing="ij"), np.meshgrid(v, w, sparse=True)
    np.mgrid[0:n, k:2], np.mgrid[:n], np.mgrid[0:1:5j, 0:n:h], np.ogrid[:n, 1:3], np.mgrid[0:h:3j]
    np.r_[v, 1, w], np.r_[0:n, h], np.c_[v, v], np.c_[x, w[:4]], x[np.s_[1:n]], x[np.index_exp[k]]
    np.concatenate([x, y]), np.concat((x, mask), 1), np.concatenate([x, v], None), np.concatenate(t)
    np.concatenate([x, s], 1)  # raises ValueError
    np.stack([x, y], -1), np.stack([z, h]), np.vstack([x, v]), np.hstack([v, 1, w]), np.hstack([x, y])
    np.dstack([x, y]), np.column_stack([v, s]), np.append(v, 1), np.append(x, y, 0), np.append(x, v)
    np.split(x, 2), np.array_split(w, 3), np.split(w, [1, n]), np.hsplit(x, 3), np.vsplit(x, [k])
    np.dsplit(t, 3), np.delete(x, k, 1), np.delete(w, index), np.delete(w, slice(2)), np.insert(w, n, 1)
    np.split(w, 2)  # raises ValueError
    np.tile(v, 2), np.tile(x, (2, 1, n)), np.tile(x, 1), np.repeat(x, 2), x.repeat(n, 0), np.repeat(x, counts, 1)
    np.roll(x, 1), np.roll(x, k, 0), np.roll(t, (n, 2), (0, 2)), np.roll(x, 0, 1), np.roll(x[:0], 1, 0)
    np.pad(x, 1), np.pad(x, ((0, n), (2, 1)), constant_values=((1, 2), (3, 4))), np.pad(v, (1, 0), "edge")
    np.pad(x, n, "wrap"), np.pad(x, (n, 7), "reflect"), np.pad(x, (9, n), mode="symmetric")
    x @ v, v @ v, t @ s, v @ s, np.matmul(x, s), np.linalg.matmul(x, s), x.dot(v), np.dot(h, z), np.dot(x.T, t)
    x @ y  # raises ValueError
    np.vdot(x, y), np.inner(x, y), np.inner(v, v), np.outer(x, v), np.linalg.outer(v, w), np.kron(x, v)
    np.vecdot(x, v), np.linalg.vecdot(x, y, axis=0), np.matvec(t, v), np.vecmat(v, s), np.linalg.multi_dot([x, s])
    np.tensordot(t, x), np.tensordot(x, y), np.tensordot(v, w, 0), np.linalg.tensordot(t, x, axes=([1], [0]))
    np.cross(x, y), np.cross(v, v + 1), np.linalg.cross(x.T, y.T, axis=0), np.linalg.matrix_power(s, 3)
    np.linalg.norm(x), np.linalg.norm(x, axis=1, keepdims=True), np.linalg.norm(v, 1), np.linalg.norm(v, 3)
    np.linalg.norm(x, np.inf), np.linalg.norm(x, -1), np.linalg.norm(v, 0), np.linalg.norm(v, -np.inf)
    np.linalg.vector_norm(t, axis=(0, 2)), np.linalg.matrix_norm(t), np.linalg.matrix_norm(t, ord=1)
    np.einsum("ij,kj->ik", x, y), np.einsum("bij,jk->kbi", t, s), np.einsum("ij,ij", x, y), np.einsum("ji", x)
    np.einsum("ii", s), np.einsum("...j,j", t, v), np.einsum("i,j,kj->ik", w, v, x), np.einsum("ij->j", x)
    np.einsum("bij,bkj->bik", t, t), np.einsum("ij,ij->i", x, y[:1]), np.einsum(",i", z, v), np.einsum("ii,i->i", s, v)
    np.where(mask, x, 0), np.where(x, 1, h), np.where(z, z, 1), np.where(mask), np.where(mask, n, v)
    np.select([mask, x > 0], [x, y], 2), x.nonzero(), np.nonzero(v), np.flatnonzero(x), np.argwhere(x > 0)
    np.clip(x, 0, 2), x.clip(max=h), np.clip(x, y, None), np.clip(x, k, n * 100), np.clip(z, min=-999, max=999)
    np.round(x), x.round(1), np.around(x * 20, -1), np.round(z, 2), np.angle(x), np.sinc(x)
    np.isclose(x, y, 1), np.isclose(z, 1), np.allclose(x, x), np.array_equal(x, y), np.array_equal(x, s)
    np.diff(x), np.diff(w, 2), np.diff(x, axis=0, prepend=0, append=y), np.ediff1d(x)
    np.gradient(w), np.gradient(x, h), np.trapezoid(x), np.trapezoid(x, v), np.polyval(v, x)
    np.unwrap(w), np.unwrap(x, axis=0), np.unwrap(t, h * 5, 1), np.unwrap(w, period=h), np.unwrap(x, period=n)
    np.unwrap(holes), np.unwrap(edges, period=2), np.unwrap(edges[::-1], period=4), np.unwrap(w[:1]), np.unwrap(w[:0])
    np.take(x, index), x.take(1, 0), np.take(x, index, 1), np.take(w, [9, k], mode="wrap"), w.take(9, mode="clip")
    np.take_along_axis(x, index[:, None], 1), np.compress(rows, x, 0), np.extract(mask, x)
    np.put_along_axis(x, index[:, None], 1, 1); return np.unravel_index(x.argmax(), x.shape)
    np.unravel_index(index, (2, n))  # raises ValueError
    np.convolve(w, v), np.convolve(v, w, "same"), np.convolve(w, v[:2], "valid"), np.convolve(z, w)
    np.correlate(w, v), np.correlate(w, v[:2], "same"), np.correlate(v[:2], w, "same"), np.correlate(v, w, "full")
    np.interp(x, edges, w[:5]), np.interp(z, [0, 1], [h, 2], -1, n), np.interp(holes, edges[:1], v[:1])
    np.interp(edges, edges, w[:5]), np.interp(holes, [0, 1, 2], holes[2]), np.iscomplex(x), np.isreal(x)
    np.digitize(x, edges), np.digitize(edges, edges[::-1]), np.digitize(edges, edges, right=True)
    np.digitize(x, [0, 2, 1])  # raises ValueError
    np.dot(x, s, out=np.zeros(x.shape, x.dtype)), np.finfo(v[0] * 1.0).eps, np.nan_to_num(holes, copy=False)
    np.putmask(x, mask.T, n); s[np.diag_indices_from(s)] = 0; y[np.triu_indices_from(y, 1)] = 0
    for i, j in np.ndindex(x.shape): x[i, j] = y[i, j] * i
    for position, e in np.ndenumerate(t): t[position] = e * position[1]
    special.erf(x), special.erfc(x), special.expit(x)
    special.logsumexp(x * 1.0, axis=1), special.logsumexp(t * 1.0, (0, 2), keepdims=True), special.softmax(x * 1.0, 0), special.log_softmax(w * 1.0)
    parts = [row * 2 for row in x]; return np.stack(parts, 1), np.concatenate(parts), np.array(parts)
    parts = [row for row in x]; return np.vstack(parts), np.hstack(parts), np.column_stack(parts), np.mean(parts, 0)
    found = [e for e in w if e.real > 0]; return np.array(found), np.sum(found), np.max(found)
    np.array([float(e.real) for e in w if e.real > 999])
    np.array([(i, e) for i, e in enumerate(w)]), w[[i for i in range(n)]]
""")

# Host calls whose result is an array or a scalar of a type that is known beforehand.
TYPED_HOST_CALLS = _lines("""
    np.sort(x), np.argsort(x, axis=0), x.argsort(), np.partition(w, 2), np.unique(x), np.median(x)
    np.unique(w, return_counts=True), np.percentile(x, h), np.quantile(x, [0.1, 0.5], axis=0)
    np.linalg.inv(s), np.linalg.solve(s, v), np.linalg.det(s), np.linalg.cholesky(s @ s.T)
    np.linalg.eigh(s), np.linalg.svd(x), np.linalg.qr(x), np.linalg.slogdet(s), np.linalg.pinv(x)
    np.linalg.lstsq(x, y), np.linalg.norm(x, 2), np.linalg.matrix_rank(x), np.polyfit(w, w * w, 2)
    np.fft.fft(x), np.fft.rfft(w, n), np.fft.irfft(w), np.fft.fft2(x), np.fft.fftfreq(n, h)
    fft.dct(x), fft.rfft(w, n), np.dot(h, x)
    np.polyfit(w, w * w, 1, cov=True), np.polyfit(w, w * w, 1, full=True)[:4], np.nanpercentile(edges, [25, 75])
    np.histogramdd((edges, edges), 2)[0], np.histogramdd(holes[:, 2:][:2], [2])[1][0]
    np.quantile(w, [0.5, 0.9], weights=w * w, method="inverted_cdf"), np.choose(counts % 2, [v, 1]), np.block([[s, s], [s, s]])
    linalg.norm(w), linalg.norm(x, "fro"), linalg.expm(t[:, :3]), linalg.det(t[:, :3])
    special.logsumexp(w, b=w * w), stats.entropy(edges * edges, edges + 4, base=2), np.quantile(w, h, method="lower")
    np.frexp(x), np.spacing(x), np.isin(x, y)
    np.add.reduceat(w, [0, 3]), np.subtract.reduce(x), np.cov(w, aweights=w * w)[()]
    np.pad(x, 1, "mean"), x.ravel("K"), x.astype("f8").view(np.int64), np.add(x, 1, order="C"), round(h, 1)
    w.sort(); np.put(x, index, 1); np.putmask(y, mask, 0); return w, np.cumsum(mask, 0, out=y)
    np.lib.stride_tricks.sliding_window_view(w, 3), math.gamma(h), math.fsum(w), math.modf(h)
    special.gammaln(x), special.sinc(x), linalg.expm(s), ndimage.uniform_filter(x, 3)
    rng = np.random.default_rng(n); return rng.normal(size=(n, 2)), rng.integers(2, n), rng.random()
    rng = np.random.default_rng(1); rng.shuffle(w); return rng.choice(w, 2, p=w * w / (w @ w))
    rng = np.random.default_rng(2); return rng.normal(v, 1, (n, 3)), rng.permutation(1000)
    np.random.seed(n); return np.random.rand(2, n), np.random.randint(10**9), np.random.randn()
""")

# Host calls whose result has a type that only the run can tell, or that are bound to raise.
OTHER_HOST_CALLS = _lines("""
    np.linalg.eigvals(s), np.linalg.eigvals(s + s.T), np.roots(v), np.emath.sqrt(x), np.emath.sqrt(x * x)
    np.real_if_close(x + 0j), np.real_if_close(x + 1j), x.tolist(), math.factorial(n * 9)
    x.astype(np.float16) * 2, np.sqrt(mask), np.zeros(3, "f2"), float(x.astype(">f8")[0, 0])
    np.apply_along_axis(lambda row: row[0], 1, x), np.vectorize(lambda e: e + 1)(v)
    stats.rankdata(holes[0], "min"), stats.rankdata(v, "min")
    x.flat[:n] = 1; return x.flat[1:3]
    index += 0.5  # raises TypeError
    u = x.T * 2; u.shape = -1  # raises AttributeError
    u = x[::2] * 2; u.shape = -1; return u
    x[0, 0, 0]  # raises IndexError
    x[h]  # raises IndexError
    x.sum(axis=2)  # raises IndexError
    np.sum(x, keepdim=True)  # raises TypeError
    np.add(x)  # raises TypeError
    x & y  # raises TypeError
    -mask  # raises TypeError
    len(z)  # raises TypeError
    np.zeros(h)  # raises TypeError
    x == None, np.float64(h) * 2 == "a", [0] * n, (1, 2) * counts[0]
""")
