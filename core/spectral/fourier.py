"""The N-D discrete Fourier transform from NDArray operations, so it runs on any context.

MXNet's own is one-dimensional and refuses the CPU. Here an axis is transformed by one matrix
product, which can leave out all but the low frequencies. A complex array is a real one whose first
axis holds the real and the imaginary part.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

_MERGED_LENGTH = 64  # neighbouring axes this short together, such as a kernel's, share a product
_MATRIX_ENTRIES = 2**22  # an axis that needs a larger matrix is transformed by convolution


def fftn(
    x: NDArray, axes: Sequence[int] | None = None, band: float | None = None
) -> tuple[NDArray, NDArray]:
    """Return the real and imaginary parts of `numpy.fft.fftn(x, axes=axes, norm="ortho")`.

    `band` keeps, on each of `axes`, only the frequencies from -band to band, in NumPy's order
    (0, 1, ..., -1). The result is differentiable, and on the context of `x`.
    """
    given = range(x.ndim) if axes is None else axes
    chosen = sorted({axis % x.ndim for axis in given if -x.ndim <= axis < x.ndim})
    if not chosen or len(chosen) != len(given):
        raise ValueError(f"axes must be distinct axes of the shape {x.shape}, not {axes}")
    if band is not None and not band >= 0:
        raise ValueError(f"band must be 0 or more, not {band}")
    transform = plan(x.shape, tuple(chosen), band)
    both = transform(as_float(x)).reshape((2, *transform.shape))
    real, imaginary = nd.split(both, axis=0, num_outputs=2, squeeze_axis=True)
    return real, imaginary


def as_float(x: NDArray) -> NDArray:
    """Return `x` as float32 or float64, the only types that matrix products take."""
    return x if x.dtype in (np.float32, np.float64) else x.astype("float32")


def frequencies(length: int, band: float | None = None) -> np.ndarray:
    """Return the frequencies within `band` on an axis of that length, in NumPy's order."""
    indices = np.arange(length)
    signed = np.where(indices <= length // 2, indices, indices - length)
    return signed if band is None else signed[abs(signed) <= band]


@dataclass(frozen=True)
class _Step:
    """Transforms the middle of an array seen as (before, length, after)."""

    before: int
    lengths: tuple[int, ...]  # of the neighbouring axes that make up the middle
    after: int
    band: float | None
    parts: int  # of its input: 1 if real, 2 if complex

    def forward(self, x: NDArray) -> NDArray:
        length = math.prod(self.lengths)
        if length * _kept(self.lengths, self.band) > _MATRIX_ENTRIES:
            rows = _by_convolution(self._to_rows(x, self.parts), length, self.band)
        elif self.parts == 1 and self.after == 1:
            rows = nd.dot(self._matrix(x), x.reshape((-1, length)), transpose_b=True)
        else:
            rows = nd.dot(self._matrix(x), self._to_rows(x, self.parts))
        return self._from_rows(rows, 2)

    def inverse(self, z: NDArray) -> NDArray:
        rows = nd.dot(self._matrix(z), self._to_rows(z, 2), transpose_a=True)
        return self._from_rows(rows, self.parts)

    def project(self, x: NDArray) -> NDArray:
        """Return `inverse(forward(x))` of a real array. It is real, as the band is symmetric."""
        matrix = _real_basis(self.lengths, self.band, x.context, x.dtype)
        length = math.prod(self.lengths)
        if self.after == 1:
            return nd.dot(nd.dot(x.reshape((-1, length)), matrix, transpose_b=True), matrix)
        rows = x.reshape((-1, length, self.after)).transpose((1, 0, 2))
        return nd.dot(matrix, nd.dot(matrix, rows), transpose_a=True).transpose((1, 0, 2))

    def subtract_inverse(self, x: NDArray, z: NDArray) -> NDArray:
        """Return x - inverse(z), in one product where the axis is the first or the last."""
        matrix, rows = self._matrix(z), self._to_rows(z, 2)
        if self.before == 1:
            left, right = matrix, rows
        elif self.after == 1:
            left, right = rows, matrix
        else:
            return x - self.inverse(z).reshape(x.shape)
        flat = x.reshape((left.shape[1], right.shape[1]))
        return nd.linalg.gemm(left, right, flat, transpose_a=True, alpha=-1.0).reshape(x.shape)

    def _matrix(self, like: NDArray) -> NDArray:
        return _matrix(self.lengths, self.band, self.parts, like.context, like.dtype)

    def _to_rows(self, x: NDArray, parts: int) -> NDArray:
        """Reshape (parts, before, n, after) to (parts * n, before * after)."""
        if self.before > 1:
            x = x.reshape((parts, self.before, -1, self.after)).transpose((0, 2, 1, 3))
        return x.reshape((-1, self.before * self.after))

    def _from_rows(self, rows: NDArray, parts: int) -> NDArray:
        if self.before == 1:
            return rows
        return rows.reshape((parts, -1, self.before, self.after)).transpose((0, 2, 1, 3))


@dataclass(frozen=True)
class Transform:
    """The transform of real arrays of one shape."""

    steps: tuple[_Step, ...]
    shape: tuple[int, ...]  # of the coefficients

    def __call__(self, x: NDArray) -> NDArray:
        """Return the coefficients, in the memory order of (2, *shape)."""
        for step in self.steps:
            x = step.forward(x)
        return x

    def subtract_inverse(self, x: NDArray, coefficients: NDArray) -> NDArray:
        """Return `x` less the real array that has these coefficients and no others."""
        for step in self.steps[:0:-1]:
            coefficients = step.inverse(coefficients)
        return self.steps[0].subtract_inverse(x, coefficients)

    def subtract_band(self, x: NDArray) -> NDArray:
        """Return `subtract_inverse(x, self(x))`, more quickly if it starts at the first axis."""
        first, *others = self.steps
        if first.before > 1 or first.after == 1:
            return self.subtract_inverse(x, self(x))
        basis = _real_basis(first.lengths, first.band, x.context, x.dtype)
        # The one copy, which also takes it out of any layout that inference has left it in.
        rows = nd.reshape(x, (basis.shape[1], -1))
        z = nd.dot(basis, rows)
        for step in others:
            z = step.project(z)
        z = z.reshape((len(basis), -1))
        nd.linalg.gemm(basis, z, rows, transpose_a=True, alpha=-1.0, out=rows)
        return rows.reshape(x.shape)


@lru_cache(maxsize=1024)
def plan(shape: tuple[int, ...], axes: tuple[int, ...], band: float | None) -> Transform:
    """Plan a transform over ascending `axes`, from an end, where the largest step needs no copy."""
    groups: list[list[int]] = []
    for axis in axes:
        last = groups[-1] if groups else []
        if last and last[-1] == axis - 1 and math.prod(shape[last[0] : axis + 1]) <= _MERGED_LENGTH:
            last.append(axis)
        else:
            groups.append([axis])
    current, steps = list(shape), list[_Step]()
    for group in groups if axes[0] == 0 else reversed(groups):
        span = slice(group[0], group[-1] + 1)
        before, after = math.prod(current[: span.start]), math.prod(current[span.stop :])
        if not steps or math.prod(shape[span]) > 1:  # a single value is its own transform
            steps.append(_Step(before, shape[span], after, band, 2 if steps else 1))
        current[span] = [len(frequencies(length, band)) for length in shape[span]]
    return Transform(tuple(steps), tuple(current))


@lru_cache(maxsize=1024)
def _kept(lengths: tuple[int, ...], band: float | None) -> int:
    return math.prod(len(frequencies(length, band)) for length in lengths)


def _turns(numerators: np.ndarray, denominator: int) -> np.ndarray:
    """Return exp(-2 pi i n / d). Whole turns are dropped first, while the numbers are exact."""
    return np.exp(-2j * np.pi * (numerators % denominator) / denominator)


def _waves(length: int, band: float | None) -> np.ndarray:
    """Return the rows of the orthonormal transform, (kept, length)."""
    turns = _turns(np.outer(frequencies(length, band), np.arange(length)), length)
    return turns / math.sqrt(length)


@lru_cache(maxsize=128)
def _matrix(
    lengths: tuple[int, ...], band: float | None, parts: int, context: mx.Context, dtype: Any
) -> NDArray:
    """Return the transform as a real matrix (2 * kept, parts * length). Its transpose inverts."""
    matrix = reduce(np.kron, (_waves(n, band) for n in lengths))
    blocks = [[matrix.real, -matrix.imag][:parts], [matrix.imag, matrix.real][:parts]]
    return nd.array(np.block(blocks), ctx=context, dtype=dtype)


@lru_cache(maxsize=128)
def _real_basis(
    lengths: tuple[int, ...], band: float | None, context: mx.Context, dtype: Any
) -> NDArray:
    """Return Hartley's basis (kept, length), which spans the band with half as many real rows."""
    each = (_waves(n, band) for n in lengths)
    return nd.array(reduce(np.kron, (x.real + x.imag for x in each)), ctx=context, dtype=dtype)


def _by_convolution(rows: NDArray, length: int, band: float | None) -> NDArray:
    """Transform any length by Bluestein's algorithm: (parts * length, C) -> (2 * kept, C).

    The convolution's own transform has the length side * side, and is two short ones.
    """
    columns, side = rows.shape[1], math.isqrt(2 * length - 2) + 1
    chirp = _turns(np.arange(length) ** 2, 2 * length)
    kernel = np.zeros(side * side, complex)
    kernel[:length], kernel[:-length:-1] = chirp.conj(), chirp[1:].conj()
    twiddle = _turns(np.outer(np.arange(side), np.arange(side)), side * side)
    outer = _Step(1, (side,), side * columns, None, 2)
    inner = _Step(side, (side,), columns, None, 2)

    def times(z: NDArray, factors: np.ndarray) -> NDArray:
        real, imaginary = nd.split(z.reshape((2, -1, columns)), axis=0, num_outputs=2)
        a, b = (
            nd.array(part.reshape(1, -1, 1), ctx=z.context, dtype=z.dtype)
            for part in (factors.real, factors.imag)
        )
        return nd.concat(real * a - imaginary * b, real * b + imaginary * a, dim=0)

    z = rows if rows.shape[0] > length else nd.concat(rows, nd.zeros_like(rows), dim=0)
    padding = nd.zeros((2, side * side - length, columns), ctx=z.context, dtype=z.dtype)
    z = nd.concat(times(z, chirp), padding, dim=1)
    z = inner.forward(times(outer.forward(z), twiddle))
    z = times(z, np.fft.fft(kernel).reshape(side, side).T)
    z = outer.inverse(times(inner.inverse(z), twiddle.conj()))
    kept = frequencies(length, band) % length
    z = nd.take(z.reshape((2, -1, columns)), nd.array(kept, z.context, "int64"), axis=1)
    return times(z, chirp[kept] / math.sqrt(length)).reshape((-1, columns))
