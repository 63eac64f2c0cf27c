import math

import ml_dtypes
import numpy as np
import pytest
import torch

import tilewright as tw
from tilewright.compare.case import Case, Line
from tilewright.compare.family import family_of, to_torch

BF16 = ml_dtypes.bfloat16
FLOATS = [np.float32, np.float16, BF16, np.float64]
# One for each strategy, and the axis.
SHAPES = [((7, 300), 1), ((1, 70_001), 1), ((300, 5), 1), ((50, 4, 3), 1), ((70, 130), 0)]
SHAPES += [((9000, 3), 0)]
rng = np.random.default_rng(0)


def same(got, want):
    np.testing.assert_array_equal(np.asarray(got, np.float64), want)


def label(shape):
    return "x".join(map(str, shape))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", [1, 4096, 100_000])
def test_softmax_of_masked_elements_is_zero(dtype, length):
    x = np.array([-np.inf] * length + [0], dtype)
    same(tw.softmax(x), [0] * length + [1])
    same(tw.log_softmax(x), x.astype(np.float64))


@pytest.mark.parametrize("function", [tw.softmax, tw.log_softmax])
@pytest.mark.parametrize(("shape", "axis"), SHAPES)
@pytest.mark.parametrize("spoil", ["only -inf", np.nan, np.inf])
def test_a_spoilt_line_is_all_nan_and_alone(function, shape, axis, spoil):
    x = rng.standard_normal(shape, np.float32)
    line = tuple(slice(None) if i == axis else 0 for i in range(x.ndim))
    if spoil == "only -inf":
        x[line] = -np.inf
    else:
        x[line][shape[axis] // 2] = spoil
    nans = np.isnan(function(x, axis))
    assert nans[line].all()
    assert nans.sum() == shape[axis]


@pytest.mark.parametrize("rows", [16, 32, 64])
def test_softmax_is_within_a_millionth(rows):
    x = 4 * rng.standard_normal((rows, 1024), np.float32)
    y = tw.softmax(x).astype(np.float64)
    assert np.abs(y - torch.from_numpy(x).double().softmax(-1).numpy()).max() <= 1e-6
    assert np.abs(y.sum(-1) - 1).max() <= 1e-5


@pytest.mark.parametrize("length", [3, 1000, 100_000])
@pytest.mark.parametrize(
    ("dtype", "value"), [(np.float16, 300), (np.float32, 1e19), (BF16, 3e38), (np.float64, 1e300)]
)
def test_rms_norm_never_overflows(dtype, value, length):
    x = np.full((20, length), value, dtype)
    for out in tw.rms_norm(x), tw.add_rms_norm(x, x)[0]:
        np.testing.assert_allclose(out.astype(np.float64), 1, rtol=1e-6)


def test_rms_norm_of_the_examples_is_exactly_one():
    same(tw.rms_norm(np.full(4096, 300, np.float16)), 1)
    same(tw.rms_norm(np.full(4096, 1e19, np.float32)), 1)


def test_small_elements_of_a_huge_row_survive():
    out = tw.rms_norm(np.array([2.0**70, 2.0**-50, 0, 0], np.float32))
    same(out, [2, 2.0**-119, 0, 0])


def test_long_sums_do_not_stall():
    same(tw.sum(np.ones((20_000_000, 2), np.float32), 0), [2e7, 2e7])
    assert tw.cumsum(np.ones(1024, BF16))[-1] == 1024
    assert tw.cumsum(np.ones(20_000_000, np.float32))[-1] == 2e7


def test_more_than_two_billion_elements():
    assert tw.sum(np.broadcast_to(np.ones(1 << 16, np.int32), ((1 << 15) + 1, 1 << 16))) == (
        (1 << 31) + (1 << 16)
    )


def autograd(case):
    """Compute a case in float64 by PyTorch's forward operators and its autograd."""
    given = {k: to_torch(a).double() for k, a in case.inputs.items() if a is not None}
    name, grad = case.operator.removesuffix("_backward"), given.pop("grad", None)
    grad_sum = given.pop("grad_sum", None)
    if "y" in given:
        given = {"x": given["y"] if name == "log_softmax" else given["y"].log()}
    for tensor in given.values():
        tensor.requires_grad_()
    h, weight = given["x"] + given.get("residual", 0), given.get("weight")
    if "norm" in name:
        shape = h.shape[-1:] if weight is None else weight.shape
        outputs = [torch.rms_norm(h, shape, weight, case.attributes["eps"])]
        outputs += [h] * ("residual" in given)
    else:
        outputs = [getattr(torch, name)(h, case.attributes["axis"])]
    if grad is not None:
        grads = [grad] + [grad_sum] * (grad_sum is not None)
        outputs = torch.autograd.grad(outputs[: len(grads)], list(given.values()), grads)
    return tuple(output.detach().numpy() for output in outputs)


def float64_lines():
    for shape, axis in SHAPES:
        x = f"f64:{label(shape)}"
        for name in "softmax", "log_softmax":
            yield f"{name} x={x} axis={axis}"
            yield f"{name}_backward grad={x} y={x} axis={axis}"
        for weight in "", f"weight=f64:{shape[-1]}", f"weight=f64:{label(shape[-2:])} eps=0.1":
            yield f"rms_norm x={x} {weight}"
            yield f"add_rms_norm x={x} residual={x} {weight}"
            yield f"rms_norm_backward grad={x} x={x} {weight}"
            yield f"add_rms_norm_backward grad={x} x={x} residual={x} grad_sum={x} {weight}"
        yield f"cumsum x={x} axis={axis}"


@pytest.mark.parametrize("text", list(float64_lines()))
def test_the_reference_agrees_with_pytorch(text):
    case = Case(Line(text))
    theirs = autograd(case)
    assert case.judge(theirs) is None
    assert case.judge(case.function(**case.inputs, **case.attributes)) is None
    assert case.judge((theirs[0] * (1 + 1e-9), *theirs[1:])) is not None


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.uint8, np.int32, np.int64])
@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_small_integers_add_exactly(dtype, shape, axis):
    x = rng.integers(0, 9, shape).astype(dtype)
    same(tw.sum(x, axis), x.sum(axis))
    same(tw.sum(x), x.sum())
    same(tw.cumsum(x, axis), x.cumsum(axis))
    same(tw.cumsum(x, axis, exclusive=True), x.cumsum(axis) - x)
    same(tw.cumsum(x, axis, reverse=True), np.flip(np.flip(x, axis).cumsum(axis), axis))


