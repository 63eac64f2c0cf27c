/* The typed element-wise functions, and targets that the seeded cases do not reach. */
#include "support.h"

#include <math.h>

TEST(hypot_broadcasts_and_sums_its_gradient_back) {
    float a[] = {3, 0}, b[] = {4, 0, -4}, out[6], grad[] = {5, 5, 5, 1, 1, 1}, grad_a[2], grad_b[3];
    const tw_tensor column = VIEW(a, TW_F32, 2, 1), row = VIEW(b, TW_F32, 3);
    const tw_tensor result = VIEW(out, TW_F32, 2, 3), upstream = VIEW(grad, TW_F32, 2, 3);
    assert_ok(tw_hypot(&column, &row, &result, NULL));
    assert_memory_equal(out, ((float[]){5, 3, 5, 4, 0, 4}), sizeof out);
    const tw_tensor for_a = VIEW(grad_a, TW_F32, 2, 1), for_b = VIEW(grad_b, TW_F32, 3);
    assert_ok(tw_hypot_backward(&upstream, &column, &row, &for_a, &for_b, NULL));
    const float want[] = {11, 0, 5, 0, -5};
    for (int i = 0; i < 5; i++)
        assert_float_equal(i < 2 ? grad_a[i] : grad_b[i - 2], want[i], 1e-5);
    assert_fails(tw_hypot_backward(&upstream, &column, &row, &for_a, NULL, NULL), TW_ERROR_TYPE,
                 "grad_b is missing");
    assert_fails(tw_hypot(&for_b, &for_a, &row, NULL), TW_ERROR_VALUE, "out must be f32:2x3");
}

TEST(add_relu_and_cast_work_in_place_and_across_types) {
    int32_t counts[] = {INT32_MAX, -7, 2};
    int8_t step = 1;
    uint8_t bytes[3];
    const tw_tensor x = VIEW(counts, TW_I32, 3), one = {&step, TW_I8};
    assert_ok(tw_add(&x, &one, &x, NULL));
    assert_memory_equal(counts, ((int32_t[]){INT32_MIN, -6, 3}), sizeof counts);
    assert_ok(tw_relu(&x, &x, NULL));
    assert_memory_equal(counts, ((int32_t[]){0, 0, 3}), sizeof counts);

    float values[] = {300, -2, 7.9F}, grad[] = {1, 2, 3};
    const tw_tensor y = VIEW(values, TW_F32, 3), narrow = VIEW(bytes, TW_U8, 3);
    const tw_tensor g = VIEW(grad, TW_F32, 3);
    assert_ok(tw_cast(&y, &narrow, NULL));
    assert_memory_equal(bytes, ((uint8_t[]){255, 0, 7}), sizeof bytes);
    assert_fails(tw_cast(&y, NULL, NULL), TW_ERROR_TYPE, "dtype");
    assert_ok(tw_relu_backward(&g, &y, &g, NULL));
    assert_memory_equal(grad, ((float[]){1, 0, 3}), sizeof grad);
}

TEST(cross_entropy_takes_each_reduction_and_weight) {
    double logits[] = {0, -120}, targets[] = {0, 1}, three = 3, two = 2, losses[2], total;
    const tw_tensor x = VIEW(logits, TW_F64, 2), t = VIEW(targets, TW_F64, 2);
    const tw_tensor w = {&three, TW_F64}, p = {&two, TW_F64};
    const tw_tensor each = VIEW(losses, TW_F64, 2), sum = {&total, TW_F64};
    assert_ok(tw_bce_with_logits(&x, &t, NULL, NULL, TW_REDUCE_NONE, &each, NULL));
    assert_true(fabs(losses[0] - log(2)) < 1e-15 && losses[1] == 120);
    assert_ok(tw_bce_with_logits(&x, &t, &w, NULL, TW_REDUCE_SUM, &sum, NULL));
    assert_true(fabs(total - 3 * (log(2) + 120)) < 1e-12);
    assert_ok(tw_bce_with_logits(&x, &t, NULL, &p, TW_REDUCE_MEAN, &sum, NULL));
    assert_true(fabs(total - (log(2) + 240) / 2) < 1e-12);
    assert_ok(tw_bce_with_logits_backward(&p, &x, &t, &w, &p, TW_REDUCE_MEAN, &each, NULL));
    assert_true(losses[0] == 1.5 && losses[1] == -6);
    assert_fails(tw_bce_with_logits(&x, &t, NULL, NULL, (tw_loss_reduction)7, &sum, NULL),
                 TW_ERROR_TYPE, "reduction must be mean, sum or none");
}

