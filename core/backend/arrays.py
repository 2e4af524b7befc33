"""Arithmetic on whole weights, by the operators that MXNet runs fastest."""

from typing import Any

import numpy as np
from mxnet import Context, nd
from mxnet.ndarray import NDArray

from .compiling import compiled

Arrays = dict[str, NDArray]

# x -> a x + b x^3 + c x^5 lifts small singular values quickly, and keeps them between 0.7 and 1.2.
_A, _B, _C = 3.4445, -4.775, 2.0315
_ROUNDS = 4


def on_host(array: NDArray | np.ndarray) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.asnumpy()


def from_host(array: np.ndarray, context: Context) -> NDArray:
    """Copy an array to a device as float32. `nd.array` would copy it twice."""
    copy = nd.empty(array.shape, context)
    copy._sync_copyfrom(array)
    return copy


def blend(target: NDArray, keep: float, other: NDArray, share: float) -> None:
    """Set target = keep * target + share * other, in place and in one pass over memory."""
    nd.sgd_update(target, other, lr=1.0, wd=1.0 - keep, rescale_grad=-share, out=target)


def add_multiple(target: NDArray, other: NDArray, factor: float) -> None:
    """Add `factor * other` to `target`. On a large array, BLAS takes half of `blend`'s time."""
    row, one = target.reshape((1, -1)), nd.ones((1, 1), target.context, target.dtype)
    nd.linalg.gemm(one, other.reshape((1, -1)), row, alpha=factor, out=row)


def dot(a: NDArray, b: NDArray) -> NDArray:
    return nd.dot(a.reshape((-1,)), b.reshape((-1,)))  # several times as fast as norm or sum


def sum_of_squares(array: NDArray) -> NDArray:
    flat = array.reshape((-1,))
    return nd.dot(flat, flat)


def orthogonalise(matrix: NDArray, size: NDArray) -> NDArray:
    """Return `matrix` with all but its least singular values near `size`, by Newton-Schulz."""
    return _newton_schulz(matrix, size, shape=matrix.shape)


@compiled
def _newton_schulz(F: Any, matrix: Any, size: Any, shape: tuple[int, int]) -> list[Any]:
    """Run the rounds on the small Gram matrix, so the matrix itself is multiplied only twice."""
    side, tall = min(shape), shape[0] > shape[1]

    def times_transposed(a: Any, b: Any, rows_of_b: int = side) -> Any:
        # In oneDNN. `dot` would wake OpenBLAS's threads, which then compete with OpenMP's.
        return F.FullyConnected(a, b, num_hidden=rows_of_b, no_bias=True)

    wide, narrow = (matrix.transpose(), matrix) if tall else (matrix, matrix.transpose())
    gram = times_transposed(wide, wide)
    # On the largest singular value's square.
    bound = (F.sqrt(gram.square().sum(1).sum()) + 1e-14).reshape((1, 1))
    gram, identity = F.broadcast_div(gram, bound), F.eye(side)
    product = F.broadcast_mul(identity, size.reshape((1, 1)) / F.sqrt(bound))
    for remaining in reversed(range(_ROUNDS)):  # all of these matrices are symmetric
        factor = times_transposed(gram, gram) * _C + gram * _B + identity * _A
        product = times_transposed(factor, product)
        if remaining:
            gram = times_transposed(times_transposed(factor, gram), factor)
    if tall:
        return [times_transposed(narrow, product)]
    return [times_transposed(product, narrow, shape[1])]