@pytest.mark.parametrize("shape", [(3000, 5), (300, 700), (40, 9000)])
def test_every_row_reaches_the_weight_gradient(shape):
    x = rng.choice(np.float32([-2, 2]), shape)
    grad = rng.integers(-9, 9, shape).astype(np.float32)
    _, got = tw.rms_norm_backward(grad, x, np.ones(shape[1], np.float32), eps=0)
    np.testing.assert_allclose(got, (grad * x / 2).sum(0), rtol=0, atol=0.01)


def test_sums_over_every_set_of_axes():
    whole = rng.integers(-99, 99, (5, 4, 40, 7))
    for x in whole, whole[..., 1:], whole.transpose(2, 0, 3, 1), whole[::-1, :, ::2]:
        for bits in range(16):
            axes = tuple(i for i in range(4) if bits >> i & 1)
            for keep in False, True:
                want = x.sum(axes, keepdims=keep)
                np.testing.assert_array_equal(tw.sum(x, axes, keepdims=keep), want, strict=True)


def test_an_exclusive_scan_never_sees_its_own_element():
    same(tw.cumsum(np.float32([1, np.inf, 2]), exclusive=True), [0, 1, np.inf])


def test_result_types():
    half, single = np.ones((2, 3), np.float16), np.ones((2, 3), np.float32)
    assert tw.rms_norm(half, single[0]).dtype == np.float16
    assert tw.rms_norm(half, np.ones(3)).dtype == np.float64
    assert [a.dtype for a in tw.add_rms_norm(half, single)] == [np.float32] * 2
    assert [a.dtype for a in tw.rms_norm_backward(half, half, single[0])] == ["f2", "f4"]
    assert tw.sum(np.int8([100, 100])).dtype == np.int64
    assert tw.sum(np.int8([100, 100]), dtype=np.int8) == -56
    assert tw.sum(np.full(4, 6e4, np.float16), dtype="float32") == 24e4
    assert tw.cumsum(torch.ones(3, dtype=torch.int32), dtype=torch.float64).tolist() == [1, 2, 3]


