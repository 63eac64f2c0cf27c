/* Element-wise operators. Operands broadcast as in NumPy and may have any strides. Mixed types
 * promote as in PyTorch: an input of rank 0 widens no input of higher rank. `out` may be an input.
 * docs/operators/elementwise.md has the whole contract. */
#ifndef TILEWRIGHT_ELEMENTWISE_H
#define TILEWRIGHT_ELEMENTWISE_H

#include <tilewright/call.h>

/* a + b, for any types. Integers wrap. */
TW_API tw_status tw_add(const tw_tensor *a, const tw_tensor *b, const tw_tensor *out,
                        const tw_context *context);

/* x in out's type. A float result is the nearest, ties to even. Floats become integers by
 * truncating and saturating, with 0 for NaN, and integers become narrower ones by wrapping. */
TW_API tw_status tw_cast(const tw_tensor *x, const tw_tensor *out, const tw_context *context);

/* x, of any type, with 0 in place of negative values. NaN stays. */
TW_API tw_status tw_relu(const tw_tensor *x, const tw_tensor *out, const tw_context *context);

/* 0 where relu's result `y` is at most 0, and `grad` elsewhere, with y's type and shape. */
TW_API tw_status tw_relu_backward(const tw_tensor *grad, const tw_tensor *y, const tw_tensor *out,
                                  const tw_context *context);

/* sqrt(a^2 + b^2) for floats, within 2 units in the last place over the whole range. It is infinite
 * if either operand is, even beside a NaN. */
TW_API tw_status tw_hypot(const tw_tensor *a, const tw_tensor *b, const tw_tensor *out,
                          const tw_context *context);

/* The gradients of tw_hypot(), each with its operand's type and shape, and so summed over the axes
 * where that operand is broadcast. They are 0 at (0, 0). */
TW_API tw_status tw_hypot_backward(const tw_tensor *grad, const tw_tensor *a, const tw_tensor *b,
                                   const tw_tensor *grad_a, const tw_tensor *grad_b,
                                   const tw_context *context);

/* What becomes of the elements' losses. A mean or a sum has rank 0. */
typedef enum tw_loss_reduction { TW_REDUCE_MEAN, TW_REDUCE_SUM, TW_REDUCE_NONE } tw_loss_reduction;

/* Sigmoid cross entropy: w (p t softplus(-x) + (1 - t) softplus(x)) for logits x, targets t, weight
 * w and pos_weight p. The last three broadcast to the logits, and a null weight is 1. */
TW_API tw_status tw_bce_with_logits(const tw_tensor *logits, const tw_tensor *target,
                                    const tw_tensor *weight, const tw_tensor *pos_weight,
                                    tw_loss_reduction reduction, const tw_tensor *out,
                                    const tw_context *context);

/* Its gradient for the logits, with their type and shape. `grad` broadcasts to them. */
TW_API tw_status tw_bce_with_logits_backward(const tw_tensor *grad, const tw_tensor *logits,
                                             const tw_tensor *target, const tw_tensor *weight,
                                             const tw_tensor *pos_weight,
                                             tw_loss_reduction reduction, const tw_tensor *out,
                                             const tw_context *context);

#endif
