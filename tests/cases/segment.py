"""Print seeded cases for the segment operators."""

import math
import random

rng = random.Random(1)
FLOATS = ["f32", "f16", "bf16", "f64"]
TYPES = [*FLOATS, "i32", "i64"]
VIEWS = ["", "", "", "", ":sliced", ":stepped", ":transposed", ":reversed", ":broadcast"]
VALUES = ["", "", ":special", ":nonfinite", ":integers", ":integers:special"]


def log_uniform(low, high):
    return int(math.exp(rng.uniform(math.log(low), math.log(high + 1))))


def tensor(dtype, *shape, values=None):
    sizes = "x".join(str(size) for size in shape if size != "")
    return f"{dtype}:{sizes}{rng.choice(VALUES) if values is None else values}{rng.choice(VIEWS)}"


def indices(rows, lowest, limit):
    fill = rng.choice(["uniform", "sorted", "skewed", "equal"])
    extra = rng.choice([""] * 5 + [":stepped", ":prepared"])
    return f"{rng.choice(['i32', 'i64'])}:{rows}:{fill}:{lowest}..{limit - 1}{extra}"


def emit(name, rows, segments, *words):
    lowest = rng.choice([0, 0, -1, -segments - 1]) if segments else -1
    out = rng.choice([""] * 10 + ["out=transposed", "out=sliced"])
    ids = f"ids={indices(rows, lowest, segments)} num_segments={segments}"
    print(name, ids, *filter(None, [*words, out]))


def extreme(dtype, rows, width, segments):
    name, data = rng.choice(["segment_max", "segment_min"]), tensor(dtype, rows, width)
    fill = rng.choice(["", "", "fill=finite", "fill=3"])
    emit(name, rows, segments, f"data={data}", fill, rng.choice(["", "", "return_indices=true"]))


def arithmetic(dtype, rows, width, segments):
    name = rng.choice(["sum", "sum", "prod"] + ["mean"] * (dtype in FLOATS))
    emit(f"segment_{name}", rows, segments, f"data={tensor(dtype, rows, width)}")


def composed(dtype, rows, width, segments):
    dtype = dtype if dtype in FLOATS else rng.choice(FLOATS)
    name = rng.choice(["max", "min", "sum", "mean", "prod", "softmax", None, None])
    data = tensor(dtype, rows, width)
    if not name:
        emit("segment_softmax", rows, segments, f"data={data}")
    elif name == "softmax":
        grad = tensor(dtype, rows, width, values="")
        emit("segment_softmax_backward", rows, segments, f"grad={grad} y={data}")
    else:
        grad = tensor(dtype, segments, width, values=rng.choice(["", ":nonfinite"]))
        emit(f"segment_{name}_backward", rows, segments, f"grad={grad} data={data}")


def gather(dtype, rows, width, segments):
    backward, nodes = dtype in FLOATS and rng.random() < 0.6, log_uniform(1, max(1, segments) * 2)
    heads = rng.choice(["", "", 1, 2, 3]) if width != "" else ""
    values = rng.choice(["", ":integers", ":nonfinite"]) if dtype in FLOATS else ""
    other = rng.choice([dtype] * 3 + ["i32"] + FLOATS * (dtype in FLOATS))
    weight = rng.choice([None, other, other])
    result = dtype
    if weight in FLOATS and weight != dtype:
        result = "f64" if "f64" in (dtype, weight) else "f32"
    weight_values = values if weight in FLOATS else ":integers"
    emit(
        "gather_reduce" + "_backward" * backward,
        rows,
        segments,
        f"grad={tensor(result, segments, heads, width, values=values)}" * backward,
        f"x={tensor(dtype, nodes, heads, width, values=values)} src={indices(rows, 0, nodes)}",
        weight and f"weight={tensor(weight, rows, heads, values=weight_values)}",
        f"reduce={rng.choice(['sum', 'max', 'min'] + ['mean'] * (dtype in FLOATS))}",
    )


for case in (extreme, arithmetic, composed, gather):
    # Every width up to and past a vector of the narrowest type, where tails and pitches change.
    for width in range(1, 36):
        for dtype in rng.sample(TYPES, 2):
            case(dtype, log_uniform(1, 1500), width, log_uniform(1, 300))
    for dtype in TYPES:
        # Sizes at which the work is shared out, buckets are split, and rows are cut into blocks.
        for _ in range(4):
            width = log_uniform(1, 9000)
            most = (30_000 if case is gather else 100_000) // width + 4
            case(dtype, log_uniform(most // 4, most), width, log_uniform(1, most))
        case(dtype, log_uniform(1000, 40_000), "", log_uniform(1, 40_000))
        case(dtype, 20_000, rng.choice([1, 2, 3]), 3)
        case(dtype, 0, 3, 6)
        case(dtype, 5, 0, 3)
        case(dtype, 5, 2, 0)

print("segment_max data=f32:scalar ids=i32:scalar")
print("segment_sum data=f32:4x3 ids=i64:scalar:2")
print("segment_softmax data=f16:7x5x3x4 ids=i64:7x5")
print("segment_min data=bf16:2x3x2x2x2x2x2x3:channels_last ids=i32:2x3x2:transposed")
# Operands that outgrow the cache are stored past it.
print("segment_max data=f64:300x1301 ids=i32:300 num_segments=3300 fill=0")
