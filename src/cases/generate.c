#include "cases/generate.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <tilewright/memory.h>

#include "core/copy.h"

/* Ranges stay where doubles count every integer. */
#define WIDEST_INTEGER 0x1p53

static int find_word(const char *field, const char *const *words, int count) {
    for (int i = 1; i < count; i++)
        if (!strcasecmp(field, words[i]))
            return i;
    return 0;
}

/* LOW..HIGH, or one number. */
static bool read_range(const char *field, tw_interval *range) {
    char low[64], *end;
    const char *dots = strstr(field, ".."), *high = dots ? dots + 2 : field;
    tw_text text = tw_text_over(low, sizeof low);
    tw_text_add(&text, "%.*s", (int)(dots ? (size_t)(dots - field) : strlen(field)), field);
    range->low = strtod(low, &end);
    if (end == low || *end || text.length >= sizeof low)
        return false;
    range->high = strtod(high, &end);
    return end != high && !*end &&
           (!dots || (range->low <= range->high && isfinite(range->high - range->low)));
}

tw_status tw_recipe_add(tw_recipe *recipe, const char *field) {
    static const char *const draws[] = {"",       "normal", "uniform", "integers",
                                        "sorted", "skewed", "equal"};
    static const char *const spices[] = {"", "nonfinite", "special"};
    static const char *const views[] = {"",        "transposed", "channels_last", "sliced",
                                        "stepped", "reversed",   "broadcast"};
    const int draw = find_word(field, draws, TW_LENGTH(draws));
    const int spice = find_word(field, spices, TW_LENGTH(spices));
    const int view = find_word(field, views, TW_LENGTH(views));
    if ((draw && recipe->draw) || (spice && recipe->spice) || (view && recipe->view))
        return tw_fail(TW_ERROR_VALUE, "'%s' conflicts with an earlier field", field);
    if (draw)
        recipe->draw = (tw_draw)draw;
    else if (spice)
        recipe->spice = (tw_spice)spice;
    else if (view)
        recipe->view = (tw_view)view;
    else if (!recipe->bounded && read_range(field, &recipe->range))
        recipe->bounded = true;
    else
        return tw_fail(
            TW_ERROR_VALUE,
            "expected one range such as 0..9, a fill (normal, uniform, integers, sorted, "
            "skewed, equal, nonfinite, special) or a layout (transposed, channels_last, "
            "sliced, stepped, reversed, broadcast), got '%.64s'",
            field);
    return TW_OK;
}

void tw_view_apply(tw_view view, tw_tensor *tensor) {
    const int last = tensor->rank - 1;
    if (last < 0)
        return;
    int order[TW_MAX_RANK];
    for (int i = 0; i <= last; i++)
        order[i] = view == TW_VIEW_TRANSPOSED               ? last - i
                   : view == TW_VIEW_CHANNELS_LAST && i > 0 ? i % last + 1
                                                            : i;
    const int64_t length = tensor->shape[last];
    tensor->shape[last] += view == TW_VIEW_SLICED ? 3 : view == TW_VIEW_STEPPED ? length : 0;
    tw_layout_order(tensor, order);
    tensor->shape[last] = length;
    tensor->strides[last] *= view == TW_VIEW_STEPPED ? 2 : 1;
    for (int i = 0; view == TW_VIEW_REVERSED && i <= last; i++)
        tensor->strides[i] = -tensor->strides[i];
    if (view == TW_VIEW_BROADCAST)
        tensor->strides[0] = 0;
}

typedef struct {
    tw_tensor dense;
    tw_recipe recipe;
    uint64_t seed;
    int64_t count, tasks;
    bool whole; /* whether values are integers */
} filling;

static double unit(uint64_t bits) {
    return (double)(int64_t)(bits >> 11) * 0x1p-53;
}

/* The sum of three uniforms: close enough to a bell, and far cheaper. */
static double bell(uint64_t bits) {
    const uint64_t field = (UINT64_C(1) << 21) - 1;
    return 2 * (unit(bits) + (double)(int64_t)((bits >> 21 & field) + (bits & field)) * 0x1p-21) -
           3;
}

/* The value that lies a share `u` of the way through the range. */
static double along(const filling *self, double u) {
    const tw_interval range = self->recipe.range;
    if (!(range.low < range.high))
        return range.low;
    if (!self->whole)
        return range.low + u * (range.high - range.low);
    return range.low + (double)(int64_t)(u * (range.high - range.low + 1));
}

/* Zipf's law, with the frequent values scattered through the range by a prime. */
static double skewed(const filling *self, double u) {
    const tw_interval range = self->recipe.range;
    const double values = fmin(floor(range.high - range.low) + 1, 0x1p31);
    const uint64_t rank = (uint64_t)pow(values + 1, u) - 1;
    return values > 1 ? range.low + (double)(rank * 2654435761U % (uint64_t)values) : range.low;
}

static double draw(const filling *self, uint64_t bits) {
    switch (self->recipe.draw) {
    case TW_DRAW_NORMAL: return bell(bits);
    case TW_DRAW_SKEWED: return skewed(self, unit(bits));
    case TW_DRAW_EQUAL: return along(self, unit(tw_mix(self->seed - 1)));
    default: return along(self, unit(bits));
    }
}

