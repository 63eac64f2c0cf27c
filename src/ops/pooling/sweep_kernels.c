/* Adding the gradient into a ring of sums, and rounding the sums into the output.
 *
 * Vectors turn a step's positions into slots and terms. The additions themselves are scalar and in
 * order, because neighbours often share a slot, and scatter instructions are no faster. */
#include "ops/pooling/indices.h"

/* Slots and terms are 32 bits each, or 64 if the ring is wide. */
typedef struct {
    _Alignas(V_BYTES) char slots[POOLING_STEP * 8 + V_BYTES];
    _Alignas(V_BYTES) char terms[POOLING_STEP * 8 + V_BYTES];
} addends;

/* Fills `count` of the addends' places from `place` on, with positions of one image from `at` on.
 */
TW_INLINE void prepare(tw_dtype dtype, bool wide, const pooling_gradient *problem, const char *grad,
                       const char *indices, int64_t at, int64_t count, int64_t origin,
                       pooling_ring ring, addends *to, int64_t place) {
    const v_lane t = wide ? V_F64 : V_F32, n = wide ? V_I64 : V_I32;
    const int64_t lanes = v_lanes(t), channels = problem->channels;
    const int64_t total = problem->images * problem->positions;
    const tw_dtype index_dtype = problem->index_dtype;
    const vec width = v_splat_bits(n, channels), live = v_splat_bits(n, ring.count);
    const vec capacity = v_splat_bits(n, ring.capacity);
    /* What is left out adds zero, to several slots so that the additions need not queue. */
    const vec spare = v_min(n, v_iota(n), v_splat_bits(n, ring.count - 1));
    vec channel = v_zero(), turn = v_zero();
    if (channels > 1) {
        channel = v_add(n, v_iota(n), v_splat_bits(n, at % channels));
        while (v_any(n, ~v_less(n, channel, width)))
            channel = v_select(n, v_less(n, channel, width), channel, v_sub(n, channel, width));
        turn = v_splat_bits(n, lanes % channels);
    }
    for (const int64_t end = at + count; at < end; at += lanes, place += lanes) {
        const char *from = grad + at * tw_size(dtype);
        vec slot, term;
        if (at + v_lanes(V_F32) <= total) {
            slot = load_indices(n, index_dtype, indices, at, lanes);
            term = v_read(dtype, from, v_lanes(v_lane_of(dtype)));
        } else {
            slot = load_indices(n, index_dtype, indices, at, tw_min(lanes, total - at));
            term = v_read(dtype, from, tw_min(lanes, total - at));
        }
        term = wide && dtype != TW_F64 ? v_widen(V_F32, term) : term;
        if (channels > 1) {
            slot = v_add(n, v_mul(n, slot, width), channel);
            channel = v_add(n, channel, turn);
            channel = v_select(n, v_less(n, channel, width), channel, v_sub(n, channel, width));
        }
        slot = v_add(n, slot, v_splat_bits(n, origin));
        const vmask inside = v_less(n, slot, live) & v_less(n, v_splat_bits(n, -1), slot);
        slot = v_add(n, v_select(n, inside, slot, spare), v_splat_bits(n, ring.head));
        slot = v_select(n, v_less(n, slot, capacity), slot, v_sub(n, slot, capacity));
        v_store(to->slots + place * v_size(n), slot);
        v_store(to->terms + place * v_size(t), v_select(t, inside, term, v_zero()));
    }
}

TW_INLINE void prepare_step(tw_dtype dtype, bool wide, const pooling_gradient *problem,
                            const pooling_step *step, const pooling_ring *ring, addends *to) {
    int64_t image = step->image, position = step->position;
    for (int64_t place = 0; place < step->count; image++, position = 0) {
        const int64_t some = tw_min(step->count - place, problem->positions - position);
        prepare(dtype, wide, problem, step->grad, step->indices,
                image * problem->positions + position, some,
                image * problem->elements - ring->first, *ring, to, place);
        place += some;
    }
}

TW_INLINE void prepare_as(tw_dtype dtype, const pooling_gradient *problem, const pooling_step *step,
                          const pooling_ring *ring, addends *to) {
    if (ring->wide || dtype == TW_F64)
        prepare_step(dtype, true, problem, step, ring, to);
    else
        prepare_step(dtype, false, problem, step, ring, to);
}

TW_INLINE void add_one(tw_dtype slot_type, bool wide, char *sums, int64_t origin, const char *slots,
                       const char *terms, int64_t i) {
    const int64_t slot =
        origin + (slot_type == TW_I32 ? ((const int32_t *)slots)[i] : ((const int64_t *)slots)[i]);
    if (wide)
        ((double *)sums)[slot] += ((const double *)terms)[i];
    else
        ((float *)sums)[slot] += ((const float *)terms)[i];
}

