import math
import random

import ml_dtypes
import numpy as np
import pytest
import torch

import tilewright as tw
from tilewright.compare.case import Case, Line
from tilewright.compare.family import all_families, to_torch

FORWARD = {2: tw.fractional_max_pool2d, 3: tw.fractional_max_pool3d}
BACKWARD = {2: tw.fractional_max_pool2d_backward, 3: tw.fractional_max_pool3d_backward}
TORCH = {2: torch._C._nn.fractional_max_pool2d, 3: torch._C._nn.fractional_max_pool3d}
LAST = {2: torch.channels_last, 3: torch.channels_last_3d}
BITS = {2: torch.int16, 4: torch.int32, 8: torch.int64}
SPECIALS = torch.tensor([math.nan, math.inf, -math.inf, -math.inf, 0.0, -0.0])


def draw_case(rng, generator, dtype):
    """Arguments that PyTorch accepts, with ties, NaN, infinities and both zeros."""
    axes = rng.choice((2, 3))
    sides = [rng.randint(2, rng.choice((6, 12))) for _ in range(axes)]
    sides[rng.randrange(axes)] = rng.randint(2, rng.choice((20, 70, 300)))
    windows = [rng.randint(1, min(5, side - 1)) for side in sides]
    outputs = [rng.randint(1, side - k) for side, k in zip(sides, windows, strict=True)]
    planes = (rng.randint(1, 2), rng.choice((1, 2, 3, 17)))
    x = torch.randn(*planes, *sides, generator=generator, dtype=torch.float64)
    if rng.random() < 0.5:
        x = x.round()
    special = torch.rand(x.shape, generator=generator) < rng.choice((0, 0.01, 0.3, 1))
    x = torch.where(special, SPECIALS[torch.randint(6, x.shape, generator=generator)], x).to(dtype)
    if rng.random() < 0.3:
        x = x.contiguous(memory_format=LAST[axes])
    return x, windows, outputs, torch.rand(*planes, axes, generator=generator).to(dtype)


def assert_same_values(got, want):
    assert torch.equal(got.isnan(), want.isnan())
    bits = BITS[got.itemsize]
    assert torch.equal(got[~got.isnan()].view(bits), want[~want.isnan()].view(bits))


def starts(side, window, output, sample, dtype=np.float32, **options):
    """Where the windows start: each one's first element is its largest."""
    x = np.zeros((1, 1, side), dtype)
    _, indices = tw.fractional_max_pool2d(
        x,
        (1, window),
        output_size=(1, output),
        samples=[[sample, 0]],
        return_indices=True,
        **options,
    )
    return indices.ravel().tolist()


@pytest.mark.parametrize(
    ("dtype", "count"),
    [(torch.float32, 1000), (torch.float16, 500), (torch.bfloat16, 500), (torch.float64, 200)],
)
def test_values_and_indices_are_pytorchs(dtype, count):
    rng, generator = random.Random(str(dtype)), torch.Generator().manual_seed(1)
    while count:
        x, windows, outputs, samples = draw_case(rng, generator, dtype)
        axes = len(windows)
        try:
            want, places = TORCH[axes](x, windows, outputs, samples)
        except RuntimeError:
            assert x.itemsize == 2  # its rounded windows have left the plane
            continue
        count -= 1
        math_rule = "input" if x.itemsize == 2 else "float32"
        options = {"output_size": outputs, "samples": samples, "window_math": math_rule}
        got, indices = FORWARD[axes](
            x, windows, return_indices=True, index_dtype=rng.choice(("int32", "int64")), **options
        )
        assert torch.equal(indices.long(), places)
        assert_same_values(got, want)
        assert_same_values(FORWARD[axes](x, windows, **options), want)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_windows_are_placed_in_f32_by_default(dtype):
    rng, generator = random.Random(2), torch.Generator().manual_seed(2)
    for _ in range(100):
        x, windows, outputs, samples = draw_case(rng, generator, dtype)
        samples = samples.float() * 0.999
        _, places = TORCH[len(windows)](x.float(), windows, outputs, samples)
        _, indices = FORWARD[len(windows)](
            x, windows, output_size=outputs, samples=samples, return_indices=True
        )
        assert torch.equal(indices, places)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_gradients_are_autograds_rounded_once(dtype):
    rng, generator = random.Random(3), torch.Generator().manual_seed(3)
    for _ in range(100):
        x, windows, outputs, samples = draw_case(rng, generator, torch.float64)
        axes = len(windows)
        pooled, indices = TORCH[axes](x.requires_grad_(), windows, outputs, samples)
        grad = torch.randint(-200, 200, pooled.shape, generator=generator).to(dtype)
        pooled.backward(grad.double())
        if rng.random() < 0.5:
            grad, indices = (t.contiguous(memory_format=LAST[axes]) for t in (grad, indices))
        assert torch.equal(BACKWARD[axes](grad, indices, x.shape), x.grad.to(dtype))


