/* The typed functions of fractional max pooling. */
#include "support.h"

TEST(pools_and_returns_the_gradient_in_2d) {
    float x[2][10] = {{1, 9, 2, 8, 3, 7, 4, 6, 5, 5}, {0, 0, 0, 0, 10, 0, 0, 0, 0, 5}};
    float samples[] = {0.5F, 0}, out[4], back[20];
    int32_t places[4];
    const tw_tensor input = VIEW(x, TW_F32, 1, 2, 10), drawn = VIEW(samples, TW_F32, 1, 1, 2);
    const tw_tensor pooled = VIEW(out, TW_F32, 1, 1, 4), indices = VIEW(places, TW_I32, 1, 1, 4);
    assert_ok(tw_fractional_max_pool2d(&input, (int64_t[]){2, 2}, &drawn, 0, TW_WINDOW_MATH_FLOAT32,
                                       &pooled, &indices, NULL));
    assert_memory_equal(out, ((float[]){9, 10, 7, 5}), sizeof out);
    assert_memory_equal(places, ((int32_t[]){1, 14, 5, 8}), sizeof places);

    const tw_tensor gradient = VIEW(back, TW_F32, 1, 2, 10);
    assert_ok(tw_fractional_max_pool2d_backward(&pooled, &indices, &gradient, NULL));
    assert_memory_equal(back, ((float[20]){[1] = 9, [5] = 7, [8] = 5, [14] = 10}), sizeof back);
    places[3] = 20;
    assert_fails(tw_fractional_max_pool2d_backward(&pooled, &indices, &gradient, NULL),
                 TW_ERROR_INDEX, "got 20 at element 3");
}

TEST(agrees_with_the_reference_in_3d) {
    tw_case *forward = load("fractional_max_pool3d x=bf16:2x3x9x10x300 kernel_size=2,3,4 seed=11 "
                            "output_size=5,6,170 return_indices=true window_math=input");
    const tw_call *call = tw_case_call(forward);
    assert_ok(tw_fractional_max_pool3d(&call->inputs[0], (int64_t[]){2, 3, 4}, NULL, 11,
                                       TW_WINDOW_MATH_INPUT, &call->outputs[0], &call->outputs[1],
                                       NULL));
    assert_true(outputs_are_right(call));
    tw_case_destroy(forward);

    tw_case *backward = load("fractional_max_pool3d_backward grad=f16:2x5x6x7 indices=i64:2x5x6x7 "
                             "input_shape=2,9,10,11");
    call = tw_case_call(backward);
    assert_ok(tw_fractional_max_pool3d_backward(&call->inputs[0], &call->inputs[1],
                                                &call->outputs[0], NULL));
    assert_true(outputs_are_right(call));
    tw_case_destroy(backward);
}

TEST(a_plan_with_no_seed_draws_for_each_run) {
    static float x[64 * 900], first[64 * 289], second[64 * 289];
    for (int i = 0; i < 64 * 900; i++)
        x[i] = (float)i;
    tw_call call = {.inputs = {VIEW(x, TW_F32, 64, 30, 30)},
                    .attributes = {tw_integer(2), tw_integer(17)}};
    tw_plan *plan;
    assert_ok(tw_operator_find("fractional_max_pool2d", &call.op));
    assert_ok(tw_plan_create(&call, NULL, NULL, &plan));
    const tw_tensor outputs[] = {VIEW(first, TW_F32, 64, 17, 17), VIEW(second, TW_F32, 64, 17, 17)};
    assert_ok(tw_plan_run(plan, call.inputs, &outputs[0], NULL));
    assert_ok(tw_plan_run(plan, call.inputs, &outputs[1], NULL));
    assert_memory_not_equal(first, second, sizeof first);
    tw_plan_destroy(plan);
}

TEST(refuses_missing_arguments) {
    float x[16] = {0}, out[4];
    const int64_t kernel[] = {2, 2};
    const tw_tensor input = VIEW(x, TW_F32, 1, 4, 4), pooled = VIEW(out, TW_F32, 1, 2, 2);
    const tw_window_math math = TW_WINDOW_MATH_FLOAT32;
    assert_fails(tw_fractional_max_pool2d(&input, NULL, NULL, 0, math, &pooled, NULL, NULL),
                 TW_ERROR_TYPE, "kernel_size");
    assert_fails(tw_fractional_max_pool2d(&input, kernel, NULL, 0, math, NULL, NULL, NULL),
                 TW_ERROR_TYPE, "out is missing");
    assert_fails(tw_fractional_max_pool2d(&input, kernel, NULL, 0, 2, &pooled, NULL, NULL),
                 TW_ERROR_VALUE, "window_math");
    assert_fails(tw_fractional_max_pool2d_backward(&pooled, NULL, &input, NULL), TW_ERROR_TYPE,
                 "indices is missing");
    assert_fails(tw_fractional_max_pool2d_backward(&pooled, NULL, NULL, NULL), TW_ERROR_TYPE,
                 "out is missing");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pools_and_returns_the_gradient_in_2d),
        cmocka_unit_test(agrees_with_the_reference_in_3d),
        cmocka_unit_test(a_plan_with_no_seed_draws_for_each_run),
        cmocka_unit_test(refuses_missing_arguments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
