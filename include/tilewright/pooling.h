/* Fractional max pooling: windows of one size, at steps that need not be whole numbers.
 *
 * A 3d tensor is [N,] C, T, H, W and a 2d one [N,] C, H, W. For an input side I, a window k, an
 * output side O and a sample u, with a = (I - k) / (O - 1), window i starts at
 * trunc((i + u) a) - trunc(u a), clamped to [0, I - k], and the last at I - k.
 * docs/operators/pooling.md has the whole contract. */
#ifndef TILEWRIGHT_POOLING_H
#define TILEWRIGHT_POOLING_H

#include <tilewright/call.h>

/* The arithmetic that places the windows. */
typedef enum tw_window_math {
    TW_WINDOW_MATH_FLOAT32 = 0, /* f32, or f64 for f64 input */
    TW_WINDOW_MATH_INPUT        /* each step is rounded to the input's type, as PyTorch on a CPU */
} tw_window_math;

/* The maximum of each window of `x`. Ties keep the first element, and the last NaN wins.
 *
 * `kernel_size` holds the window's three sides, and `out` gives the output's; each axis needs
 * k >= 1 and O + k - 1 <= I. `samples` holds floats in [0, 1], as [N, C, 3] ordered T, H, W; if it
 * is null they are drawn from `seed`. `indices` may be null; it is i32 or i64 with out's shape, and
 * gets the place of each maximum, flat within its plane. */
TW_API tw_status tw_fractional_max_pool3d(const tw_tensor *x, const int64_t *kernel_size,
                                          const tw_tensor *samples, int64_t seed,
                                          tw_window_math window_math, const tw_tensor *out,
                                          const tw_tensor *indices, const tw_context *context);

/* The same over two axes. `kernel_size` is H, W, and `samples` is [N, C, 2] ordered W, H. */
TW_API tw_status tw_fractional_max_pool2d(const tw_tensor *x, const int64_t *kernel_size,
                                          const tw_tensor *samples, int64_t seed,
                                          tw_window_math window_math, const tw_tensor *out,
                                          const tw_tensor *indices, const tw_context *context);

/* Sets `out`, which has the forward input's shape, to the sum of the elements of `grad` whose index
 * names each place. `indices` is i32 or i64 with grad's shape, and one outside the plane is
 * TW_ERROR_INDEX. */
TW_API tw_status tw_fractional_max_pool3d_backward(const tw_tensor *grad, const tw_tensor *indices,
                                                   const tw_tensor *out, const tw_context *context);

/* The same over two axes. */
TW_API tw_status tw_fractional_max_pool2d_backward(const tw_tensor *grad, const tw_tensor *indices,
                                                   const tw_tensor *out, const tw_context *context);

#endif
