/* The typed functions of the row operators. */
#include <math.h>

#include "support.h"

#define assert_close(got, ...)                                                                     \
    assert_all_close(got, (float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

static void assert_all_close(const float *got, const float *want, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(got[i] - want[i]) <= 1e-6F))
            fail_msg("element %zu is %.9g, not %.9g", i, got[i], want[i]);
}

TEST(softmax_along_either_axis) {
    float x[] = {0, logf(3), 0, 0}, y[4];
    const tw_tensor in = VIEW(x, TW_F32, 2, 2), out = VIEW(y, TW_F32, 2, 2);
    assert_ok(tw_softmax(&in, -1, &out, NULL));
    assert_close(y, 0.25F, 0.75F, 0.5F, 0.5F);
    assert_ok(tw_log_softmax(&in, 0, &out, NULL));
    assert_close(y, logf(0.5F), logf(0.75F), logf(0.5F), logf(0.25F));
    assert_fails(tw_softmax(&in, 2, &out, NULL), TW_ERROR_INDEX, "axis must be from -2 to 1");
    assert_fails(tw_softmax(NULL, 0, &out, NULL), TW_ERROR_TYPE, "x is missing");
}

TEST(softmax_gradients) {
    float g[] = {4, 0}, y[] = {0.25F, 0.75F}, logs[] = {logf(0.25F), logf(0.75F)}, dx[2];
    const tw_tensor grad = VIEW(g, TW_F32, 2), out = VIEW(dx, TW_F32, 2);
    const tw_tensor saved = VIEW(y, TW_F32, 2), saved_logs = VIEW(logs, TW_F32, 2);
    assert_ok(tw_softmax_backward(&grad, &saved, 0, &out, NULL));
    assert_close(dx, 0.75F, -0.75F);
    assert_ok(tw_log_softmax_backward(&grad, &saved_logs, 0, &out, NULL));
    assert_close(dx, 3, -3);
}

/* The row 1, 7 has a root mean square of 5. */
TEST(norms) {
    float x[] = {1, 7}, part[] = {3, 4}, rest[] = {-2, 3}, w[] = {10, 1}, y[2];
    const tw_tensor in = VIEW(x, TW_F32, 2), weight = VIEW(w, TW_F32, 2), out = VIEW(y, TW_F32, 2);
    assert_ok(tw_rms_norm(&in, NULL, 75, &out, NULL));
    assert_close(y, 0.1F, 0.7F);
    assert_fails(tw_rms_norm(&in, NULL, -1, &out, NULL), TW_ERROR_VALUE, "eps must be");

    const tw_tensor first = VIEW(part, TW_F32, 2), residual = VIEW(rest, TW_F32, 2);
    assert_ok(tw_add_rms_norm(&first, &residual, &weight, 0, &first, &residual, NULL));
    assert_close(part, 2, 1.4F);
    assert_close(rest, 1, 7);
}

TEST(norm_gradients) {
    float g[] = {5, 0}, x[] = {1, 7}, part[] = {3, 4}, rest[] = {-2, 3}, w[] = {2, 1};
    float more[] = {1, 2}, dx[2], dr[2], dw[2];
    const tw_tensor grad = VIEW(g, TW_F32, 2), in = VIEW(x, TW_F32, 2), weight = VIEW(w, TW_F32, 2);
    const tw_tensor out = VIEW(dx, TW_F32, 2), grad_weight = VIEW(dw, TW_F32, 2);
    assert_ok(tw_rms_norm_backward(&grad, &in, &weight, 0, &out, &grad_weight, NULL));
    assert_close(dx, 1.96F, -0.28F);
    assert_close(dw, 1, 0);
    assert_fails(tw_rms_norm_backward(&grad, &in, NULL, 0, &out, &grad_weight, NULL),
                 TW_ERROR_VALUE, "grad_weight is given");

    const tw_tensor first = VIEW(part, TW_F32, 2), residual = VIEW(rest, TW_F32, 2);
    const tw_tensor grad_sum = VIEW(more, TW_F32, 2), grad_residual = VIEW(dr, TW_F32, 2);
    assert_ok(tw_add_rms_norm_backward(&grad, &first, &residual, NULL, &grad_sum, 0, &out,
                                       &grad_residual, NULL, NULL));
    assert_close(dx, 1.98F, 1.86F);
    assert_close(dr, 1.98F, 1.86F);
}

