/* Conversion between every two types: cast's formula, and the engine's way with mixed types. */
#include "ops/elementwise/formula.h"

/* Replaces the low `bits` of each lane with one bit above them that says whether any was set. A
 * later rounding, two or more places higher, then gives what rounding the original would. */
TW_INLINE vec round_to_odd(v_lane t, vec a, int bits) {
    const vec low = v_splat_bits(t, (INT64_C(1) << bits) - 1);
    return (a | v_add(t, a & low, low)) & ~low;
}

/* With `again`, the floats will be rounded to a narrower type, so this rounding is to odd. */
TW_INLINE vec integers_to_floats(v_lane t, vec a, bool again) {
    const int64_t exact = INT64_C(1) << (t == V_I32 ? 24 : 53);
    const vmask large =
        v_less(t, v_splat_bits(t, exact), a) | v_less(t, a, v_splat_bits(t, -exact));
    return v_to_float(t,
                      again ? v_select(t, large, round_to_odd(t, a, t == V_I32 ? 8 : 11), a) : a);
}

TW_INLINE vec floats_to_integers(v_lane t, vec a, tw_dtype to) {
    const int64_t highest = to == TW_U8 ? UINT8_MAX : INT64_MAX >> (64 - 8 * tw_size(to));
    const vec high = v_splat(t, (double)highest);
    const vec low = v_splat(t, to == TW_U8 ? 0 : (double)(-highest - 1));
    a = v_max(t, to == TW_U8 ? a : v_select(t, v_equal(t, a, a), a, v_zero()), low);
    if (tw_size(to) < v_size(t))
        return v_to_integer(t, v_min(t, a, high));
    /* Here `high` has been rounded up, past the integers. */
    const vmask fits = v_less(t, a, high);
    return v_select(v_integer_lane(v_size(t)), fits,
                    v_to_integer(t, v_select(t, fits, a, v_zero())), v_splat_bits(t, highest));
}

TW_INLINE int lane_size(tw_dtype to, tw_dtype from) {
    return tw_size(to) == 8 || tw_size(from) == 8 ? 8 : 4;
}

/* From stored elements to stored elements, both at the start of a vector. */
TW_INLINE vec convert_lanes(tw_dtype to, tw_dtype from, vec a) {
    const bool wide = lane_size(to, from) == 8;
    const v_lane real = wide ? V_F64 : V_F32, integer = wide ? V_I64 : V_I32;
    a = tw_size(from) == 1 ? v_widen_bytes(a, from == TW_I8) : v_decode(from, a);
    if (wide && tw_size(from) < 8)
        a = v_widen(tw_is_float(from) ? V_F32 : V_I32, a);
    if (tw_is_float(from) && !tw_is_float(to))
        a = floats_to_integers(real, a, to);
    if (!tw_is_float(from) && tw_is_float(to))
        a = integers_to_floats(integer, a,
                               from == TW_I64 ? to != TW_F64 : from == TW_I32 && to == TW_BF16);
    /* With 13 fraction bits, f32 holds exactly all that does not round to a 16-bit zero. */
    if (wide && tw_size(to) == 2)
        a = round_to_odd(V_I64, a, 52 - 13);
    if (wide && tw_size(to) < 8)
        a = v_narrow(tw_is_float(to) ? V_F64 : V_I64, a);
    if (to == TW_BF16 && tw_size(from) == 1) /* exact, so there is nothing to round */
        return v_narrow(V_I32, (vec)((vu32)a >> 16));
    return tw_size(to) == 1 ? v_narrow_bytes(a) : v_encode(to, a);
}

/* A row's last step overlaps the one before where it can, since a partial load from memory is slow.
 * That is harmless in place, where the types are the same. */
TW_INLINE void convert_rows(tw_dtype to, tw_dtype from, const ew_block *block, int64_t count) {
    const bool copies = to == from, streams = block->streams;
    const int64_t to_size = tw_size(to), from_size = tw_size(from);
    const int64_t step = V_BYTES / (copies ? to_size : lane_size(to, from)), last = count - step;
    const int64_t end = streams || last < 0 ? last + 1 : count;
    for (int64_t row = 0; row < block->rows; row++) {
        const char *source = block->operands[0].data + row * block->operands[0].pitch;
        char *target = block->operands[1].data + row * block->operands[1].pitch;
        int64_t part = ew_head_bytes(target, count * to_size, streams) / to_size % step;
        for (int64_t at = 0; at < count; part = count - at) {
            if (part) {
                const vec a = v_load_bytes(source + at * from_size, part * from_size);
                v_store_bytes(target + at * to_size, copies ? a : convert_lanes(to, from, a),
                              part * to_size);
            }
            for (at += part; at < end; at += step) {
                const int64_t first = tw_min(at, last);
                vec a = v_load_low(source + first * from_size, (int)(step * from_size));
                a = step * from_size == V_BYTES ? v_pin(a) : a;
                ew_put(target + first * to_size, copies ? a : convert_lanes(to, from, a),
                       (int)(step * to_size), streams);
            }
        }
    }
}

/* Two types that differ, and not just in sign. */
TW_INLINE void convert_from(tw_dtype from, const ew_block *block) {
    const tw_dtype to = block->operands[1].dtype;
    if (to == from || tw_size(to) + tw_size(from) == 2)
        __builtin_unreachable();
    switch (to) {
    case TW_F32: convert_rows(TW_F32, from, block, block->columns); break;
    case TW_F16: convert_rows(TW_F16, from, block, block->columns); break;
    case TW_BF16: convert_rows(TW_BF16, from, block, block->columns); break;
    case TW_F64: convert_rows(TW_F64, from, block, block->columns); break;
    case TW_I8: convert_rows(TW_I8, from, block, block->columns); break;
    case TW_U8: convert_rows(TW_U8, from, block, block->columns); break;
    case TW_I32: convert_rows(TW_I32, from, block, block->columns); break;
    default: convert_rows(TW_I64, from, block, block->columns);
    }
}

static double kernel(const ew_block *block) {
    const tw_dtype from = block->operands[0].dtype, to = block->operands[1].dtype;
    switch (to == from || tw_size(to) + tw_size(from) == 2 ? TW_ABSENT : from) {
    case TW_F32: convert_from(TW_F32, block); break;
    case TW_F16: convert_from(TW_F16, block); break;
    case TW_BF16: convert_from(TW_BF16, block); break;
    case TW_F64: convert_from(TW_F64, block); break;
    case TW_I8: convert_from(TW_I8, block); break;
    case TW_U8: convert_from(TW_U8, block); break;
    case TW_I32: convert_from(TW_I32, block); break;
    case TW_I64: convert_from(TW_I64, block); break;
    default: convert_rows(TW_U8, TW_U8, block, block->columns * tw_size(to));
    }
    return 0;
}

const ew_formula V_SYMBOL(tw_cast_formula) = {
    kernel,          .inputs = 1, .outputs = 1, .types = TW_ALL_TYPES, .nanoseconds = 0.03,
    .converts = true};