def test_the_references_agree_with_pytorch():
    case = Case(
        Line(
            "fractional_max_pool3d x=f64:2x3x9x11x13:integers:special samples=f64:2x3x3"
            " kernel_size=2,3,4 output_size=5,4,7 return_indices=true"
        )
    )
    x, samples = (to_torch(case.inputs[name]) for name in ("x", "samples"))
    values, indices = TORCH[3](x, (2, 3, 4), (5, 4, 7), samples)
    assert case.judge((values.numpy(), indices.numpy())) is None
    assert "wrong" in case.judge((values.numpy(), indices.numpy() + 1))


@pytest.mark.parametrize("name", ["fractional_max_pool", "fractional_max_pool_backward"])
def test_the_peers_compute_the_same(name):
    family, rng, tried = all_families()[name], random.Random(4), 0
    for index in range(300):
        line = family.draw(rng, index)
        if math.prod(map(int, line.split(":")[1].split()[0].split("x"))) > 5000:
            continue
        if "backward" in name:  # their 16-bit sums round at every step
            line = line.replace(" indices=", ":integers:-1..1 indices=")
        case = Case(Line(line))
        for label, call in family.peers["torch"](case):
            if label == "fractional_max_pool" and case.inputs["x"].itemsize == 2:
                continue  # it has the windows of window_math="input"
            results = call()
            results = results if isinstance(results, tuple) else (results,)
            arrays = [
                result.double().numpy().astype(out.dtype)
                for result, out in zip(results, case.outputs.values(), strict=True)
                if out is not None
            ]
            assert case.judge(tuple(arrays)) is None, (line, label)
            tried += 1
    assert tried > 30


def test_where_windows_start():
    assert starts(10, 2, 4, 0.5) == [0, 3, 5, 8]
    assert starts(10, 2, 1, 0.5) == [8]
    assert starts(10, 2, 9, 0.5) == list(range(9))
    assert starts(10, 2, 4, 1.0) == [0, 3, 6, 8]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("rule", ["float32", "input"])
def test_a_sample_of_one_stays_in_bounds(dtype, rule):
    for side in (*range(3, 40), 259, 263, 1023, 2055):
        for output in {2, side // 2, side - 2, side - 1}:
            found = starts(side, 2, output, 1.0, dtype, window_math=rule)
            assert found == sorted(found)
            assert 0 <= found[0] <= found[-1] == side - 2


def test_empty_outputs():
    x = np.ones((2, 3, 4, 4, 4), np.float32)
    out, indices = tw.fractional_max_pool3d(x, 2, output_size=(2, 0, 2), return_indices=True)
    assert out.shape == indices.shape == (2, 3, 2, 0, 2)
    assert np.array_equal(tw.fractional_max_pool3d_backward(out, indices, x.shape), 0 * x)


def test_ratios_and_unbatched_inputs():
    x = torch.randn(3, 10, 100, 9, generator=torch.Generator().manual_seed(5))
    samples, ratios = torch.full((1, 3, 3), 0.3), (0.7, 0.29, 0.5)
    want = torch.nn.functional.fractional_max_pool3d(
        x, 2, output_ratio=ratios, _random_samples=samples
    )
    assert want.shape == (3, 7, 28, 4)
    for given in samples, samples[0]:
        assert torch.equal(tw.fractional_max_pool3d(x, 2, output_ratio=ratios, samples=given), want)


def test_seeds():
    x = np.arange(64 * 900, dtype=np.float32).reshape(1, 64, 30, 30)

    def pool(x, **options):
        return np.asarray(tw.fractional_max_pool2d(x, 2, output_size=17, **options))

    last = np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)
    assert np.array_equal(pool(x, seed=1), pool(last, seed=1))
    assert not np.array_equal(pool(x, seed=1), pool(x, seed=2))
    # A step of 7/4 has four patterns along each axis, and the planes show every pair.
    assert len({plane.tobytes() for plane in pool(x, seed=1)[0] % 900}) == 16
    assert not np.array_equal(pool(x), pool(x))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        first, second = pool(torch.from_numpy(x)), pool(torch.from_numpy(x))
        torch.manual_seed(0)
        assert np.array_equal(pool(torch.from_numpy(x)), first)
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("channels", [3, 32])
def test_results_keep_the_channels_last(axes, channels):
    x = torch.zeros(2, channels, *[7] * axes).contiguous(memory_format=LAST[axes])
    out, indices = FORWARD[axes](x, 2, output_size=4, return_indices=True)
    for result in out, indices, BACKWARD[axes](out, indices, x.shape):
        assert result.is_contiguous(memory_format=LAST[axes])


def test_out_may_overlap_an_input():
    x = np.random.default_rng(6).standard_normal((2, 40, 40), np.float32)
    want, indices = tw.fractional_max_pool2d(x, 3, output_size=30, seed=1, return_indices=True)
    out = x[:, 10:, 10:]
    assert tw.fractional_max_pool2d(x, 3, output_size=30, seed=1, out=out) is out
    assert np.array_equal(out, want)
    gradient = tw.fractional_max_pool2d_backward(want, indices, x.shape)
    assert np.array_equal(tw.fractional_max_pool2d_backward(out, indices, x.shape, out=x), gradient)


