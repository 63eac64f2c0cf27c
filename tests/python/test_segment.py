"""Sums, means, products and softmax; the family's gradients; gather_reduce; SegmentIndex."""

import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

import tilewright as tw
from tilewright.compare.case import Case, Line
from tilewright.compare.family import family_of

NAN, INF = np.nan, np.inf
NAMES = ["max", "min", "sum", "mean", "prod", "softmax"]


def test_the_bf16_mean_of_zeros_and_ones_is_a_half():
    assert tw.segment_mean((np.arange(512) % 2).astype(bfloat16), np.zeros(512, int))[0] == 0.5


@pytest.mark.parametrize("others", [0, 1])
def test_twenty_million_ones_sum_exactly(others):
    ids = np.zeros(20_000_000 + others * 200_000, np.int32)
    ids[::101] = others  # which keeps any tile from being one run
    assert tw.segment_sum(np.ones(len(ids), np.float32), ids)[0] == 2e7


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize("width", [1, 3, 20])
def test_long_sums_of_equal_terms_do_not_drift(dtype, tolerance, width):
    data, ids = np.broadcast_to(dtype(0.1), (4_000_000, width)), np.arange(4_000_000) % 2
    assert_allclose(tw.segment_sum(data, ids), 2e6 * float(dtype(0.1)), rtol=tolerance)


@pytest.mark.parametrize(
    "dtype", [np.float32, np.float16, bfloat16, np.float64, np.int32, np.int64]
)
@pytest.mark.parametrize("shape", [(9000, 1, 40), (9000, 5, 9000), (3000, 37, 25), (900, 300, 700)])
def test_sums_of_small_integers_are_exact(dtype, shape):
    rows, width, segments = shape
    rng = np.random.default_rng(0)
    data, ids = rng.integers(-3, 4, (rows, width)), rng.integers(0, segments, rows)
    want = np.zeros((segments, width), int)
    np.add.at(want, ids, data)
    for order in (slice(None), np.argsort(ids)):
        assert_array_equal(tw.segment_sum(data[order].astype(dtype), ids[order], segments), want)


def test_empty_segments_dropped_rows_and_wrapping():
    data, ids = np.array([2.0, 4.0, 7.0]), [0, 0, -1]
    assert tw.segment_sum(data, ids, 2).tolist() == [6, 0]
    assert tw.segment_mean(data, ids, 2).tolist() == [3, 0]
    assert tw.segment_prod(data, ids, 2).tolist() == [8, 1]
    assert tw.segment_softmax([5.0, 5.0, NAN], ids).tolist() == [0.5, 0.5, 0]
    assert tw.segment_sum(np.array([2**31 - 1, 1], np.int32), [0, 0])[0] == -(2**31)
    assert tw.segment_prod(np.array([2**62, 6]), [0, 0])[0] == -(2**63)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16, np.float64])
@pytest.mark.parametrize(
    ("data", "want"),
    [
        ([2, 0, 3], [0, 6, 0]),
        ([2, 0, 0], [0, 0, 0]),
        ([2, -INF, 3], [-INF, 6, -INF]),
        ([NAN, INF, -1], [-INF, NAN, NAN]),
        ([0, INF, 5], [INF, 0, NAN]),
    ],
)
def test_the_gradient_of_a_product_is_the_product_of_the_others(dtype, data, want):
    got = tw.segment_prod_backward(np.ones(1, dtype), np.array(data, dtype), [0, 0, 0])
    assert_array_equal(got.astype(float), want)


def test_tied_maxima_share_the_gradient():
    got = tw.segment_max_backward([6.0, 1.0, 9.0], [4.0, 1.0, 4.0, 4.0, NAN, 2.0], [0] * 4 + [1, 1])
    assert got.tolist() == [2, 0, 2, 2, 1, 0]


def by_torch(name, rows, ids, segments):
    """Reduce segment by segment, with PyTorch's plainest operators."""
    if name == "softmax":
        out = rows * 0
        for segment in range(segments):
            out[ids == segment] = rows[ids == segment].softmax(0)
        return out
    empty = {"max": -INF, "min": INF, "prod": 1}.get(name, 0)
    function = getattr(torch, {"max": "amax", "min": "amin"}.get(name, name))
    parts = [rows[ids == segment] for segment in range(segments)]
    return torch.stack([function(part, 0) if len(part) else part.sum(0) + empty for part in parts])


