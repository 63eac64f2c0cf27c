#include "core/dtype.h"

#include <float.h>
#include <math.h>
#include <string.h>
#include <strings.h>

static const struct {
    const char *name, *numpy_name;
} names[TW_DTYPE_COUNT] = {
    [TW_ABSENT] = {"none", "none"},   [TW_F32] = {"f32", "float32"}, [TW_F16] = {"f16", "float16"},
    [TW_BF16] = {"bf16", "bfloat16"}, [TW_F64] = {"f64", "float64"}, [TW_I8] = {"i8", "int8"},
    [TW_U8] = {"u8", "uint8"},        [TW_I32] = {"i32", "int32"},   [TW_I64] = {"i64", "int64"},
};

size_t tw_dtype_size(tw_dtype dtype) {
    return dtype > TW_ABSENT && dtype < TW_DTYPE_COUNT ? (size_t)tw_size(dtype) : 0;
}

const char *tw_dtype_name(tw_dtype dtype) {
    return (unsigned)dtype < TW_DTYPE_COUNT ? names[dtype].name : "an unknown type";
}

tw_dtype tw_dtype_parse(const char *name) {
    for (tw_dtype dtype = TW_F32; name && dtype < TW_DTYPE_COUNT; dtype++)
        if (!strcasecmp(name, names[dtype].name) || !strcasecmp(name, names[dtype].numpy_name))
            return dtype;
    return TW_ABSENT;
}

void tw_text_add_types(tw_text *text, unsigned types) {
    const char *chosen[TW_DTYPE_COUNT];
    int count = 0;
    for (tw_dtype dtype = TW_F32; dtype < TW_DTYPE_COUNT; dtype++)
        if (types >> dtype & 1)
            chosen[count++] = names[dtype].name;
    tw_text_add_choices(text, chosen, count);
}

tw_dtype tw_promote(tw_dtype a, tw_dtype b) {
    if (tw_is_float(a) != tw_is_float(b))
        return tw_is_float(a) ? a : b;
    if (a == b || tw_size(a) != tw_size(b))
        return tw_size(a) > tw_size(b) ? a : b;
    /* i8 with u8 is i16 there, which is not one of our types. */
    return tw_is_float(a) ? TW_F32 : TW_I32;
}

double tw_largest(tw_dtype dtype) {
    return dtype == TW_F16    ? 65504
           : dtype == TW_BF16 ? 0x1.fep127
           : dtype == TW_F32  ? FLT_MAX
                              : DBL_MAX;
}

int64_t tw_highest(tw_dtype dtype) {
    return dtype == TW_U8 ? UINT8_MAX : INT64_MAX >> (64 - 8 * tw_size(dtype));
}

int64_t tw_lowest(tw_dtype dtype) {
    return dtype == TW_U8 ? 0 : -tw_highest(dtype) - 1;
}

typedef union {
    double real;
    uint64_t bits;
} double_bits;

/* For exponents that give a normal double. */
static double power_of_two(int exponent) {
    return (double_bits){.bits = (uint64_t)(exponent + 1023) << 52}.real;
}

/* A 16-bit float is a sign, then an exponent, then `fraction` bits. */
TW_INLINE double from_16_bits(uint16_t bits, int fraction) {
    const int top = (1 << (15 - fraction)) - 1, bias = top / 2;
    const int exponent = bits >> fraction & top, significand = bits & ((1 << fraction) - 1);
    double magnitude = significand ? NAN : INFINITY;
    if (exponent != top)
        magnitude = (significand + (exponent ? 1 << fraction : 0)) *
                    power_of_two((exponent ? exponent : 1) - bias - fraction);
    return copysign(magnitude, (int16_t)bits);
}

TW_INLINE uint16_t to_16_bits(double value, int fraction) {
    const int top = (1 << (15 - fraction)) - 1, bias = top / 2, infinity = top << fraction;
    const uint64_t bits = (double_bits){value}.bits;
    const int sign = (int)(bits >> 48 & 0x8000);
    const int exponent = (int)tw_max((int64_t)(bits >> 52 & 0x7ff) - 1023, 1 - bias);
    if (exponent > bias)
        return (uint16_t)(sign | infinity | (isnan(value) ? 1 << (fraction - 1) : 0));
    /* Adding 2^52 rounds to a whole number of last places, to nearest even. A carry out of the
     * fraction lands in the exponent, which is where it belongs. */
    const double places = fabs(value) * power_of_two(fraction - exponent) + 0x1p52;
    return (uint16_t)(sign | (((exponent + bias - 1) << fraction) + (int)(places - 0x1p52)));
}

double tw_load_real(tw_dtype dtype, const void *array, int64_t index) {
    switch (dtype) {
    case TW_F16: return from_16_bits(((const uint16_t *)array)[index], 10);
    case TW_BF16: return from_16_bits(((const uint16_t *)array)[index], 7);
    case TW_F32: return ((const float *)array)[index];
    default: return ((const double *)array)[index];
    }
}

void tw_store_real(tw_dtype dtype, void *array, int64_t index, double value) {
    switch (dtype) {
    case TW_F16: ((uint16_t *)array)[index] = to_16_bits(value, 10); break;
    case TW_BF16: ((uint16_t *)array)[index] = to_16_bits(value, 7); break;
    case TW_F32: ((float *)array)[index] = (float)value; break;
    default: ((double *)array)[index] = value;
    }
}

int64_t tw_load_integer(tw_dtype dtype, const void *array, int64_t index) {
    switch (dtype) {
    case TW_I8: return ((const int8_t *)array)[index];
    case TW_U8: return ((const uint8_t *)array)[index];
    case TW_I32: return ((const int32_t *)array)[index];
    default: return ((const int64_t *)array)[index];
    }
}

void tw_store_integer(tw_dtype dtype, void *array, int64_t index, int64_t value) {
    switch (tw_size(dtype)) {
    case 1: ((uint8_t *)array)[index] = (uint8_t)value; break;
    case 4: ((int32_t *)array)[index] = (int32_t)value; break;
    default: ((int64_t *)array)[index] = value;
    }
}

double tw_round_to(tw_dtype dtype, double value) {
    double element = 0;
    tw_store_real(dtype, &element, 0, value);
    return tw_load_real(dtype, &element, 0);
}
