import json

import mxnet as mx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mxnet import autograd, gluon, nd

from helpers import shared
from rexdet.core.spectral import SpectralPenalty, fftn, fourier_spectral_penalty

shapes = st.lists(st.sampled_from([1, 2, 3, 4, 7, 12, 17]), min_size=1, max_size=4).map(tuple)


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def parameter(values, context=None, **options):
    made = gluon.Parameter("weight", shape=values.shape, **options)
    made.initialize("zeros", ctx=context)
    made.set_data(values)
    return made


def value_and_gradient(values, context=None, **arguments):
    weight = parameter(values, context)
    with autograd.record():
        value = fourier_spectral_penalty([("layer.weight", weight)], **arguments)
    value.backward()
    assert (value.shape, value.context) == ((1,), context or mx.cpu())
    return value.asscalar(), weight.grad().asnumpy()


def high_part(values, tau, mask_mode="hypercube", axes="all"):
    """By NumPy's full transform, in double precision."""
    over = range(2 if axes == "spatial" else 0, values.ndim)
    each = [np.rint(np.fft.fftfreq(values.shape[axis]) * values.shape[axis]) for axis in over]
    grid = np.stack(np.meshgrid(*each, indexing="ij"))
    low = (grid**2).sum(0) <= tau**2 if mask_mode == "radial" else abs(grid).max(0) <= tau
    return np.fft.ifftn(np.fft.fftn(values, axes=over) * ~low, axes=over).real


def as_complex(parts):
    return parts[0].asnumpy() + 1j * parts[1].asnumpy()


@given(shapes, st.data())
def test_fftn_equals_numpys_on_any_axes_and_band(shape, data):
    axes = data.draw(st.lists(st.integers(0, len(shape) - 1), min_size=1, unique=True))
    band = data.draw(st.sampled_from([None, 0, 1, 2.5, 50]))
    expected = np.fft.fftn(noise(shape), axes=axes, norm="ortho")
    for axis in axes if band is not None else ():
        kept = abs(np.rint(np.fft.fftfreq(shape[axis]) * shape[axis])) <= band
        expected = expected.compress(kept, axis)
    found = as_complex(fftn(nd.array(noise(shape)), axes, band))
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(2053,), (100_003,), (3, 4096), (2500, 2)])
def test_fftn_takes_axes_too_long_for_a_matrix(shape):
    expected = np.fft.fftn(noise(shape), norm="ortho")
    np.testing.assert_allclose(as_complex(fftn(nd.array(noise(shape)))), expected, atol=2e-5)


@pytest.mark.parametrize("shape", [(5, 70, 3), (2053, 2)])
def test_fftn_is_differentiable_on_its_inputs_context(shape):
    x, a, b = (nd.array(noise(shape, seed), ctx=mx.cpu(1)) for seed in range(3))
    x.attach_grad()
    with autograd.record():
        real, imaginary = fftn(x)
        total = (real * a + imaginary * b).sum()
    total.backward()
    assert real.context == imaginary.context == mx.cpu(1)
    expected = np.fft.ifftn(a.asnumpy() + 1j * b.asnumpy(), norm="ortho").real
    np.testing.assert_allclose(x.grad.asnumpy(), expected, atol=2e-5)


def test_fftn_keeps_double_precision():
    values = noise((6, 35)).astype(np.float64)
    found = as_complex(fftn(nd.array(values, dtype="float64"), axes=(-1, 0)))
    np.testing.assert_allclose(found, np.fft.fftn(values, norm="ortho"), atol=1e-12)