static void count_passes(void *passes, tw_arch arch, const char *strategy,
                         const tw_verdict *verdict) {
    if (!verdict->pass)
        fail_msg("%s on %s: %s", strategy, tw_arch_name(arch), verdict->reason);
    ++*(int *)passes;
}

/* With the least scratch and a small cache, modest tensors have many tiles and are streamed. */
TEST(a_small_target_gives_right_results) {
    static const char *const lines[] = {
        "add a=i8:300x1031 b=i8:300x1",
        "add a=f32:30011x3 b=bf16:3",
        "add a=f64:200x301 b=i64:200x301:transposed",
        "relu x=f16:101x1999:sliced out=sliced",
        "relu_backward grad=f32:90001 y=bf16:90001",
        "cast x=f64:200003 dtype=u8",
        "cast x=i8:70x1501:sliced dtype=i64",
        "cast x=f32:100003:stepped dtype=bf16",
        "hypot a=bf16:7x20011:special b=bf16:20011",
        "hypot_backward grad=f32:150x517 a=f32:150x517 b=f32:517",
        "hypot_backward grad=f64:90x300 a=f64:90x1:stepped b=f32:90x300:transposed",
        "bce_with_logits logits=f16:300x333 target=f16:300x333 weight=f16:333 reduction=none",
        ("bce_with_logits_backward grad=f32:99x701:stepped logits=f64:99x701:transposed "
         "target=f16:99x701 weight=f32:701 pos_weight=bf16:99x701 out=reversed"),
    };
    tw_target target;
    assert_ok(tw_target_default(&target));
    target.scratch_bytes = target.cache_bytes = 64 << 10;
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        int passes = 0;
        tw_case *loaded = load(lines[i]);
        const tw_check_options options = {
            .target = &target, .report = count_passes, .argument = &passes};
        assert_ok(tw_check(tw_case_call(loaded), &options));
        assert_true(passes >= 2);
        tw_case_destroy(loaded);
    }
}

TEST(the_workspace_does_not_grow_with_the_tensors) {
    static const char *const lines[] = {
        "add a=f16:90000x90000:transposed b=f64:90000x90000 out=stepped",
        "hypot_backward grad=f16:3000000000x5 a=f32:3000000000x1 b=f16:5",
        "hypot_backward grad=f64:100000x16000 a=f64:100000x16000:transposed b=f64:16000",
        "bce_with_logits logits=bf16:5000000000:stepped target=f32:5000000000",
    };
    tw_target target;
    assert_ok(tw_target_default(&target));
    target.workers = 1;
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        tw_case *parsed;
        tw_plan *plan;
        assert_ok(tw_case_parse(lines[i], NULL, &parsed));
        assert_ok(tw_plan_create(tw_case_call(parsed), &target, NULL, &plan));
        assert_in_range(tw_plan_workspace_size(plan), 1, 1 << 20);
        tw_plan_destroy(plan);
        tw_case_destroy(parsed);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hypot_broadcasts_and_sums_its_gradient_back),
        cmocka_unit_test(add_relu_and_cast_work_in_place_and_across_types),
        cmocka_unit_test(cross_entropy_takes_each_reduction_and_weight),
        cmocka_unit_test(a_small_target_gives_right_results),
        cmocka_unit_test(the_workspace_does_not_grow_with_the_tensors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
