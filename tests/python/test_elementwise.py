import itertools
import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from ml_dtypes import bfloat16, finfo
from numpy.testing import assert_allclose, assert_array_equal

import tilewright as tw
from tilewright._arrays import DTYPES
from tilewright.compare.case import Case, Line
from tilewright.compare.family import family_of

FLOATS = [np.float32, np.float16, bfloat16, np.float64]
INTEGERS = [np.int8, np.uint8, np.int32, np.int64]
VIEWS = ["", ":transposed", ":stepped", ":reversed", ":sliced", ":broadcast"]
NAN, INF = np.nan, np.inf

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def wide(array):
    return np.asarray(array).astype(np.float64)


def assert_same(got, want):
    assert got.dtype == want.dtype
    assert_array_equal(wide(got), wide(want))
    assert_array_equal(*(np.signbit(wide(each)) | np.isnan(wide(each)) for each in (got, want)))


def assert_near(got, want, scale):
    """The contract's tolerance: a share of the scale, and half a last place in 16 bits."""
    info = finfo(got.dtype)
    rounding = np.maximum(abs(want) * float(info.eps), float(info.smallest_subnormal)) / 2
    allowed = (1e-12 if got.dtype == np.float64 else 1e-5) * scale + 1e-37 + rounding
    assert got.shape == np.shape(want)
    assert np.all(abs(wide(got) - want) <= allowed)


def test_hypot_over_the_whole_range():
    f32 = np.float32
    assert tw.hypot(f32(1e25), f32(0)) == f32(1e25)
    assert_allclose(tw.hypot(f32(1e-20), f32(1e-20)), math.sqrt(2) * 1e-20, rtol=2e-7)
    assert tw.hypot(np.float16(300), np.float16(400)) == 500
    for dtype in FLOATS:
        out = tw.hypot(np.array([INF, NAN, NAN, 0], dtype), np.array([NAN, -INF, 1, -0.0], dtype))
        assert_same(out, np.array([INF, INF, NAN, 0], dtype))


@pytest.mark.parametrize(("dtype", "bits"), [(np.float32, np.uint32), (np.float64, np.uint64)])
def test_hypot_is_within_two_last_places(dtype, bits):
    rng = np.random.default_rng(0)
    a = rng.integers(0, np.iinfo(bits).max, 200_000, bits).view(dtype)
    b = a * rng.lognormal(0, 3, a.size).astype(dtype)
    want = np.hypot(a.astype(np.longdouble), b.astype(np.longdouble))
    finite = want < finfo(dtype).max
    errors = abs(tw.hypot(a, b) - want) / np.spacing(want.astype(dtype))
    assert errors[finite].max() <= 2


@pytest.mark.parametrize("dtype", FLOATS)
def test_hypots_gradient_at_the_origin_and_at_the_extremes(dtype):
    info = finfo(dtype)
    x = np.array([0, info.smallest_subnormal, info.max], dtype)
    for gradient in tw.hypot_backward(np.ones(3, dtype), x, x):
        assert gradient[0] == 0
        assert_near(gradient[1:], np.full(2, math.sqrt(0.5)), 1)


