"""Print seeded cases for the element-wise operators."""

import itertools
import math
import random

rng = random.Random(1)
FLOATS = ["f32", "f16", "bf16", "f64"]
TYPES = [*FLOATS, "i8", "u8", "i32", "i64"]
LAYOUTS = ["sliced", "stepped", "transposed", "reversed", "channels_last"]


def log_uniform(low, high):
    return int(math.exp(rng.uniform(math.log(low), math.log(high + 1))))


def shape_of(count, inner=None):
    """One to five axes, with at most `count` elements."""
    shape = [inner or log_uniform(1, count)]
    for _ in range(rng.choice([0, 1, 1, 2, 3]) if inner is None else rng.choice([0, 1])):
        shape.append(log_uniform(1, max(1, count // math.prod(shape))))
    return [max(1, count // math.prod(shape)), *reversed(shape)]


def part_of(shape):
    """A shape that broadcasts to this one."""
    part = [rng.choice([1, length, length]) for length in shape]
    return part[rng.choice([0, 0, rng.randint(0, len(part))]) :]


def tensor(name, dtype, shape, values=None):
    values = rng.choice(["", "", ":special", ":nonfinite"]) if values is None else values
    view = rng.choice([""] * 9 + [f":{layout}" for layout in [*LAYOUTS, "broadcast"]])
    return f"{name}={dtype}:{'x'.join(map(str, shape)) or 'scalar'}{values}{view}"


def case(*words):
    print(*filter(None, words), *rng.choice([[]] * 15 + [[f"out={each}"] for each in LAYOUTS]))


def beside(dtype, types):
    return dtype if rng.random() < 0.75 else rng.choice(types)


def pair(dtype, types, shape):
    first = shape if rng.random() < 0.6 else part_of(shape)
    second = part_of(shape)
    if first != shape and len(first) == len(shape):  # both sides broadcast
        second = [
            rng.choice([1, n]) if own == n else n for own, n in zip(first, shape, strict=True)
        ]
    operands = [(dtype, first), (beside(dtype, types), second)]
    rng.shuffle(operands)
    return operands


def add(shape):
    a, b = pair(rng.choice(TYPES), TYPES, shape)
    case("add", tensor("a", *a), tensor("b", *b))


def hypot(shape):
    a, b = pair(rng.choice(FLOATS), FLOATS, shape)
    case("hypot", tensor("a", *a), tensor("b", *b))


def hypot_backward(shape):
    a, b = pair(rng.choice(FLOATS), FLOATS, shape)
    axes = itertools.zip_longest(reversed(a[1]), reversed(b[1]), fillvalue=1)
    whole = [max(lengths) for lengths in axes][::-1]
    values = rng.choice(["", "", "", ":special"])
    grad = tensor("grad", a[0], rng.choice([whole, whole, part_of(whole)]), values)
    layout = rng.choice(["", "", "", f"grad_b={rng.choice(LAYOUTS)}"])
    case("hypot_backward", grad, tensor("a", *a, values), tensor("b", *b, values), layout)


def bce(shape, backward=False):
    dtype, reduction = rng.choice(FLOATS), rng.choice(["none", "mean", "sum"])
    logits = rng.choice(["", ":-20..20", ":-200..200", *[":special"] * (reduction == "none")])
    words = [
        tensor("logits", dtype, shape, logits),
        tensor("target", beside(dtype, FLOATS), shape, rng.choice(["", ":integers:0..1"])),
    ]
    for name in ["weight", "pos_weight", *["grad"] * backward]:
        if name == "grad" or rng.random() < 0.4:
            words.append(tensor(name, beside(dtype, FLOATS), part_of(shape), ""))
    case("bce_with_logits" + "_backward" * backward, *words, f"reduction={reduction}")


def bce_backward(shape):
    bce(shape, backward=True)


def relu(shape):
    dtype = rng.choice(TYPES)
    if dtype in FLOATS and rng.random() < 0.5:
        grad = tensor("grad", beside(dtype, FLOATS), rng.choice([shape, part_of(shape)]))
        case("relu_backward", grad, tensor("y", dtype, shape))
    else:
        case("relu", tensor("x", dtype, shape))


OPERATORS = [add, hypot, hypot_backward, bce, bce_backward, relu]

# Every innermost length up to and past a step, where tails and permutes change.
for inner in [*range(1, 36), 63, 64, 65, 129]:
    for operator in [add, add, hypot_backward, rng.choice(OPERATORS)]:
        operator(shape_of(log_uniform(100, 3000), inner))

for operator in OPERATORS:
    for _ in range(12):
        operator(shape_of(log_uniform(1, 5000)))
    # Sizes at which tiles have edges, and the work is shared out.
    for _ in range(3):
        operator(shape_of(log_uniform(20_000, 80_000)))
    operator([])

for source, result in itertools.product(TYPES, TYPES):
    wide = {"i32": ":-2147483648..2147483647", "i64": ":-9e15..9e15"}.get(source, "")
    values = rng.choice([":-300..300", ":-6e4..6e4"]) if source in FLOATS else wide
    x = tensor("x", source, shape_of(log_uniform(100, 1500)), values + ":special")
    case("cast", x, f"dtype={result}")

print("add a=f32:0x3 b=f32:3")
print("hypot a=bf16:2x1x2x1x2x1x2x3:channels_last b=f32:3x1x3x1x3x2x1:transposed")
print("hypot_backward grad=f32:0x3 a=f32:0x1 b=f16:3")
print("bce_with_logits logits=f32:0 target=f32:0")
print("bce_with_logits logits=bf16:4x0 target=bf16:4x0 reduction=sum")
print("bce_with_logits_backward grad=f32:scalar logits=f32:0 target=f32:0")

# Each way to gather a tile, for each size of element.
for dtype in ["i8", "f16", "f32", "i64"]:
    for shape in ["700x2", "300x3", "100x8", "3x301", "7x70", "9x33", "70x90", "3x5x67"]:
        for layout in ["sliced", "stepped", "transposed", "reversed"]:
            print(f"add a={dtype}:{shape} b={dtype}:{shape}:{layout}")

# Sums whose cells are cut into parts, and whose last cell is smaller than the others.
print("hypot_backward grad=f32:70x2100 a=f32:70x1 b=f64:2100 grad_b=stepped")
print("hypot_backward grad=f16:3x9000x2 a=f16:3x1x2 b=f16:9000x1")

# NaNs of both signs meet, and the result's bits must not depend on where a step begins.
print("add a=f32:30011:special b=f32:30011:special")
print("bce_with_logits logits=f32:2x15008:special target=f32:2x15008 reduction=none out=sliced")
