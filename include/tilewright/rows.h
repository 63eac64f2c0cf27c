/* Operators on the rows of a tensor, or on its lines along any axis: softmax, RMSNorm, sum, cumsum.
 *
 * A negative axis counts from the end, and one out of range is TW_ERROR_INDEX. Inputs of one call
 * have one shape, and an output may be the very same view as an input. docs/operators/rows.md has
 * the whole contract. */
#ifndef TILEWRIGHT_ROWS_H
#define TILEWRIGHT_ROWS_H

#include <tilewright/call.h>

/* e^x over its sum along `axis`. A line with NaN or +inf, or with only -inf, is all NaN. */
TW_API tw_status tw_softmax(const tw_tensor *x, int64_t axis, const tw_tensor *out,
                            const tw_context *context);

/* The logarithm of tw_softmax(), without its underflow. */
TW_API tw_status tw_log_softmax(const tw_tensor *x, int64_t axis, const tw_tensor *out,
                                const tw_context *context);

/* y (grad - sum(grad y)), where `y` is the output of tw_softmax(). */
TW_API tw_status tw_softmax_backward(const tw_tensor *grad, const tw_tensor *y, int64_t axis,
                                     const tw_tensor *out, const tw_context *context);

/* grad - e^y sum(grad), where `y` is the output of tw_log_softmax(). */
TW_API tw_status tw_log_softmax_backward(const tw_tensor *grad, const tw_tensor *y, int64_t axis,
                                         const tw_tensor *out, const tw_context *context);

/* x / sqrt(mean(x^2) + eps) * weight, over the trailing axes that `weight` has, or over the last if
 * it is null. An f32 weight leaves the result of a 16-bit x in x's type. */
TW_API tw_status tw_rms_norm(const tw_tensor *x, const tw_tensor *weight, double eps,
                             const tw_tensor *out, const tw_context *context);

/* `sum` is x + residual, and `out` is the tw_rms_norm() of that sum before it is rounded. */
TW_API tw_status tw_add_rms_norm(const tw_tensor *x, const tw_tensor *residual,
                                 const tw_tensor *weight, double eps, const tw_tensor *out,
                                 const tw_tensor *sum, const tw_context *context);

/* The gradients of tw_rms_norm(): `out` for x, and `grad_weight`, which is null exactly when
 * `weight` is. Each has the type of its input. */
TW_API tw_status tw_rms_norm_backward(const tw_tensor *grad, const tw_tensor *x,
                                      const tw_tensor *weight, double eps, const tw_tensor *out,
                                      const tw_tensor *grad_weight, const tw_context *context);

/* The gradients of tw_add_rms_norm(), likewise. `grad` is that of the normalised output, and
 * `grad_sum`, which may be null, that of the sum. */
TW_API tw_status tw_add_rms_norm_backward(const tw_tensor *grad, const tw_tensor *x,
                                          const tw_tensor *residual, const tw_tensor *weight,
                                          const tw_tensor *grad_sum, double eps,
                                          const tw_tensor *out, const tw_tensor *grad_residual,
                                          const tw_tensor *grad_weight, const tw_context *context);

/* The sum over `axis_count` of `axes`, or over all if `axes` is null. With `keepdims` those axes
 * stay, with length 1. The result has out's type, which must be a float type if x's is; integers
 * wrap. */
TW_API tw_status tw_sum(const tw_tensor *x, int axis_count, const int64_t *axes, bool keepdims,
                        const tw_tensor *out, const tw_context *context);

/* The running sums along `axis`, in out's type as for tw_sum(). With `exclusive` each leaves out
 * its own element, and with `reverse` they run from the end. */
TW_API tw_status tw_cumsum(const tw_tensor *x, int64_t axis, bool exclusive, bool reverse,
                           const tw_tensor *out, const tw_context *context);

#endif