@pytest.mark.parametrize("dtype", FLOATS)
def test_relu_keeps_nan_and_passes_its_gradient(dtype):
    x = np.array([NAN, -NAN, -INF, -1, 0, 2, INF], dtype)
    assert_same(tw.relu(x), np.array([NAN, NAN, 0, 0, 0, 2, INF], dtype))
    grad = np.array([1, 2, NAN, INF, 5, 6, 7], dtype)
    assert_same(tw.relu_backward(grad, tw.relu(x)), np.array([1, 2, 0, 0, 0, 6, 7], dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("weights", [{}, {"pos_weight": 1}])
def test_cross_entropy_at_its_edges(dtype, weights):
    x, t = np.array([0, -120, -INF, INF, INF], dtype), np.array([0, 1, 0, 1, 0], dtype)
    loss = tw.bce_with_logits(x, t, reduction="none", **weights)
    assert abs(float(loss[0]) - 0.693147) < max(5e-7, float(finfo(dtype).eps) / 4)
    assert wide(loss[1:]).tolist() == [120, 0, 0, INF]
    slope = tw.bce_with_logits_backward(1, x, t, reduction="none", **weights)
    assert wide(slope).tolist() == [0.5, -1, 0, 0, 1]
    assert np.isnan(wide(tw.bce_with_logits(np.array([1, NAN], dtype), 0, **weights)))


def test_losses_of_nothing():
    empty = np.zeros((0, 3), np.float32)
    assert tw.bce_with_logits(empty, empty, reduction="sum") == 0
    assert np.isnan(tw.bce_with_logits(empty, empty))
    assert_array_equal(tw.hypot_backward(empty, empty, np.ones(3, np.float32))[1], [0, 0, 0])


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_every_16_bit_value_converts(dtype):
    x = np.arange(65536, dtype=np.uint16).view(dtype)
    for other in FLOATS:
        assert_same(tw.cast(x, other), x.astype(np.float32).astype(other))
        if np.dtype(other).itemsize > 2:
            assert_same(tw.cast(x.astype(other), dtype), x)
    for other in INTEGERS:
        low, high = np.iinfo(other).min, np.iinfo(other).max
        want = [0 if each != each else int(max(low, min(high, each))) for each in wide(x).tolist()]
        assert tw.cast(x, other).tolist() == want
    assert_same(tw.relu(x), np.where(wide(x) < 0, dtype(0), x))
    y = np.random.default_rng(0).permutation(x.size)
    assert_same(tw.add(x, x[y]), (x.astype(np.float32) + x[y].astype(np.float32)).astype(dtype))


@pytest.mark.parametrize("source", [np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_casts_to_16_bits_round_once_to_nearest_even(source, dtype):
    """Probe on and beside the midpoint of every two neighbours, where two roundings go wrong."""
    codes = np.arange(np.array(INF, dtype).view(np.uint16) - 1, dtype=np.uint16)
    middle = (wide(codes.view(dtype)) + wide((codes + 1).view(dtype))) / 2
    if source in INTEGERS:
        whole = (middle == np.floor(middle)) & (middle < np.iinfo(source).max)
        codes, middle = codes[whole], middle[whole].astype(source)
        below, above = middle - 1, middle + 1
    else:
        middle = middle.astype(source)
        below, above = np.nextafter(middle, source(0)), np.nextafter(middle, source(INF))
    for x, want in [(below, codes), (middle, codes + codes % 2), (above, codes + 1)]:
        assert_array_equal(tw.cast(x, dtype).view(np.uint16), want)
        assert_array_equal(tw.cast(-x, dtype).view(np.uint16), want | 0x8000)


def test_casts_of_wide_numbers():
    assert tw.cast(np.array(2**60 + 2**36 + 1), "f32") == np.float32(2**60 + 2**37)
    x = np.array([NAN, -INF, -1e30, -1.9, 1.9, 1e30])
    for source, dtype in itertools.product([np.float32, np.float64], INTEGERS):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        assert tw.cast(x.astype(source), dtype).tolist() == [0, low, low, max(low, -1), 1, high]
    assert tw.cast([300, -1], np.uint8).tolist() == [44, 255]


def test_a_nan_with_every_bit_set_survives_rounding():
    nan = np.array(0x7FFFFFFF, np.uint32).view(np.float32)
    assert np.isnan(wide(tw.add(np.ones(99, bfloat16), nan))).all()
    assert np.isnan(wide(tw.cast(nan, bfloat16)))


def test_cast_takes_the_types_of_every_library_and_always_copies():
    import jax.numpy as jnp
    import torch

    x = np.ones(3, np.float16)
    for name in 2 * ["f16", "float16", np.float16, x.dtype, torch.float16, jnp.float16]:
        out = tw.cast(x, name)
        assert out.dtype == np.float16
        assert not np.shares_memory(out, x)


def test_types_promote_as_in_pytorch():
    import torch

    types = [getattr(torch, dtype.name) for dtype in DTYPES.values()]
    operands = [torch.ones(shape, dtype=dtype) for dtype in types for shape in [(), (2,)]]
    for a, b in itertools.product(operands, [*operands, 2, 0.5]):
        want = a + b
        want = want.int() if want.dtype == torch.int16 else want
        for got in (tw.add(a, b), tw.add(b, a)):
            assert got.dtype == want.dtype, (a, b)
            assert torch.equal(got, want)


def test_numbers_and_lists():
    assert tw.hypot([3, 5], (4, 12)).tolist() == [5, 13]
    assert tw.hypot(3, 4) == 5
    assert tw.add(np.array([127], np.int8), 1).tolist() == [-128]
    # The number is not rounded to bf16 first, where it would be 1 and the sum 0.
    assert tw.add(np.array([-1], bfloat16), 1 + 2**-10)[0] == 2**-10


def _spec(data, name, dtype, shape, fill=""):
    view = data.draw(st.sampled_from(VIEWS))
    return f"{name}={dtype}:{'x'.join(map(str, shape)) or 'scalar'}{fill}{view}"


def _run(data, *words):
    case = Case(Line(" ".join(words)), data.draw(st.integers(0, 1000)))
    results = case.function(**case.inputs, **case.attributes)
    assert case.judge(results) is None
    return results, [1.0 if each is None else wide(each) for each in case.inputs.values()]


def _summed_to(full, shape):
    padded = (1,) * (full.ndim - len(shape)) + shape
    return full.sum(tuple(i for i, n in enumerate(padded) if n == 1)).reshape(shape)


PAIRS = mutually_broadcastable_shapes(num_shapes=2, max_dims=5, max_side=9)
NARROW = st.sampled_from(["f32", "f16", "bf16"])
TYPE_PAIRS = st.tuples(NARROW, NARROW) | st.just(("f64", "f64"))


@given(st.data(), PAIRS, TYPE_PAIRS)
def test_hypot_add_and_their_references_agree_with_numpy(data, shapes, types):
    pair = [_spec(data, *each) for each in zip("ab", types, shapes.input_shapes, strict=True)]
    out, (a, b) = _run(data, "add", *pair)
    assert_near(out, a + b, abs(a) + abs(b))
    out, (a, b) = _run(data, "hypot", *pair)
    assert_near(out, np.hypot(a, b), np.hypot(a, b))
    grad = _spec(data, "grad", types[0], shapes.result_shape)
    gradients, (g, a, b) = _run(data, "hypot_backward", grad, *pair)
    for got, x in zip(gradients, (a, b), strict=True):
        terms = np.asarray(g * x / np.hypot(a, b))
        assert_near(got, _summed_to(terms, x.shape), _summed_to(np.asarray(abs(terms)), x.shape))


@given(st.data(), PAIRS, TYPE_PAIRS, st.sampled_from(["none", "mean", "sum"]))
def test_cross_entropy_and_its_reference_agree_with_numpy(data, shapes, types, reduction):
    words = [
        _spec(data, "logits", types[0], shapes.result_shape, ":-40..40"),
        _spec(data, "target", types[0], shapes.result_shape),
        f"reduction={reduction}",
    ]
    for name, shape in zip(["weight", "pos_weight"], shapes.input_shapes, strict=True):
        words += [_spec(data, name, types[1], shape)] * data.draw(st.booleans())
    out, (x, t, w, p) = _run(data, "bce_with_logits", *words)
    loss = w * (p * t * np.logaddexp(0, -x) + (1 - t) * np.logaddexp(0, x))
    want = loss if reduction == "none" else getattr(np, reduction)(loss)
    if abs(want).max() < 6e4:  # or f16 overflows
        assert_near(out, want, want)
    grad = _spec(data, "grad", types[0], shapes.input_shapes[0])
    out, (g, x, t, w, p) = _run(data, "bce_with_logits_backward", grad, *words)
    factor, s = g * w / (x.size if reduction == "mean" else 1), 1 / (1 + np.exp(-x))
    up, down = (p * t + 1 - t) * s, p * t
    assert_near(out, factor * (up - down), abs(factor) * (up + down))


def test_gradients_agree_with_autograd():
    import torch

    torch.manual_seed(0)
    x, b = (torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(9, 5), 5])
    t, g, w, p = (torch.rand(shape, dtype=torch.float64) for shape in [(9, 5), (9, 5), (9, 1), 5])
    loss = torch.nn.functional.binary_cross_entropy_with_logits(x, t, w, pos_weight=p)
    want = [loss, *torch.autograd.grad(loss, x), *torch.autograd.grad(x.hypot(b), (x, b), g)]
    with torch.no_grad():
        got = [
            tw.bce_with_logits(x, t, weight=w, pos_weight=p),
            tw.bce_with_logits_backward(1.0, x, t, weight=w, pos_weight=p),
            *tw.hypot_backward(g, x, b),
        ]
    torch.testing.assert_close(got, want, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("dtype", [np.float32, bfloat16, np.float64])
@pytest.mark.parametrize("shape", [(50_001, 3), (7, 31), (300, 4099), (41, 5, 130), (9, 700, 2)])
def test_sums_of_small_integers_are_exact(dtype, shape):
    """With logits of -128 and targets of 1, a loss is 128 w. With b = 0, a slope is 1."""
    weight = np.random.default_rng(0).integers(-3, 4, shape)
    x = np.full(shape, -128, dtype)
    total = tw.bce_with_logits(x, 1, weight=weight.astype(dtype), reduction="sum")
    assert_same(total, np.array(128 * weight.sum(), np.float32).astype(dtype))
    for kept in itertools.product([False, True], repeat=len(shape)):
        own = tuple(n if keep else 1 for n, keep in zip(shape, kept, strict=True))
        got, _ = tw.hypot_backward(weight.astype(dtype), np.ones(own, dtype), np.zeros_like(x))
        assert_array_equal(wide(got), wide(_summed_to(weight, own).astype(dtype)))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-14)])
def test_long_sums_stay_accurate(dtype, tolerance):
    x = np.broadcast_to(dtype(0.1), (10_000_000, 2))
    assert_allclose(tw.bce_with_logits(x, 0), np.logaddexp(0, float(x[0, 0])), rtol=tolerance)
    got, _ = tw.hypot_backward(x, np.ones(2, dtype), np.zeros((len(x), 1), dtype))
    assert_allclose(got, 1e7 * float(x[0, 0]), rtol=tolerance)


def test_more_than_2_31_elements():
    count = 2**31 + 77
    x = np.broadcast_to(np.float32(-128), count)
    assert tw.bce_with_logits(x, 1, reduction="sum") == np.float32(128 * count)
    column = np.zeros((count // 32768 + 1, 1), np.int8)
    column[-1] = 5
    out = tw.add(column, np.arange(32768).astype(np.int8))
    assert out.size > 2**31
    assert (out[0, -1], out[-2, -1], out[-1, -1]) == (-1, -1, 4)
    assert tw.relu(out, out=out)[-2:, -1].tolist() == [0, 4]


def test_results_follow_the_inputs_memory_order():
    x = np.ones((2, 3, 4, 5), np.float32).transpose(0, 3, 1, 2)
    bias = np.ones((5, 1, 1), np.float32)
    results = [tw.relu(x), tw.add(bias, x), tw.cast(x, "i32"), tw.hypot_backward(1, x, bias)[0]]
    assert {each.strides for each in results} == {x.strides}
    assert tw.add(bias, bias.T).flags.c_contiguous


@pytest.mark.parametrize("view", [np.s_[:, :], np.s_[::-1, ::2], np.s_[:, 1:4]])
def test_out_may_be_an_input_or_overlap_one(view):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(900, 70)).astype(np.float32)[view]
    t = rng.random(x.shape, np.float32)
    for function in [
        lambda **out: tw.hypot(t[0], x, **out),
        lambda **out: tw.add(x, x[0], **out),
        lambda **out: tw.add(x[::-1], x, **out),
        lambda **out: tw.bce_with_logits(x, t, reduction="none", **out),
        lambda **out: tw.bce_with_logits_backward(x, x, t, **out),
    ]:
        want = function()
        assert function(out=x) is x
        assert_array_equal(x, want)
    a, b = x[:, :1].copy(), x[0].copy()
    want = tw.hypot_backward(t, a, b)
    tw.hypot_backward(t, a, b, out=(a, b))
    assert_allclose(np.append(a, b), np.append(*want), rtol=1e-5)


def test_results_keep_their_memory_while_others_come_and_go():
    kept = [tw.add(np.zeros(1000 + i % 3, np.int32), i)[1:] for i in range(40)]
    for i in range(40):
        tw.add(np.zeros(1000 + i, np.int32), -1)
    assert [set(each.tolist()) for each in kept] == [{i} for i in range(40)]


X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (
            ValueError,
            "a and b must broadcast.*f32:2x3 and f32:2",
            lambda o: tw.add(X, X[:, 0], out=o),
        ),
        (TypeError, "a must be f32, f16, bf16 or f64", lambda o: tw.hypot(X.astype(int), X, out=o)),
        (TypeError, "out must be f64:2x3", lambda o: tw.add(X, wide(X), out=o)),
        (ValueError, "dtype must be a type name", lambda o: tw.cast(X, complex, out=o)),
        (TypeError, "dtype must be a type name", lambda o: tw.cast(X, [1], out=o)),
        (ValueError, "grad must broadcast to y", lambda o: tw.relu_backward(X, X[0], out=o)),
        (ValueError, "grad must broadcast to the", lambda o: tw.hypot_backward(X.T, X, 1, out=o)),
        (ValueError, "target must broadcast", lambda o: tw.bce_with_logits(X[:, :1], X[0], out=o)),
        (ValueError, "mean, sum or none", lambda o: tw.bce_with_logits(X, X, reduction="max")),
    ],
)
def test_bad_calls_are_refused_and_write_nothing(error, words, call):
    out = np.full((2, 3), 7, np.float32)
    with pytest.raises(error, match=words):
        call(out)
    assert (out == 7).all()


