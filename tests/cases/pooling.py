"""Print seeded cases for fractional max pooling, forward and backward."""

import math
import random

rng = random.Random(5)
TYPES = ["f32", "f16", "bf16", "f64"]
LAST = ":channels_last"
VIEWS = ["", "", "", LAST, LAST, ":sliced", ":stepped", ":transposed", ":reversed", ":broadcast"]


def log_uniform(low, high):
    return int(math.exp(rng.uniform(math.log(low), math.log(high + 1))))


def joined(separator, numbers):
    return separator.join(map(str, numbers))


def draw_axes(sides, widest=5):
    windows = [rng.randint(1, min(widest, side)) for side in sides]
    most = [side - window + 1 for side, window in zip(sides, windows, strict=True)]
    return windows, [rng.choice([n, rng.randint(1, n), rng.randint(1, n)]) for n in most]


def forward(dtype, planes, sides, view, axes=None):
    windows, outputs = axes or draw_axes(sides)
    values = rng.choice(["", ":special", ":nonfinite", ":integers", ":integers:special"])
    samples = f"samples={rng.choice(TYPES)}:{joined('x', [*planes, len(sides)])}"
    words = [
        f"fractional_max_pool{len(sides)}d x={dtype}:{joined('x', planes + sides)}{values}{view}",
        f"kernel_size={joined(',', windows)} output_size={joined(',', outputs)}",
        rng.choice([samples, samples, f"{samples}:integers:0..1", f"{samples}:stepped", "seed=7"]),
        rng.choice(["", "return_indices=true", "return_indices=true index_dtype=i32"]),
        rng.choice(["", "window_math=input"]),
        rng.choice([""] * 10 + ["out=transposed", "out=sliced"]),
    ]
    print(*filter(None, words))


def backward(dtype, planes, sides, view, outputs=None, places=None):
    """Small integers add exactly, so a dropped or doubled term cannot hide in the tolerance."""
    shape = joined("x", planes + (outputs or draw_axes(sides)[1]))
    values = rng.choice(["", ":special", ":nonfinite", ":integers", ":integers", ":integers"])
    if places is None:
        places = rng.choice(["", "", "", ":uniform", ":sorted", ":skewed", ":equal"])
    words = [
        f"fractional_max_pool{len(sides)}d_backward grad={dtype}:{shape}{values}{view}",
        f"indices={rng.choice(['i32', 'i64'])}:{shape}{places}{rng.choice([view] * 5 + [''])}",
        f"input_shape={joined(',', planes + sides)}",
        rng.choice([""] * 12 + ["out=transposed", "out=sliced"]),
    ]
    print(*filter(None, words))


for dtype in TYPES:
    for case in forward, backward:
        # Widths and channel counts on both sides of every vector's length.
        for _ in range(16):
            sides = [log_uniform(1, 9) for _ in range(rng.choice([1, 2]))] + [log_uniform(1, 90)]
            planes = [*rng.choice([[], [1], [2]]), log_uniform(1, 4)]
            case(dtype, planes, sides, rng.choice(VIEWS))
        for channels in rng.sample(range(2, 36), 5):
            sides = [rng.randint(2, 8) for _ in range(rng.choice([2, 3]))]
            case(dtype, [rng.randint(1, 2), channels], sides, LAST)
    # One plane that is shared out, along each axis; sides and channels that take several tiles.
    forward(dtype, [1], [24, 10, 30], "", ([2, 2, 2], [20, 7, 19]))
    forward(dtype, [1], [600, 20], "", ([2, 3], [300, 13]))
    forward(dtype, [1], [1, 9000], "", ([1, 3], [1, 4000]))
    forward(dtype, [1, 3], [4, 700], LAST, ([2, 2], [2, 300]))
    forward(dtype, [1, 1030], [3, 4], LAST, ([2, 2], [2, 2]))
    forward(dtype, [2], [40, 42, 3], "", ([2, 2, 2], [35, 33, 2]))
    # Windows wider than a table, and steps longer than one.
    forward(dtype, [2], [3, 120], rng.choice(["", ":stepped"]), ([2, 41], [2, 11]))
    forward(dtype, [2], [4, 400], "", ([1, 2], [3, 7]))
    # Workers meet inside a plane, the ring wraps, and scattered indices take several sweeps.
    backward(dtype, [1], [30, 30, 40], "", [14, 17, 22], "")
    backward(dtype, [3], [150, 110], "", [100, 70], "")
    backward(dtype, [2], [40, 40, 50], "", [8, 9, 10], "")
    backward(dtype, [1, 5], [90, 70], LAST, [60, 50], "")
    backward(dtype, [300], [8, 9], "", [5, 5], "")
    backward(dtype, [1], [400, 400], "", [90, 90], ":uniform")
    backward(dtype, [1], [3, 3], "", [40, 30], ":uniform")

for name, shape in ("2d", "4x4"), ("3d", "4x4x4"):
    pool, sides = f"fractional_max_pool{name}", shape.replace("x", ",")
    print(f"{pool} x=f32:2x3x{shape} kernel_size=2 output_ratio=0.5")
    print(f"{pool} x=f32:2x3x{shape} kernel_size=2 output_size=0 return_indices=true")
    print(f"{pool} x=f16:0x3x{shape} kernel_size=2 output_size=2")
    print(f"{pool} x=f16:2x0x{shape} kernel_size=2 output_size=2")
    for planes in "0x3", "2x0":
        both = f"grad=f32:{planes}x{shape} indices=i64:{planes}x{shape}"
        print(f"{pool}_backward {both} input_shape={planes.replace('x', ',')},{sides}")
print("fractional_max_pool2d_backward grad=f16:3x0x2 indices=i32:3x0x2 input_shape=3,4,4")
print("fractional_max_pool2d_backward grad=f32:3x0x2 indices=i32:3x0x2 input_shape=3,0,4")
# Outputs that outgrow the cache are stored past it, and their operands are prefetched.
print("fractional_max_pool2d_backward grad=f64:3x90x90 indices=i32:3x90x90 input_shape=3,1201,1201")
for view in "", LAST:
    print(
        f"fractional_max_pool3d x=f64:2x9x12x40x41{view} kernel_size=2 output_ratio=0.3 seed=1",
        "return_indices=true",
    )
# An f16 product that overflows, and sums that f32 alone would get wrong.
print(
    "fractional_max_pool2d x=f16:1x1x65505 samples=f16:1x2:1 kernel_size=1 output_size=1,19",
    "window_math=input",
)
for view in "", LAST:
    print(
        f"fractional_max_pool2d_backward grad=f32:1x2x90x90:0.1{view}",
        f"indices=i64:1x2x90x90:equal{view} input_shape=1,2,100,100",
    )