static void store_special(const filling *self, int64_t index, uint64_t bits) {
    const tw_dtype dtype = self->dense.dtype;
    if (!tw_is_float(dtype)) {
        const int64_t integers[] = {tw_lowest(dtype), tw_highest(dtype), 0, -1};
        tw_store_integer(dtype, self->dense.data, index, integers[bits % 4]);
        return;
    }
    const double normal = dtype == TW_F16 ? 0x1p-14 : dtype == TW_F64 ? DBL_MIN : FLT_MIN;
    const double reals[] = {NAN, INFINITY, INFINITY, 0, 0, tw_largest(dtype), normal, normal / 64};
    const double real = reals[(bits >> 1) % (self->recipe.spice == TW_SPICE_SPECIAL ? 8 : 3)];
    tw_store_real(dtype, self->dense.data, index, copysign(real, bits & 1 ? -1 : 1));
}

static void store(const filling *self, int64_t index, double value) {
    const uint64_t rarity = self->recipe.spice == TW_SPICE_SPECIAL ? 7 : 1023;
    const uint64_t bits = self->recipe.spice ? tw_mix(~self->seed + (uint64_t)index) : rarity;
    if ((bits & rarity) == 0)
        store_special(self, index, bits >> 16);
    else if (tw_is_float(self->dense.dtype))
        tw_store_real(self->dense.dtype, self->dense.data, index, value);
    else
        tw_store_integer(self->dense.dtype, self->dense.data, index, (int64_t)value);
}

static void fill_part(void *argument, int64_t task, void *scratch) {
    (void)scratch;
    const filling *self = argument;
    const tw_range mine = tw_split(self->count, self->tasks, task, TW_LINE);
    for (int64_t i = mine.begin; i < mine.end; i++)
        store(self, i, draw(self, tw_mix(self->seed + (uint64_t)i)));
}

static double gap(const filling *self, int64_t index) {
    return 0x1p-30 - log(1 - unit(tw_mix(self->seed + (uint64_t)index)));
}

/* Running sums of exponential gaps are distributed as sorted uniform values are. */
static void fill_sorted(const filling *self) {
    double total = 0, reached = 0;
    for (int64_t i = 0; i <= self->count; i++)
        total += gap(self, i);
    for (int64_t i = 0; i < self->count; i++) {
        reached += gap(self, i);
        store(self, i, along(self, fmin(reached / total, 1 - 0x1p-53)));
    }
}

static tw_status complete_recipe(filling *self) {
    tw_recipe *recipe = &self->recipe;
    const tw_dtype dtype = self->dense.dtype;
    const bool real = tw_is_float(dtype);
    self->whole = !real || recipe->draw == TW_DRAW_INTEGERS;
    if (recipe->draw == TW_DRAW_NORMAL && (!real || recipe->bounded))
        return tw_fail(TW_ERROR_VALUE, "a normal fill needs a float type and takes no range");
    if (recipe->draw == TW_DRAW_DEFAULT)
        recipe->draw = real && !recipe->bounded ? TW_DRAW_NORMAL : TW_DRAW_UNIFORM;
    const double lowest = real ? -WIDEST_INTEGER : fmax((double)tw_lowest(dtype), -WIDEST_INTEGER);
    const double highest = real ? WIDEST_INTEGER : fmin((double)tw_highest(dtype), WIDEST_INTEGER);
    if (!recipe->bounded) {
        const double reach = recipe->draw == TW_DRAW_INTEGERS ? 4 : real ? 1 : 1e6;
        recipe->range = (tw_interval){fmax(-reach, lowest), fmin(reach, highest)};
    }
    const tw_interval range = recipe->range;
    if (self->whole && !(range.low >= lowest && range.high <= highest &&
                         range.low == floor(range.low) && range.high == floor(range.high)))
        return tw_fail(TW_ERROR_VALUE, "the range must be integers from %.0f to %.0f, got %g..%g",
                       lowest, highest, range.low, range.high);
    return TW_OK;
}

tw_status tw_generate(const tw_tensor *tensor, const tw_recipe *recipe, uint64_t seed) {
    tw_tensor distinct = *tensor;
    if (recipe->view == TW_VIEW_BROADCAST && distinct.rank > 0)
        distinct.shape[0] = tw_min(distinct.shape[0], 1);
    filling self = {distinct, *recipe, tw_mix(seed), .count = tw_tensor_count(&distinct)};
    TW_TRY(complete_recipe(&self));
    tw_team team;
    TW_TRY(tw_context_team(NULL, &team));
    const bool direct = tw_layout_is_contiguous(&distinct);
    if (!direct) {
        self.dense = tw_layout_like(&distinct, distinct.dtype);
        TW_TRY(tw_tensor_alloc(&self.dense));
    }
    self.tasks = tw_useful_workers(team.workers, (double)self.count);
    if (self.recipe.draw == TW_DRAW_SORTED)
        fill_sorted(&self);
    else
        tw_parallel(&team, self.tasks, fill_part, &self);
    if (!direct) {
        tw_copy(&team, &distinct, &self.dense);
        tw_free(self.dense.data);
    }
    return TW_OK;
}