@pytest.mark.parametrize("arguments", [{"axes": (0, -2)}, {"axes": (2,)}, {"band": -1}])
def test_fftn_refuses_bad_axes_and_bands(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        fftn(nd.ones((2, 3)), **arguments)


@pytest.mark.parametrize("context", [mx.cpu(0), mx.cpu(1)])
def test_values_and_gradients_equal_nato_opts(context):
    for case in json.loads(shared("reference", "spectral.json").read_text()):
        values = np.array(case["weight"], np.float32).reshape(case["shape"])
        value, gradient = value_and_gradient(values, context, **case["args"])
        assert value == pytest.approx(case["penalty"], rel=1e-5)
        np.testing.assert_allclose(gradient.ravel(), case["gradient"], atol=1e-5)


@given(
    shapes.filter(lambda shape: len(shape) > 1),
    st.sampled_from([0, 1, 1.5, 2, 3, 100]),
    st.sampled_from(["hypercube", "radial"]),
    st.sampled_from(["all", "spatial"]),
)
def test_the_penalty_is_the_high_bands_energy(shape, tau, mask_mode, axes):
    shape = (2, *shape) if axes == "spatial" else shape
    arguments = {"tau": tau, "mask_mode": mask_mode, "axes": axes}
    high = high_part(noise(shape), **arguments)
    value, gradient = value_and_gradient(noise(shape), lambda_fsp=0.5, **arguments)
    assert value == pytest.approx(0.5 * (high**2).sum(), rel=1e-4, abs=1e-9)
    np.testing.assert_allclose(gradient, high, atol=1e-5)

    penalty = SpectralPenalty([("a.weight", parameter(noise(shape)))], 0.5, **arguments)
    gradients = {"a.weight": nd.ones(shape)}
    assert penalty.add_gradient(gradients, 3.0).asscalar() == pytest.approx(value, abs=1e-9)
    np.testing.assert_allclose(gradients["a.weight"].asnumpy(), 1 + 3 * high, atol=1e-4)


@pytest.mark.parametrize("shape", [(16, 12, 5, 5), (512, 512, 3, 3)])
@pytest.mark.parametrize("share", [1e-2, 1e-4])
def test_smooth_weights_lose_no_precision(shape, share):
    high = high_part(noise(shape), 2)
    low = noise(shape) - high
    values = (low + high * np.sqrt(share * (low**2).sum() / (high**2).sum())).astype(np.float32)
    values *= 1 / abs(values).max()
    expected = high_part(values, 2)
    value, gradient = value_and_gradient(values, lambda_fsp=0.5, tau=2)
    assert value == pytest.approx(0.5 * (expected**2).sum(), rel=1e-4)
    assert np.linalg.norm(gradient - expected) < 1e-4 * np.linalg.norm(expected)


def test_the_gradient_follows_the_chain_rule():
    weight = parameter(noise((4, 6)))
    with autograd.record():
        loss = 3 * fourier_spectral_penalty([("a.weight", weight)], 0.5) + weight.data().sum()
    loss.backward()
    np.testing.assert_allclose(weight.grad().asnumpy(), 3 * noise((4, 6)) + 1, atol=1e-5)


@pytest.fixture
def network():
    block = gluon.nn.Sequential()
    block.add(gluon.nn.Conv2D(16, 3), gluon.nn.BatchNorm(), gluon.nn.Conv2D(8, 3))
    block.add(gluon.nn.Dense(5))
    block.initialize(mx.init.Normal(1), ctx=mx.cpu(1))
    # Inference leaves the convolutions' weights in oneDNN's layout.
    block(nd.ones((1, 16, 6, 6), ctx=mx.cpu(1))).wait_to_read()
    return block


@pytest.mark.parametrize(
    ("arguments", "covered"),
    [
        ({}, [0, 2, 3]),
        ({"include_conv": False}, [3]),
        ({"include_linear": False}, [0, 2]),
        ({"axes": "spatial"}, [0, 2]),
        ({"module_whitelist": ["2", "3"], "module_blacklist": ["3"]}, [2]),
        ({"module_whitelist": []}, []),
    ],
)
def test_with_no_tau_it_is_l2_of_the_covered_weights(network, arguments, covered):
    value = fourier_spectral_penalty(network, 1.0, **arguments)
    expected = sum((network[index].weight.data().asnumpy() ** 2).sum() for index in covered)
    assert value.asscalar() == pytest.approx(expected, rel=1e-5)
    assert value.context == mx.cpu(1)


def test_frozen_weights_are_left_out_and_the_share_is_counted(network):
    penalty = SpectralPenalty(network, 1.0, tau=0, axes="spatial")
    network[2].weight.grad_req = "null"
    assert penalty.coverage() == (1, pytest.approx(8 / 9))
    value = penalty.value().asscalar()
    expected = high_part(network[0].weight.data().asnumpy(), 0, axes="spatial")
    assert value == pytest.approx((expected**2).sum(), rel=1e-5)
    assert SpectralPenalty(network, tau=1, axes="spatial").coverage() == (1, 0)


def test_nothing_to_cover_is_a_zero_that_can_be_differentiated():
    with autograd.record():
        value = fourier_spectral_penalty([])
    value.backward()
    assert value.asscalar() == 0


def test_no_weight_goes_through_the_host(network, monkeypatch):
    monkeypatch.setattr(nd.NDArray, "asnumpy", lambda self: pytest.fail("copied to the host"))
    with autograd.record():
        value = fourier_spectral_penalty(network, tau=2, mask_mode="radial")
    value.backward()
    monkeypatch.undo()
    assert value.asscalar() > 0


@pytest.mark.parametrize(
    "arguments",
    [
        {"mask_mode": "square"},
        {"tau": -1},
        {"tau": float("nan")},
        {"axes": "some"},
        {"module_whitelist": ["9"]},
        {"module_blacklist": ["0.weight"]},
    ],
)
def test_bad_arguments_are_named(network, arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        fourier_spectral_penalty(network, **arguments)