def test_a_broadcast_too_large_for_memory_is_refused():
    long = np.broadcast_to(np.float32(1), (2**40, 1))
    for call in (lambda: tw.add(long, long.T), lambda: tw.hypot_backward(1, long, long.T)):
        with pytest.raises(ValueError, match="at most 2\\^44 elements"):
            call()


@pytest.mark.parametrize(
    "text",
    [
        "hypot a=f32:5x1 b=f32:7",
        "hypot_backward grad=f32:5x7 a=f32:5x1 b=f32:7",
        "add a=i8:5x7 b=i8:7",
        "relu x=f32:5x7",
        "relu_backward grad=f32:5x7 y=f32:5x7",
        "cast x=f32:5x7:-9..9 dtype=i32",
        "bce_with_logits logits=f32:5x7 target=f32:5x7 weight=f32:5x1 pos_weight=f32:7",
        "bce_with_logits logits=f32:5x7 target=f32:5x7 reduction=none",
        "bce_with_logits_backward grad=f32:scalar logits=f32:5x7 target=f32:5x7 pos_weight=f32:7",
        "bce_with_logits_backward grad=f32:7 logits=f32:7 target=f32:7 weight=f32:7 reduction=sum",
    ],
)
def test_the_peers_compute_the_same(text):
    case = Case(Line(text))
    ours = case.function(**case.inputs, **case.attributes)
    for name, peer in family_of(case.operator).peers.items():
        if name == "torch.compile":  # it compiles the function that "torch" runs
            continue
        for _, call in peer(case):
            pairs = zip(ours, call(), strict=True) if isinstance(ours, tuple) else [(ours, call())]
            for got, theirs in pairs:
                assert_allclose(got, np.asarray(theirs), rtol=1e-4, atol=1e-6, strict=True)


def test_the_guide_quotes_the_code_as_it_is(root):
    guide = (root / "docs/adding-an-operator.md").read_text()
    files = {
        "c": "src/ops/elementwise/add_kernels.c",
        "python": "python/tilewright/_elementwise.py",
    }
    blocks = re.findall(r"```(\w+)\n(.*?)```", guide, re.DOTALL)
    assert len(blocks) == 4
    for language, code in blocks:
        for paragraph in code.split("\n\n"):
            assert paragraph.strip() in (root / files[language]).read_text()
