/* The row operators, as plainly as they can be written. Sums are long double, which gives an f64
 * result digits to spare and its squares room. */
#include <float.h>
#include <math.h>

#include "ops/rows/family.h"

/* One line of the row-major operands. */
typedef struct {
    const tw_call *call;
    unsigned axes;
    int64_t number, length;
    int64_t first, stride; /* `stride` is 0 if the line's axes are not neighbours */
    const void *inputs[ROWS_ROLES];
    void *outputs[ROWS_ROLES];
    double *slack[ROWS_ROLES];
    double largest, smallest; /* of the normal numbers that the operator computes in */
} line;

/* The offset of position `index`, in row-major order, among some axes of x. */
static int64_t offset_among(const tw_tensor *x, unsigned axes, int64_t index) {
    int64_t offset = 0, stride = 1;
    for (int axis = x->rank; axis-- > 0; stride *= x->shape[axis])
        if (axes >> axis & 1) {
            offset += index % x->shape[axis] * stride;
            index /= x->shape[axis];
        }
    return offset;
}

static int64_t at(const line *self, int64_t i) {
    return self->first + (self->stride
                              ? i * self->stride
                              : offset_among(rows_tensor(self->call, ROWS_X), self->axes, i));
}

static double real(const line *self, int role, int64_t i) {
    const double *values = self->inputs[role];
    if (role == ROWS_WEIGHT)
        return values ? values[i] : 1;
    return values ? values[at(self, i)] : 0;
}

/* What a term adds to a scale. NaN and infinities are judged by themselves. */
static long double size_of(long double term) {
    return isfinite(term) ? fabsl(term) : 0;
}

/* `factor` multiplies what may have underflowed, and `reach` bounds the partial results. */
static void set(const line *self, int role, int64_t index, long double value, long double scale,
                long double factor, long double reach) {
    if (!self->outputs[role])
        return;
    const tw_dtype dtype = rows_tensor(self->call, role)->dtype;
    ((double *)self->outputs[role])[index] = (double)value;
    self->slack[role][index] = reach > self->largest
                                   ? INFINITY
                                   : tw_slack(dtype, (double)fminl(size_of(scale), DBL_MAX)) +
                                         (double)(size_of(factor) * self->smallest);
}

static void softmax(const line *self, bool logarithm) {
    double most = -INFINITY;
    long double sum = 0;
    for (int64_t i = 0; i < self->length; i++)
        most = fmax(most, real(self, ROWS_X, i));
    for (int64_t i = 0; i < self->length; i++)
        sum += exp(real(self, ROWS_X, i) - most);
    const double total = (double)sum, log_total = log(total);
    for (int64_t i = 0; i < self->length; i++) {
        const double shifted = real(self, ROWS_X, i) - most;
        const double y = logarithm ? shifted - log_total : exp(shifted) / total;
        set(self, ROWS_OUT, at(self, i), y, logarithm ? fmax(1, -y) : y, 0, 0);
    }
}

static void softmax_backward(const line *self, bool logarithm) {
    long double sum = 0, size = 0;
    for (int64_t i = 0; i < self->length; i++) {
        const long double term =
            (long double)real(self, ROWS_GRAD, i) * (logarithm ? 1 : real(self, ROWS_X, i));
        sum += term;
        size += size_of(term);
    }
    for (int64_t i = 0; i < self->length; i++) {
        const double grad = real(self, ROWS_GRAD, i), y = real(self, ROWS_X, i);
        /* An infinite sum times a power that underflowed is NaN. */
        const double power = exp(y);
        const bool lost = !isfinite(sum) && power < self->smallest && isfinite(y);
        if (logarithm)
            set(self, ROWS_OUT, at(self, i), grad - power * sum, fabs(grad) + power * size, size,
                lost || (isfinite(y) && power > self->largest) ? INFINITY : size);
        else
            set(self, ROWS_OUT, at(self, i), y * (grad - sum), y * (fabs(grad) + size), y,
                size_of(grad) + size);
    }
}

static long double summed(const line *self, int64_t i) {
    return (long double)real(self, ROWS_X, i) + real(self, ROWS_RESIDUAL, i);
}

static long double inverse_root(const line *self) {
    long double squares = 0;
    for (int64_t i = 0; i < self->length; i++)
        squares += summed(self, i) * summed(self, i);
    return 1 / sqrtl(squares / self->length + self->call->attributes[ROWS_EPS].real);
}

static void norm(const line *self) {
    const long double r = inverse_root(self);
    for (int64_t i = 0; i < self->length; i++) {
        const double weight = real(self, ROWS_WEIGHT, i);
        const long double h = summed(self, i), out = h * r * weight;
        /* An infinite weight times a value that underflowed is NaN. */
        const bool lost = isinf(weight) && h != 0 && fabsl(h * r) < self->smallest;
        set(self, ROWS_OUT, at(self, i), out, out, weight, lost ? INFINITY : 0);
        set(self, ROWS_SECOND_OUT, at(self, i), h, h, 0, 0);
    }
}

/* Until the last line, the slack of the weight's gradient holds its scale. */
static void add_weight_term(const line *self, int64_t i, double grad, long double u, bool last) {
    double *sum = (double *)self->outputs[ROWS_WEIGHT_GRAD] + i;
    double *size = self->slack[ROWS_WEIGHT_GRAD] + i;
    *sum += (double)(grad * u);
    *size += (double)(size_of(grad * u) + size_of(grad) * self->smallest * 1e5);
    if (last)
        set(self, ROWS_WEIGHT_GRAD, i, *sum, *size, 0, *size);
}

