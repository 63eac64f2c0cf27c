/* Seeded values and odd layouts for generated tensors. */
#ifndef TW_CASES_GENERATE_H
#define TW_CASES_GENERATE_H

#include "core/operator.h"

/* docs/command-line.md describes each. The first of each enum is the default. */
typedef enum {
    TW_DRAW_DEFAULT,
    TW_DRAW_NORMAL,
    TW_DRAW_UNIFORM,
    TW_DRAW_INTEGERS,
    TW_DRAW_SORTED,
    TW_DRAW_SKEWED,
    TW_DRAW_EQUAL
} tw_draw;

typedef enum { TW_SPICE_NONE, TW_SPICE_NONFINITE, TW_SPICE_SPECIAL } tw_spice;

typedef enum {
    TW_VIEW_DENSE,
    TW_VIEW_TRANSPOSED,
    TW_VIEW_CHANNELS_LAST,
    TW_VIEW_SLICED,
    TW_VIEW_STEPPED,
    TW_VIEW_REVERSED,
    TW_VIEW_BROADCAST
} tw_view;

typedef struct {
    tw_draw draw;
    tw_spice spice;
    tw_view view;
    bool bounded;
    tw_interval range;
} tw_recipe;

/* Adds one field, such as "sorted", "0..99" or "transposed", to a recipe. */
tw_status tw_recipe_add(tw_recipe *recipe, const char *field);

/* Gives a row-major tensor the view's strides. */
void tw_view_apply(tw_view view, tw_tensor *tensor);

/* Fills a tensor. The values depend on the seed and the shape, and not on the layout. */
tw_status tw_generate(const tw_tensor *tensor, const tw_recipe *recipe, uint64_t seed);

#endif