@pytest.mark.parametrize("stride", [1, 7, 150])
def test_long_sums_are_accurate(stride):
    """One index recurs among those of a forward pass, too often for a sum in f32."""
    x = np.zeros((1, 1000, 1000), np.float32)
    grad, indices = tw.fractional_max_pool2d(x, 2, output_size=700, seed=1, return_indices=True)
    grad[...] = 0.1
    indices.reshape(-1)[::stride] = 500_500
    want = np.bincount(indices.ravel(), grad.ravel().astype(np.float64), x.size)
    got = tw.fractional_max_pool2d_backward(grad, indices, x.shape)
    np.testing.assert_allclose(got.ravel(), want, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"kernel_size": 0}, ValueError, "kernel_size must be positive, got 0"),
        ({"kernel_size": (2, 2)}, ValueError, "kernel_size must have 1 or 3 items"),
        ({"kernel_size": 2**63 - 1}, ValueError, "at most x's side"),
        ({"kernel_size": 1.5}, TypeError, "kernel_size must be integers"),
        ({"output_size": (3, 6, 3)}, ValueError, r"6 \+ 2 - 1 and 6 along H"),
        ({"output_size": -1}, ValueError, "must not be negative"),
        ({"output_size": None}, ValueError, "got neither"),
        ({"output_ratio": 0.5}, ValueError, "got both"),
        ({"output_size": None, "output_ratio": math.nan}, ValueError, "from 0 to 1"),
        ({"output_size": None, "output_ratio": 1}, ValueError, "at most x's side"),
        ({"samples": np.zeros((2, 3, 2))}, ValueError, "samples must be f64:2x3x3"),
        ({"samples": np.zeros((3, 3))}, ValueError, "samples must be f64:2x3x3"),
        ({"samples": np.full((2, 3, 3), 1 + 1e-12)}, ValueError, "samples must be from 0 to 1"),
        ({"samples": np.full((2, 3, 3), -0.5, np.float16)}, ValueError, "got -0.5"),
        ({"samples": np.full((2, 3, 3), np.nan, np.float32)}, ValueError, "got nan"),
        ({"index_dtype": "float32"}, TypeError, "index_dtype must be i32 or i64"),
        ({"window_math": "half"}, ValueError, "float32 or input"),
        ({"x": np.zeros((6, 6, 6), np.float32)}, ValueError, "x must have the axes"),
        ({"x": np.zeros((2, 3, 6, 6, 6), np.int32)}, TypeError, "x must be"),
    ],
)
def test_bad_arguments_write_nothing(options, error, words):
    out = np.full((2, 3, 3, 3, 3), 7, np.float32)
    good = {"x": np.zeros((2, 3, 6, 6, 6), np.float32), "kernel_size": 2, "output_size": 3}
    with pytest.raises(error, match=words):
        tw.fractional_max_pool3d(**good | options, out=out)
    assert (out == 7).all()


def test_limits_of_the_narrow_types():
    wide = np.broadcast_to(np.float16(0), (1, 2**16, 2**16))
    with pytest.raises(ValueError, match="index_dtype must be i64"):
        tw.fractional_max_pool2d(wide, 1, output_size=2, return_indices=True, index_dtype="int32")
    with pytest.raises(ValueError, match="starts that fit f16"):
        tw.fractional_max_pool2d(wide, 1, output_size=2, window_math="input")
    _, indices = tw.fractional_max_pool2d(wide, 1, output_size=2, return_indices=True)
    assert indices.ravel().tolist() == [0, 2**16 - 1, 2**32 - 2**16, 2**32 - 1]


@pytest.mark.parametrize("side", [3, 40, 301])
@pytest.mark.parametrize(
    ("dtype", "bad"),
    [(np.int32, -1), (np.int32, 160_000), *((np.int64, i) for i in (-1, 160_000, 2**32, -(2**63)))],
)
def test_an_index_outside_the_plane_writes_nothing(side, dtype, bad):
    grad, out = np.ones((2, side, side), np.float32), np.full((2, 400, 400), 7, np.float32)
    for place in 0, side * side - 1, grad.size - 1:
        indices = np.full(grad.shape, 159_999, dtype)
        indices.flat[place] = bad
        with pytest.raises(IndexError, match=f"got {bad} at element {place}$"):
            tw.fractional_max_pool2d_backward(grad, indices, out.shape, out=out)
    assert (out == 7).all()


@pytest.mark.parametrize(
    ("indices", "shape", "error", "words"),
    [
        ((2, 3, 4), (2, 5, 5), ValueError, "indices must have grad's shape"),
        ((2, 3, 3), (3, 5, 5), ValueError, "batch and channels"),
        ((2, 3, 3), (1, 2, 5, 5), ValueError, "batch and channels"),
        ((2, 3, 3), (2, -5, 5), ValueError, "no negative length"),
        ((2, 3, 3), (2, 2**40, 2**40), ValueError, "at most 2\\^44"),
        ((2, 3, 3), (2, 0, 5), IndexError, "a plane of 0 elements"),
    ],
)
def test_bad_backward_shapes(indices, shape, error, words):
    with pytest.raises(error, match=words):
        tw.fractional_max_pool2d_backward(np.ones((2, 3, 3)), np.zeros(indices, np.int64), shape)
