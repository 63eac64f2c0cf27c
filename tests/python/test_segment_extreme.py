import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ml_dtypes import bfloat16, finfo
from numpy.testing import assert_array_equal

import tilewright as tw
from tilewright.compare.case import Case, Line

FLOATS = [np.float32, np.float16, bfloat16, np.float64]
TYPES = [*FLOATS, np.int32, np.int64]
NAN, INF = np.nan, np.inf


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("reduce", [tw.segment_max, tw.segment_min])
def test_nan_of_either_sign_wins_in_every_order(dtype, reduce):
    for values in itertools.permutations([1, NAN, 3, -NAN]):
        out, index = reduce(np.array(values, dtype), [0] * 4, return_indices=True)
        assert np.isnan(out[0])
        assert index[0] == np.isnan(values).argmax()


@pytest.mark.parametrize("dtype", FLOATS)
def test_negative_values_zeros_and_infinities(dtype):
    assert tw.segment_max(np.array([-0.1, -0.3], dtype), [0, 0])[0] == dtype(-0.1)
    for zeros in itertools.permutations([0.0, -0.0]):
        assert not np.signbit(tw.segment_max(np.array(zeros, dtype), [0, 0])[0])
        assert np.signbit(tw.segment_min(np.array(zeros, dtype), [0, 0])[0])
    for fill, empty in [(None, -INF), (7, 7), ("finite", float(finfo(dtype).min))]:
        out, index = tw.segment_max(
            np.full(2, -INF, dtype), [0, 0], 2, fill=fill, return_indices=True
        )
        assert out.astype(float).tolist() == [-INF, empty]
        assert index.tolist() == [0, -1]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_an_integer_limit_is_not_taken_for_an_empty_segment(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    data = np.array([low, high, high - 1], dtype)
    assert tw.segment_max(data, [0, 1, 1], 3, fill=5).tolist() == [low, high, 5]
    assert tw.segment_min(data, [0, 1, -1], 3, fill=5).tolist() == [low, high, 5]
    assert tw.segment_min(data, [0, 1, 1], 3).tolist() == [low, high - 1, high]


@pytest.mark.parametrize("dtype", TYPES)
def test_no_rows_give_rows_of_fill(dtype):
    assert_array_equal(tw.segment_max(np.zeros((0, 3), dtype), [], 6, fill=2), np.full((6, 3), 2))
    assert tw.segment_max(np.zeros((0, 3), dtype), []).shape == (0, 3)


@given(st.data())
def test_ours_and_the_reference_agree_with_numpy(data):
    dtype = data.draw(st.sampled_from(["f32", "f16", "bf16", "f64", "i32", "i64"]))
    name, ufunc = data.draw(st.sampled_from([("max", np.maximum), ("min", np.minimum)]))
    shape = data.draw(st.lists(st.integers(1, 9), min_size=1, max_size=4))
    prefix, segments = data.draw(st.integers(1, len(shape))), data.draw(st.integers(1, 20))
    view = data.draw(st.sampled_from(["", ":transposed", ":stepped", ":reversed"]))
    text = (
        f"segment_{name} data={dtype}:{'x'.join(map(str, shape))}:integers:special{view} "
        f"ids=i32:{'x'.join(map(str, shape[:prefix]))}:-1..{segments - 1} "
        f"num_segments={segments} fill=3 return_indices=true"
    )
    case = Case(Line(text), data.draw(st.integers(0, 1000)))
    out, index = case.function(**case.inputs, **case.attributes)
    assert case.judge((out, index)) is None
    ids = case.inputs["ids"].reshape(-1)
    wide = np.int64 if dtype[0] == "i" else np.float64
    rows = case.inputs["data"].astype(wide).reshape(len(ids), -1)
    out, index = out.astype(wide).reshape(segments, -1), index.reshape(segments, -1)
    for segment in range(segments):
        mine = ids == segment
        assert_array_equal(out[segment], ufunc.reduce(rows[mine]) if mine.any() else 3)
        if mine.any():
            assert_array_equal(rows[index[segment], np.arange(rows.shape[1])], out[segment])
        assert_array_equal(
            ids[index[segment]] if mine.any() else index[segment] + 1, segment * mine.any()
        )


@pytest.mark.parametrize("shape", [(50,), (50_000,), (3000, 200)])
@pytest.mark.parametrize("segments", [7, 40_000])
@pytest.mark.parametrize("ordered", [False, True])
def test_a_bad_id_is_named_and_nothing_is_written(shape, segments, ordered):
    ids = np.random.default_rng(0).integers(0, segments, shape[0])
    ids = np.sort(ids) if ordered else ids
    ids[-1] = 2**40 + segments
    out = np.full((segments, *shape[1:]), 5, np.float32)
    with pytest.raises(IndexError, match=rf"\({segments}\), got {ids[-1]} at row {shape[0] - 1}$"):
        tw.segment_max(np.ones(shape, np.float32), ids, segments, out=out)
    assert (out == 5).all()


X, IDS = np.ones((4, 2), np.float32), np.arange(4)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "words"),
    [
        ((X, IDS, 2**63 - 1), {}, ValueError, "num_segments must be from 0 to 2"),
        ((X, IDS, 2**44), {}, ValueError, "out must have at most 2"),
        ((X, IDS, 2**64), {}, ValueError, "must fit 64 bits"),
        ((X, IDS, 2**42), {}, MemoryError, "cannot allocate"),
        ((X, IDS + 2**62), {}, ValueError, "ids must be below"),
        ((X, IDS, -1), {}, ValueError, "must be from 0 to"),
        ((X, IDS, 0), {}, IndexError, "got 0 at row 0"),
        ((X[:, :0], IDS, 2), {}, IndexError, "got 2 at row 2"),
        ((X, IDS, 4.0), {}, TypeError, "num_segments must be an integer"),
        ((X, IDS[:3]), {}, ValueError, "prefix of data's, got i64:3 and f32:4x2"),
        ((X, IDS.astype(float)), {}, TypeError, "ids must be i32 or i64, got f64"),
        ((X.astype(np.int8), IDS), {}, TypeError, "data must be f32, f16, bf16, f64, i32 or i64"),
        ((X, IDS), {"fill": "lowest"}, ValueError, "fill must be a number or finite"),
        ((X.astype(np.int32), IDS), {"fill": 0.5}, ValueError, "an integer that fits i32"),
        ((X.astype(np.int32), IDS), {"fill": 2**31}, ValueError, "an integer that fits i32"),
        ((X, IDS), {"out": np.ones((4, 3), np.float32)}, ValueError, "out must be f32:4x2"),
        ((X, IDS), {"out": np.ones((4, 2))}, TypeError, "out must be f32:4x2, got f64:4x2"),
    ],
)
def test_bad_arguments(arguments, options, error, words):
    with pytest.raises(error, match=words):
        tw.segment_max(*arguments, **options)