/* The additions leave the memory idle, so they fetch what the next step will read and write. */
TW_INLINE void add_all(tw_dtype slot_type, bool wide, const pooling_gradient *problem,
                       const pooling_step *step, char *sums, int64_t origin, const char *slots,
                       const char *terms) {
    enum { BATCH = 16 };
    const int64_t count = step->count, size = tw_size(problem->dtype);
    const int64_t index_size = tw_size(problem->index_dtype), out_bytes = step->out_bytes;
    const int64_t next = step->image * problem->positions + step->position + count;
    const char *grad = step->grad + next * size, *indices = step->indices + next * index_size;
    const char *out = step->out;
    const bool prefetches = problem->prefetches;
    const int64_t pace = prefetches ? out_bytes / (count / BATCH + 1) + 1 : 0;
    int64_t i = 0;
    for (int64_t fetched = 0, due = pace; i + BATCH <= count; i += BATCH, due += pace) {
        if (prefetches) {
            prefetch(grad, i * size);
            prefetch(indices, i * index_size);
            prefetch(indices, (i + BATCH / 2) * index_size);
            for (; fetched < due && fetched < out_bytes; fetched += TW_LINE)
                prefetch(out, fetched);
        }
#pragma GCC unroll 16
        for (int j = 0; j < BATCH; j++)
            add_one(slot_type, wide, sums, origin, slots, terms, i + j);
    }
    for (; i < count; i++)
        add_one(slot_type, wide, sums, origin, slots, terms, i);
}

/* The indices and the gradient serve as slots and terms just as they are, if nothing is in the way.
 */
static bool add_directly(const pooling_gradient *problem, const pooling_step *step,
                         const pooling_ring *ring) {
    if (problem->dtype != TW_F32 || ring->wide || problem->channels > 1 || !step->inside ||
        ring->head + ring->count > ring->capacity ||
        step->position + step->count > problem->positions)
        return false;
    const int64_t at = step->image * problem->positions + step->position;
    const int64_t origin = step->image * problem->elements - ring->first + ring->head;
    const char *terms = step->grad + at * 4;
    if (problem->index_dtype == TW_I32)
        add_all(TW_I32, false, problem, step, ring->sums, origin, step->indices + at * 4, terms);
    else
        add_all(TW_I64, false, problem, step, ring->sums, origin, step->indices + at * 8, terms);
    return true;
}

static void add(const pooling_gradient *problem, const pooling_step *step,
                const pooling_ring *ring) {
    if (add_directly(problem, step, ring))
        return;
    addends it;
    switch (problem->dtype) {
    case TW_F32: prepare_as(TW_F32, problem, step, ring, &it); break;
    case TW_F16: prepare_as(TW_F16, problem, step, ring, &it); break;
    case TW_BF16: prepare_as(TW_BF16, problem, step, ring, &it); break;
    default: prepare_as(TW_F64, problem, step, ring, &it);
    }
    if (ring->wide)
        add_all(TW_I64, true, problem, step, ring->sums, 0, it.slots, it.terms);
    else
        add_all(TW_I32, false, problem, step, ring->sums, 0, it.slots, it.terms);
}

/* Up to a vector of the lanes that `dtype` computes in. The ring has room to read a whole one. */
TW_INLINE vec load_sums(tw_dtype dtype, bool wide, const char *sums, int64_t at) {
    const char *from = sums + at * (wide ? 8 : 4);
    if (!wide || dtype == TW_F64)
        return v_load(from);
    return v_join(v_narrow(V_F64, v_load(from)), v_narrow(V_F64, v_load(from + V_BYTES)));
}

/* A whole vector of the output's elements. */
TW_INLINE vec encode_sums(tw_dtype dtype, bool wide, const char *sums, int64_t at) {
    const vec first = v_encode(dtype, load_sums(dtype, wide, sums, at));
    if (tw_size(dtype) > 2)
        return first;
    return v_join(first, v_encode(dtype, load_sums(dtype, wide, sums, at + v_lanes(V_F32))));
}

TW_INLINE void finish_body(tw_dtype dtype, bool wide, char *out, const char *sums, int64_t count,
                           bool bypass) {
    const int64_t size = tw_size(dtype), lanes = V_BYTES / size;
    int64_t at = tw_min(v_bytes_to_boundary(out) / size, count);
    if (at > 0)
        v_store_part(out, encode_sums(dtype, wide, sums, 0), at * size);
    for (; at + lanes <= count; at += lanes)
        if (bypass)
            v_stream(out + at * size, encode_sums(dtype, wide, sums, at));
        else
            v_store(out + at * size, encode_sums(dtype, wide, sums, at));
    if (at < count)
        v_store_part(out + at * size, encode_sums(dtype, wide, sums, at), (count - at) * size);
}

TW_INLINE void finish_as(tw_dtype dtype, bool wide, char *out, const char *sums, int64_t count,
                         bool bypass) {
    if (wide)
        finish_body(dtype, true, out, sums, count, bypass);
    else
        finish_body(dtype, false, out, sums, count, bypass);
}

static void finish(tw_dtype dtype, bool wide, char *out, const char *sums, int64_t count,
                   bool bypass) {
    switch (dtype) {
    case TW_F32: finish_as(TW_F32, wide, out, sums, count, bypass); break;
    case TW_F16: finish_as(TW_F16, wide, out, sums, count, bypass); break;
    case TW_BF16: finish_as(TW_BF16, wide, out, sums, count, bypass); break;
    default: finish_body(TW_F64, true, out, sums, count, bypass);
    }
}

const pooling_sweep_kernels V_SYMBOL(tw_pooling_sweep_kernels) = {add, finish};
