/* Element-wise formulas that run on rows before they are reduced, or as they are handed back. */
#ifndef TW_OPS_SEGMENT_FORMULA_H
#define TW_OPS_SEGMENT_FORMULA_H

#include "core/base.h"
#include "core/target.h"

enum { SEGMENT_MOST_OPERANDS = 6 };

/* Operands have the formula's type, except that those in capitals have the type it computes in. Two
 * values tie if they are equal or both NaN. Integers have the first two formulas only. */
typedef enum {
    SEGMENT_COPY,               /* a; no kernel computes it */
    SEGMENT_TIMES,              /* a b */
    SEGMENT_OVER,               /* a / B */
    SEGMENT_EXP,                /* exp(x - max) */
    SEGMENT_SOFTMAX,            /* exp(x - max) / TOTAL */
    SEGMENT_SOFTMAX_GRADIENT,   /* y (grad - TOTAL), given as grad, y, TOTAL */
    SEGMENT_TIE,                /* 1 where x ties with best */
    SEGMENT_TIE_SHARE,          /* grad / TIES there, given as x, best, grad, TIES */
    SEGMENT_WEIGHTED_TIE,       /* 1 where a b ties with BEST */
    SEGMENT_WEIGHTED_TIE_SHARE, /* b grad / TIES there, given as a, b, BEST, grad, TIES */
    SEGMENT_ORDINARY,           /* x, but only its sign where it is zero, infinite or NaN */
    SEGMENT_IS_ZERO,            /* 1 where it is one of those */
    SEGMENT_IS_INFINITE,
    SEGMENT_IS_NAN,
    SEGMENT_OTHERS_ORDINARY, /* grad PRODUCT / x, given as x, grad, PRODUCT */
    SEGMENT_OTHERS_PRODUCT /* grad times the product of all but x, given as x, grad, the PRODUCT of
                            * ordinary values, and the counts of zero, infinite and NaN ones */
} segment_formula;

TW_INLINE int segment_arity(segment_formula formula) {
    switch (formula) {
    case SEGMENT_TIMES:
    case SEGMENT_OVER:
    case SEGMENT_EXP:
    case SEGMENT_TIE: return 2;
    case SEGMENT_OTHERS_ORDINARY:
    case SEGMENT_SOFTMAX:
    case SEGMENT_SOFTMAX_GRADIENT:
    case SEGMENT_WEIGHTED_TIE: return 3;
    case SEGMENT_TIE_SHARE: return 4;
    case SEGMENT_WEIGHTED_TIE_SHARE: return 5;
    case SEGMENT_OTHERS_PRODUCT: return 6;
    default: return 1;
    }
}

/* Whether an operand is one of those in capitals. */
TW_INLINE bool segment_is_computed_operand(segment_formula formula, int operand) {
    switch (formula) {
    case SEGMENT_OVER: return operand == 1;
    case SEGMENT_TIE_SHARE: return operand == 3;
    case SEGMENT_WEIGHTED_TIE_SHARE: return operand == 2 || operand == 4;
    default: return operand == 2;
    }
}

/* A formula's work on some rows. The results are dense. */
typedef struct {
    segment_formula formula;
    tw_dtype dtype;
    bool rounded; /* the results have that type, and not the one it computes in */
    int64_t rows, width;
    int64_t ahead; /* each list has this many more rows, to prefetch */
    const char *const *operands[SEGMENT_MOST_OPERANDS]; /* for each operand, where its rows are */
    char *results;
    bool met_special; /* set if SEGMENT_ORDINARY met a value that is not */
} segment_mapping;

typedef struct {
    void (*map)(segment_mapping *mapping);

    /* Writes each of `count` elements of 2, 4 or 8 bytes `times` times, and up to a vector more. */
    void (*repeat)(char *to, const char *from, int64_t count, int64_t times, int64_t size);

    /* Replaces groups of `length` f32 or f64 values with their sums. It may read and write up to
     * two vectors past them. */
    void (*add_groups)(tw_dtype dtype, char *values, int64_t groups, int64_t length);
} segment_formula_kernels;

TW_DECLARE_KERNELS(segment_formula_kernels, tw_segment_formula_kernels);

#endif