def test_results_keep_the_order_of_memory():
    x = rng.standard_normal((4, 5, 6), np.float32).transpose(0, 2, 1)
    assert tw.softmax(x, 1).strides == tw.cumsum(x).strides == x.strides
    assert tw.softmax(np.broadcast_to(x[0, 0].copy(), (3, 5))).flags.c_contiguous


def test_empty_sums_are_zero():
    same(tw.sum(np.ones((0, 3)), 0), [0, 0, 0])
    same(tw.rms_norm_backward(np.ones((0, 3)), np.ones((0, 3)), np.ones(3))[1], [0, 0, 0])


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_in_place(shape, axis):
    x, other = rng.standard_normal((2, *shape), np.float32)
    weight = rng.standard_normal(shape[-1], np.float32)
    calls = [
        lambda a, b, out: tw.softmax(a, axis, out=out and a),
        lambda a, b, out: tw.log_softmax_backward(a, b, axis, out=out and b),
        lambda a, b, out: tw.cumsum(a, axis, exclusive=True, reverse=True, out=out and a),
        lambda a, b, out: tw.cumsum(a, axis, out=out and a[::-1]),
        lambda a, b, out: tw.add_rms_norm(a, b, weight, out=out and (a, b)),
        lambda a, b, out: tw.add_rms_norm(a, b, weight, out=out and (b, a)),
        lambda a, b, out: tw.add_rms_norm_backward(a, b, x, weight, out=out and (b, a, None)),
    ]
    for call in calls:
        np.testing.assert_equal(call(x.copy(), other.copy(), True), call(x, other, None))


X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda out: tw.softmax(X, 2, out=out), IndexError, "axis must be from -2 to 1"),
        (lambda out: tw.softmax(X.astype(np.int32), out=out), TypeError, "x must be f32"),
        (lambda out: tw.softmax_backward(X[0], X, out=out), ValueError, "shape of y"),
        (lambda out: tw.rms_norm(X, X[:, 0], out=out), ValueError, "x's last axes"),
        (lambda out: tw.rms_norm(X, 2.0, out=out), ValueError, "x's last axes"),
        (lambda out: tw.rms_norm(X, eps=math.nan, out=out), ValueError, "eps must be"),
        (lambda out: tw.add_rms_norm(X, X.T, out=out), ValueError, "residual must have"),
        (lambda out: tw.sum(X, (0, -2), out=out), ValueError, "each axis once"),
        (lambda out: tw.sum(X, 0, out=out), ValueError, "out must be f32:3"),
        (lambda out: tw.cumsum(X, dtype="int64", out=out), TypeError, "a float type"),
        (lambda out: tw.cumsum(X, None, out=out), TypeError, "flatten"),
    ],
)
def test_errors_write_nothing(call, error, words):
    out = np.full((2, 3), 7, np.float32)
    with pytest.raises(error, match=words):
        call(out)
    same(out, 7)


@pytest.mark.parametrize(
    "text",
    [
        "softmax x=f32:5x7x3 axis=1",
        "log_softmax x=f32:5x7 axis=0",
        "softmax_backward grad=f32:5x7 y=f32:5x7 axis=0",
        "log_softmax_backward grad=f32:5x7 y=f32:5x7",
        "rms_norm x=f32:5x7",
        "add_rms_norm x=f32:5x7 residual=f32:5x7 weight=f32:7",
        "rms_norm_backward grad=f32:5x7 x=f32:5x7 weight=f32:7",
        "add_rms_norm_backward grad=f32:5x7 x=f32:5x7 residual=f32:5x7",
        "sum x=f32:5x7x3 axis=0,2",
        "cumsum x=i32:5x7 axis=0",
    ],
)
def test_the_peers_compute_the_same(text, monkeypatch):
    # What torch.compile would be given runs as it is: compiling takes seconds.
    monkeypatch.setattr(
        "tilewright.compare.families.rows.torch_compiled", lambda f, *a: lambda: f(*a)
    )
    case = Case(Line(text))
    want = case.function(**case.inputs, **case.attributes)
    want = want if isinstance(want, tuple) else (want,)
    for name, peer in family_of(case.operator).peers.items():
        if name == "tensorflow":  # its import alone takes longer than this file
            continue
        for _, call in peer(case):
            got = call()
            for ours, theirs in zip(
                want, got if isinstance(got, tuple | list) else [got], strict=False
            ):
                np.testing.assert_allclose(np.asarray(theirs), ours, atol=1e-5, err_msg=name)