def draw_problem(data):
    generator = torch.Generator().manual_seed(data.draw(st.integers(0, 2**31)))
    rows, segments = data.draw(st.integers(1, 60)), data.draw(st.integers(1, 30))

    def values(*shape):  # halves, so that there are ties and zeros
        return torch.randint(-4, 5, shape, generator=generator).double() / 2

    def indices(lowest, limit):
        return torch.randint(lowest, limit, (rows,), generator=generator)

    return rows, segments, values, indices


@pytest.mark.parametrize("name", NAMES)
@given(st.data())
def test_values_and_gradients_agree_with_pytorch(name, data):
    rows, segments, values, indices = draw_problem(data)
    x, ids = (
        values(rows, *data.draw(st.lists(st.integers(1, 9), max_size=2))),
        indices(-1, segments),
    )
    leaf = x.clone().requires_grad_()
    want = by_torch(name, leaf, ids, segments)
    ids = tw.SegmentIndex(ids, segments) if data.draw(st.booleans()) else ids
    got, grad = getattr(tw, f"segment_{name}")(x, ids, segments), values(*want.shape)
    assert_allclose(got, want.detach(), rtol=1e-12)
    saved = got if name == "softmax" else x
    gradient = getattr(tw, f"segment_{name}_backward")(grad, saved, ids, segments)
    assert_allclose(gradient, torch.autograd.grad(want, leaf, grad)[0], rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min"])
@given(st.data())
def test_gather_reduce_agrees_with_pytorch(reduce, data):
    edges, segments, values, indices = draw_problem(data)
    nodes, heads, width = (data.draw(st.integers(1, most)) for most in (20, 3, 19))
    floats = [values(nodes, heads, width), values(edges, *[heads][: data.draw(st.integers(0, 1))])]
    floats = floats[: data.draw(st.integers(1, 2))]
    src, ids = indices(0, nodes), indices(-data.draw(st.integers(0, 1)), segments)
    leaves = [each.clone().requires_grad_() for each in floats]
    messages = leaves[0][src] * (leaves[1].reshape(edges, -1, 1) if leaves[1:] else 1)
    want = by_torch(reduce, messages, ids, segments)
    if data.draw(st.booleans()):
        src, ids = tw.SegmentIndex(src, nodes), tw.SegmentIndex(ids, segments)
    options = {"weight": floats[1] if floats[1:] else None, "reduce": reduce}
    assert_allclose(tw.gather_reduce(floats[0], src, ids, segments, **options), want.detach())
    grad = values(*want.shape)
    got = tw.gather_reduce_backward(grad, floats[0], src, ids, **options)
    wanted = torch.autograd.grad(want, leaves, grad)
    for ours, theirs in zip(got if floats[1:] else [got], wanted, strict=True):
        assert_allclose(ours, theirs, rtol=1e-12, atol=1e-13)


def test_gather_reduce_promotes_and_gives_each_gradient_its_inputs_type():
    x, weight = np.array([[1, 2], [3, 4]], bfloat16), np.array([0.5, 257], np.float32)
    out = tw.gather_reduce(x, [1, 0], [0, 0], weight=weight)
    assert_array_equal(out, np.array([[258.5, 516]], np.float32), strict=True)
    grad_x, grad_weight = tw.gather_reduce_backward(out / out, x, [1, 0], [0, 0], weight=weight)
    assert_array_equal(grad_x, np.array([[256, 256], [0.5, 0.5]], bfloat16), strict=True)
    assert_array_equal(grad_weight, np.array([7, 3], np.float32), strict=True)


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
@pytest.mark.parametrize("grad", ["", "_backward grad=f32:1000x8x32"])
def test_gather_reduce_stores_no_messages(command, reduce, grad):
    call = (
        f"gather_reduce{grad} x=f32:1000x8x32 src=i64:4000000 ids=i64:4000000 "
        f"weight=f32:4000000x8 num_segments=1000 reduce={reduce} --workers 8"
    )
    workspace = int(command("explain", *call.split()).stdout.split("workspace: ")[1].split()[0])
    assert workspace < 4_000_000 * 32  # bytes an edge, where one message takes 1024


def test_a_segment_index_owns_its_ids():
    ids = np.array([[2, 0], [2, -1]], np.int32)
    index, data = tw.SegmentIndex(ids.T, 5), np.array([[1.0, 2.0], [4.0, 8.0]])
    ids[:] = 0
    for each in (index, pickle.loads(pickle.dumps(index))):
        assert tw.segment_sum(data, each).tolist() == [4, 0, 3, 0, 0]
    assert repr(index) == "SegmentIndex(shape=(2, 2), num_segments=5)"
    assert not index.ids.flags.writeable
    assert tw.SegmentIndex([3, 1]).num_segments == 4


X, IDS = np.ones((3, 2), np.float32), [0, 1, 1]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: tw.segment_mean(X.astype(int), IDS), TypeError, "data must be f32"),
        (lambda: tw.segment_softmax(X, IDS, 1), IndexError, "got 1 at row 1"),
        (lambda: tw.segment_sum_backward(X[:1], X, IDS), IndexError, "got 1 at row 1"),
        (lambda: tw.segment_sum_backward(X, X, IDS, 2), ValueError, "grad must be f32:2x2"),
        (lambda: tw.segment_max_backward(X.astype(float), X, IDS), TypeError, "grad must be f32"),
        (lambda: tw.gather_reduce(X, [0, 3, 1], IDS), IndexError, r"rows of x \(3\), got 3 at"),
        (lambda: tw.gather_reduce(X, [0, -1, 1], IDS), IndexError, "at least 0"),
        (lambda: tw.gather_reduce(X, IDS, IDS, 1, weight=X), IndexError, "ids must be below"),
        (lambda: tw.gather_reduce(X, [0, 1], IDS), ValueError, "vectors of one length"),
        (lambda: tw.gather_reduce(X, IDS, IDS, weight=np.ones((3, 3))), ValueError, "weight must"),
        (lambda: tw.gather_reduce(X, IDS, IDS, reduce="prod"), ValueError, "sum, mean, max or min"),
        (lambda: tw.gather_reduce(X.astype(int), IDS, IDS, reduce="mean"), TypeError, "a float"),
        (lambda: tw.gather_reduce(X, tw.SegmentIndex(IDS), IDS), ValueError, "for 3 segments"),
        (lambda: tw.segment_sum(X, tw.SegmentIndex(IDS), 3), ValueError, "for 3 segments, got 2"),
        (lambda: tw.segment_sum(X, IDS, out=tw.SegmentIndex(IDS)), TypeError, "array to write"),
        (lambda: tw.SegmentIndex(IDS, 1), IndexError, "SegmentIndex: ids must be below"),
        (lambda: tw.SegmentIndex(X), TypeError, "ids must be i32 or i64"),
        (lambda: tw.SegmentIndex(IDS, 2**63 - 1), ValueError, "from 0 to 2"),
        (lambda: tw.SegmentIndex(IDS, 1.5), TypeError, "must be an integer"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_softmax_in_place():
    data = np.log(np.array([1.0, 3.0, 5.0]))
    assert_allclose(tw.segment_softmax(data, [0, 0, 1], out=data), [0.25, 0.75, 1])


IDS_TEXT = "ids=i64:40 num_segments=5"
EDGES = f"x=f64:60x3 src=i64:40 weight=f64:40 {IDS_TEXT}"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "text",
    [
        *(f"segment_{name} data=f64:40x3 {IDS_TEXT}" for name in NAMES),
        *(f"segment_{name}_backward grad=f64:5x3 data=f64:40x3 {IDS_TEXT}" for name in NAMES[:4]),
        f"segment_softmax_backward grad=f64:40x3 y=f64:40x3 {IDS_TEXT}",
        f"gather_reduce {EDGES} reduce=mean",
        f"gather_reduce_backward grad=f64:5x3 {EDGES}",
    ],
)
def test_the_peers_compute_what_the_reference_does(text):
    import jax

    case = Case(Line(text))
    with jax.enable_x64(True):
        for name, peer in family_of(case.operator).peers.items():
            for label, call in peer(case):
                results = call()
                results = results if isinstance(results, tuple) else (results,)
                assert case.judge(tuple(map(np.asarray, results))) is None, (name, label)
