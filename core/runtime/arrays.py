"""Arithmetic on whole weights, by the operators that MXNet runs fastest."""

import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

Arrays = dict[str, NDArray]

# x -> a x + b x^3 + c x^5 lifts small singular values quickly, and keeps them between 0.7 and 1.2.
_A, _B, _C = 3.4445, -4.775, 2.0315
_ROUNDS = 4


def on_host(array: NDArray | np.ndarray) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.asnumpy()


def blend(target: NDArray, keep: float, other: NDArray, share: float) -> None:
    """target = keep * target + share * other, in place and in one pass over memory."""
    nd.sgd_update(target, other, lr=1.0, wd=1.0 - keep, rescale_grad=-share, out=target)


def dot(a: NDArray, b: NDArray) -> NDArray:
    return nd.dot(a.reshape((-1,)), b.reshape((-1,)))  # several times as fast as norm or sum


def sum_of_squares(array: NDArray) -> NDArray:
    flat = array.reshape((-1,))
    return nd.dot(flat, flat)


def orthogonalise(matrix: NDArray, size: NDArray) -> NDArray:
    """`matrix` with all but its least singular values brought near `size`, by Newton-Schulz.

    The rounds run on the small Gram matrix, so the matrix itself is multiplied only twice.
    """
    tall = matrix.shape[0] > matrix.shape[1]
    gram = nd.linalg.syrk(matrix, transpose=tall)
    bound = nd.sqrt(sum_of_squares(gram)) + 1e-14  # on the largest singular value's square
    gram = gram / bound
    identity = nd.eye(gram.shape[0], ctx=matrix.context)
    constant, product = identity * _A, identity * (size / nd.sqrt(bound))
    for remaining in reversed(range(_ROUNDS)):
        factor = nd.linalg.gemm(gram, gram, gram, alpha=_C, beta=_B) + constant
        product = nd.dot(factor, product)
        if remaining:
            gram = nd.dot(nd.dot(factor, gram), factor)
    return nd.dot(matrix, product, transpose_b=True) if tall else nd.dot(product, matrix)