TEST(sums_take_their_type_from_the_output) {
    int32_t x[] = {1, 2, 3, 4, 5, INT32_MAX};
    int64_t all;
    float columns[3];
    const tw_tensor in = VIEW(x, TW_I32, 2, 3), scalar = tw_tensor_view(&all, TW_I64, 0, NULL);
    const tw_tensor row = VIEW(columns, TW_F32, 1, 3);
    assert_ok(tw_sum(&in, 0, NULL, false, &scalar, NULL));
    assert_int_equal(all, INT64_C(15) + INT32_MAX);
    assert_ok(tw_sum(&in, 1, (int64_t[]){0}, true, &row, NULL));
    assert_close(columns, 5, 7, 0x1p31F);
    assert_fails(tw_sum(&in, 2, (int64_t[]){1, -1}, true, &row, NULL), TW_ERROR_VALUE, "once");
}

TEST(scans) {
    float x[] = {1, 2, 4}, y[3];
    const tw_tensor in = VIEW(x, TW_F32, 3), out = VIEW(y, TW_F32, 3);
    assert_ok(tw_cumsum(&in, 0, true, false, &out, NULL));
    assert_close(y, 0, 1, 3);
    assert_ok(tw_cumsum(&in, 0, false, true, &out, NULL));
    assert_close(y, 7, 6, 4);
}

/* However large the call, each worker needs at most a MiB. */
TEST(workspace_is_bounded) {
    static const char *const lines[] = {
        "softmax x=f32:1x3000000000",
        "softmax x=f64:3000000x1000 axis=0",
        "softmax x=bf16:1000000x3000:stepped",
        "log_softmax_backward grad=f32:9000x9000:transposed y=f32:9000x9000",
        "rms_norm_backward grad=f32:100000x8192 x=f32:100000x8192 weight=f32:8192",
        "rms_norm_backward grad=f32:4000x200000 x=f32:4000x200000 weight=f32:200000",
        "sum x=i8:3000000000x2 axis=0",
        "sum x=f16:3000x1000x1000:sliced axis=0,2",
        "cumsum x=f64:100000x30000 axis=0"};
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++)
        for (int workers = 1; workers < 100; workers *= 3) {
            tw_case *parsed;
            tw_plan *plan;
            tw_target target;
            assert_ok(tw_target_default(&target));
            target.workers = workers;
            assert_ok(tw_case_parse(lines[i], NULL, &parsed));
            assert_ok(tw_plan_create(tw_case_call(parsed), &target, NULL, &plan));
            assert_in_range(tw_plan_workspace_size(plan), 0, (size_t)workers << 20);
            tw_plan_destroy(plan);
            tw_case_destroy(parsed);
        }
}

static void expect_pass(void *line, tw_arch arch, const char *strategy, const tw_verdict *verdict) {
    if (!verdict->pass)
        fail_msg("%s on %s by %s: %s", (char *)line, tw_arch_name(arch), strategy, verdict->reason);
}

/* A small cache makes outputs go past it, and small scratch cuts every tile down. */
TEST(every_strategy_on_a_small_target) {
    static const char *const lines[] = {
        "softmax x=f32:41x1003",
        "softmax x=bf16:3x30001 out=sliced",
        "log_softmax x=f16:9001x7",
        "softmax_backward grad=f64:33x301 y=f32:33x301 axis=0",
        "add_rms_norm x=f16:41x1003 residual=f16:41x1003 weight=f32:1003",
        "add_rms_norm x=f32:41x1003 residual=f32:41x1003 sum=sliced",
        "add_rms_norm_backward grad=f64:9x2001:stepped x=f16:9x2001 residual=f32:9x2001",
        "rms_norm_backward grad=bf16:41x1003 x=bf16:41x1003 weight=bf16:1003",
        "cumsum x=f32:150001 reverse=true",
        "cumsum x=f32:3x50001",
        "cumsum x=i32:9001x5 axis=0",
        "cumsum x=u8:301x701 axis=0 dtype=u8"};
    tw_target target;
    assert_ok(tw_target_default(&target));
    target.scratch_bytes = target.cache_bytes = TW_MIN_SCRATCH_BYTES;
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        tw_case *loaded = load(lines[i]);
        assert_ok(
            tw_check(tw_case_call(loaded), &(tw_check_options){.target = &target,
                                                               .report = expect_pass,
                                                               .argument = (void *)lines[i]}));
        tw_case_destroy(loaded);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(softmax_along_either_axis),
                                       cmocka_unit_test(softmax_gradients),
                                       cmocka_unit_test(norms),
                                       cmocka_unit_test(norm_gradients),
                                       cmocka_unit_test(sums_take_their_type_from_the_output),
                                       cmocka_unit_test(scans),
                                       cmocka_unit_test(every_strategy_on_a_small_target),
                                       cmocka_unit_test(workspace_is_bounded)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
