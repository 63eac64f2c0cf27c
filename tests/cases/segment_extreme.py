"""Print seeded cases for segment_max and segment_min."""

import math
import random

rng = random.Random(1)
TYPES = ["f32", "f16", "bf16", "f64", "i32", "i64"]
VIEWS = ["", "", "", ":sliced", ":stepped", ":transposed", ":reversed", ":broadcast"]


def log_uniform(low, high):
    return int(math.exp(rng.uniform(math.log(low), math.log(high + 1))))


def case(dtype, rows, width, segments):
    values = rng.choice(["", ":special", ":nonfinite", ":integers", ":integers:special"])
    lowest = rng.choice([0, 0, -1, -segments - 1]) if segments else -1
    ids = f"{rng.choice(['uniform', 'sorted', 'skewed', 'equal'])}:{lowest}..{segments - 1}"
    words = [
        rng.choice(["segment_max", "segment_min"]),
        f"data={dtype}:{rows}{'x' * bool(width)}{width}{values}{rng.choice(VIEWS)}",
        f"ids={rng.choice(['i32', 'i64'])}:{rows}:{ids}{rng.choice([''] * 6 + [':stepped'])}",
        f"num_segments={segments}",
        rng.choice(["", "", "fill=finite", "fill=3"]),
        rng.choice(["", "", "return_indices=true"]),
        rng.choice([""] * 8 + ["out=transposed", "out=sliced"]),
    ]
    print(*filter(None, words))


# Every width up to and past a vector of the narrowest type, where tails and pitches change.
for width in range(1, 36):
    for dtype in rng.sample(TYPES, 2):
        case(dtype, log_uniform(1, 3000), str(width), log_uniform(1, 300))

for dtype in TYPES:
    # Sizes at which the work is shared out, buckets are split, and rows are cut into blocks.
    for _ in range(7):
        width = log_uniform(1, 3000)
        most = 150_000 // width
        case(dtype, log_uniform(most // 4, most), str(width), log_uniform(1, most))
    case(dtype, log_uniform(1000, 60_000), "", log_uniform(1, 60_000))
    case(dtype, "7x5", "3x4", 9)
    case(dtype, 0, "3", 6)
    case(dtype, 5, "0", 3)
    case(dtype, 5, "2", 0)

print("segment_max data=f32:scalar ids=i32:scalar")
print("segment_max data=f32:4x3 ids=i64:scalar:2")
print("segment_min data=bf16:2x3x2x2x2x2x2x3:channels_last ids=i32:2x3x2:transposed")
# An output that outgrows the cache is stored past it.
print("segment_max data=f64:300x1301 ids=i32:300 num_segments=3300 fill=0")