static void norm_backward(const line *self, bool last) {
    const long double r = inverse_root(self);
    long double dot = 0, size = 0, terms = 0;
    for (int64_t i = 0; i < self->length; i++) {
        const long double pull = (long double)real(self, ROWS_GRAD, i) * real(self, ROWS_WEIGHT, i);
        dot += pull * summed(self, i);
        size += size_of(pull * summed(self, i) * r) / self->length;
        terms += size_of(pull);
    }
    /* The products of g w and h are summed with h scaled to no more than this. */
    const long double widest = sqrtl(self->length * (long double)self->largest) / 16;
    for (int64_t i = 0; i < self->length; i++) {
        const double grad = real(self, ROWS_GRAD, i), extra = real(self, ROWS_GRAD_SUM, i);
        const long double pull = (long double)grad * real(self, ROWS_WEIGHT, i),
                          u = summed(self, i) * r;
        const long double out = r * (pull - u * (dot * r / self->length)) + extra;
        const long double scale = r * (fabsl(pull) + fabsl(u) * size);
        for (int role = ROWS_OUT; role <= ROWS_SECOND_OUT; role++)
            set(self, role, at(self, i), out, scale + fabs(extra),
                r * (1 + size + fabsl(u) * (1 + r)), fmaxl(terms * widest, size_of(scale)));
        if (self->outputs[ROWS_WEIGHT_GRAD])
            add_weight_term(self, i, grad, u, last);
    }
}

/* A running sum, in whichever way the types ask for. */
typedef struct {
    uint64_t integer;
    long double real, size;
} total;

static void add(const line *self, total *sum, int64_t i) {
    const bool floats = tw_is_float(rows_tensor(self->call, ROWS_X)->dtype);
    const int64_t integer = floats ? 0 : ((const int64_t *)self->inputs[ROWS_X])[at(self, i)];
    const long double term = floats ? real(self, ROWS_X, i) : (long double)integer;
    sum->integer += (uint64_t)integer;
    sum->real += term;
    sum->size += size_of(term);
}

static void set_total(const line *self, int64_t index, const total *sum) {
    const tw_dtype dtype = rows_tensor(self->call, ROWS_OUT)->dtype;
    int64_t element;
    if (tw_is_float(dtype)) {
        set(self, ROWS_OUT, index, sum->real, sum->size, 0, sum->size);
        return;
    }
    tw_store_integer(dtype, &element, 0, (int64_t)sum->integer);
    ((int64_t *)self->outputs[ROWS_OUT])[index] = tw_load_integer(dtype, &element, 0);
}

static void sum(const line *self) {
    total all = {0};
    for (int64_t i = 0; i < self->length; i++)
        add(self, &all, i);
    set_total(self, self->number, &all);
}

static void scan(const line *self) {
    const tw_value *attributes = self->call->attributes;
    total so_far = {0};
    for (int64_t step = 0; step < self->length; step++) {
        const int64_t i = attributes[SCAN_REVERSE].integer ? self->length - 1 - step : step;
        const total before = so_far;
        add(self, &so_far, i);
        set_total(self, at(self, i), attributes[SCAN_EXCLUSIVE].integer ? &before : &so_far);
    }
}

static line first_line(const tw_reference *reference) {
    const tw_call *call = reference->call;
    const tw_tensor *x = rows_tensor(call, ROWS_X);
    line self = {call, tw_rows_axes(call), .length = 1, .largest = FLT_MAX, .smallest = FLT_MIN};
    for (int role = 0; role < ROWS_ROLES; role++) {
        const int place = rows_variant_of(call)->places[role] - 1;
        if (place >= 0 && rows_is_output(role)) {
            self.outputs[role] = reference->outputs[place];
            self.slack[role] = reference->slack[place];
        } else if (place >= 0) {
            self.inputs[role] = reference->inputs[place];
        }
        if (rows_tensor(call, role)->dtype == TW_F64) {
            self.largest = DBL_MAX;
            self.smallest = DBL_MIN;
        }
    }
    for (int axis = 0; axis < x->rank; axis++)
        self.length *= self.axes >> axis & 1 ? x->shape[axis] : 1;
    const bool neighbours = ((self.axes + (self.axes & -self.axes)) & self.axes) == 0;
    if (neighbours && self.axes)
        self.stride = tw_layout_count(x, tw_floor_log2(self.axes) + 1, x->rank);
    return self;
}

tw_status tw_rows_reference(const tw_reference *reference) {
    const tw_tensor *x = rows_tensor(reference->call, ROWS_X);
    const rows_kind kind = rows_variant_of(reference->call)->kind;
    line self = first_line(reference);
    const int64_t lines = self.length ? tw_tensor_count(x) / self.length : 0;
    for (; self.number < lines; self.number++) {
        self.first = offset_among(x, ~self.axes, self.number);
        switch (kind) {
        case ROWS_SOFTMAX:
        case ROWS_LOG_SOFTMAX: softmax(&self, kind == ROWS_LOG_SOFTMAX); break;
        case ROWS_SOFTMAX_BACKWARD:
        case ROWS_LOG_SOFTMAX_BACKWARD:
            softmax_backward(&self, kind != ROWS_SOFTMAX_BACKWARD);
            break;
        case ROWS_NORM: norm(&self); break;
        case ROWS_NORM_BACKWARD: norm_backward(&self, self.number + 1 == lines); break;
        case ROWS_SUM: sum(&self); break;
        default: scan(&self);
        }
    }
    return TW_OK;
}
