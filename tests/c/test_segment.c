/* Each typed function of the segment family. */
#include "support.h"

static float data[] = {1, 4, 4, 9}, out[4], grad[] = {6, 8};
static int32_t id_values[] = {0, 0, 0, -1};

#define assert_floats(got, ...)                                                                    \
    assert_memory_equal(got, ((float[]){__VA_ARGS__}), sizeof((float[]){__VA_ARGS__}))

TEST(reductions) {
    const tw_tensor x = VIEW(data, TW_F32, 4), ids = VIEW(id_values, TW_I32, 4);
    const tw_tensor result = VIEW(out, TW_F32, 2);
    int64_t rows[2], segments;
    const tw_tensor indices = VIEW(rows, TW_I64, 2);
    assert_ok(tw_segment_count(&ids, &segments, NULL));
    assert_int_equal(segments, 1);
    assert_ok(tw_segment_max(&x, &ids, 2, tw_real(-1), &result, &indices, NULL));
    assert_floats(out, 4, -1);
    assert_memory_equal(rows, ((int64_t[]){1, -1}), sizeof rows);
    assert_ok(tw_segment_min(&x, &ids, 2, tw_word("finite"), &result, NULL, NULL));
    assert_floats(out, 1, 0x1.fffffep127F);
    assert_ok(tw_segment_sum(&x, &ids, 2, &result, NULL));
    assert_floats(out, 9, 0);
    assert_ok(tw_segment_mean(&x, &ids, 2, &result, NULL));
    assert_floats(out, 3, 0);
    assert_ok(tw_segment_prod(&x, &ids, 2, &result, NULL));
    assert_floats(out, 16, 1);
}

TEST(gradients) {
    const tw_tensor x = VIEW(data, TW_F32, 4), ids = VIEW(id_values, TW_I32, 4);
    const tw_tensor g = VIEW(grad, TW_F32, 2), result = VIEW(out, TW_F32, 4);
    assert_ok(tw_segment_max_backward(&g, &x, &ids, 2, &result, NULL));
    assert_floats(out, 0, 3, 3, 0);
    assert_ok(tw_segment_min_backward(&g, &x, &ids, 2, &result, NULL));
    assert_floats(out, 6, 0, 0, 0);
    assert_ok(tw_segment_sum_backward(&g, &x, &ids, 2, &result, NULL));
    assert_floats(out, 6, 6, 6, 0);
    assert_ok(tw_segment_mean_backward(&g, &x, &ids, 2, &result, NULL));
    assert_floats(out, 2, 2, 2, 0);
    assert_ok(tw_segment_prod_backward(&g, &x, &ids, 2, &result, NULL));
    assert_floats(out, 96, 24, 24, 0);
}

TEST(softmax) {
    float y[2];
    const tw_tensor x = VIEW(data + 1, TW_F32, 2), ids = VIEW(id_values, TW_I32, 2);
    const tw_tensor g = VIEW(grad, TW_F32, 2), saved = VIEW(y, TW_F32, 2),
                    result = VIEW(out, TW_F32, 2);
    assert_ok(tw_segment_softmax(&x, &ids, 1, &saved, NULL));
    assert_floats(y, 0.5F, 0.5F);
    assert_ok(tw_segment_softmax_backward(&g, &saved, &ids, 1, &result, NULL));
    assert_floats(out, -0.5F, 0.5F);
}

TEST(message_passing_with_prepared_ids) {
    int64_t src_values[] = {3, 0, 3, 1};
    float weights[] = {1, 2, 3, 4}, grad_weights[4];
    const tw_tensor x = VIEW(data, TW_F32, 4), raw = VIEW(id_values, TW_I32, 4);
    const tw_tensor src = VIEW(src_values, TW_I64, 4), weight = VIEW(weights, TW_F32, 4);
    const tw_tensor g = VIEW(grad, TW_F32, 2), result = VIEW(out, TW_F32, 2);
    const tw_tensor grad_x = VIEW(out, TW_F32, 4), grad_weight = VIEW(grad_weights, TW_F32, 4);
    tw_prepared *index;
    assert_fails(tw_segment_index_create(&raw, 0, NULL, &index), TW_ERROR_INDEX, "got 0 at row 0");
    assert_null(index);
    assert_ok(tw_segment_index_create(&raw, 2, NULL, &index));
    for (int prepared = 0; prepared < 2; prepared++) {
        const tw_tensor *ids = prepared ? tw_prepared_tensor(index) : &raw;
        assert_ok(tw_gather_reduce(&x, &src, ids, 2, &weight, NULL, &result, NULL));
        assert_floats(out, 38, 0);
        assert_ok(tw_gather_reduce_backward(&g, &x, &src, ids, 2, &weight, "sum", &grad_x,
                                            &grad_weight, NULL));
        assert_floats(out, 12, 0, 0, 24);
        assert_floats(grad_weights, 54, 6, 54, 0);
    }
    tw_prepared_destroy(index);
}

static void count_failure(void *failures, tw_arch arch, const char *strategy,
                          const tw_verdict *verdict) {
    if (!verdict->pass)
        print_error("%s, %s: %s\n", tw_arch_name(arch), strategy, verdict->reason);
    *(int *)failures += !verdict->pass;
}

/* With a tiny cache every output is stored past it, and little scratch makes the smallest tiles. */
TEST(the_smallest_target) {
    const char *lines[] = {
        "segment_max data=f16:300x5000 ids=i32:300 num_segments=9 fill=0 return_indices=true",
        "segment_min data=f32:900x77:special ids=i32:900 num_segments=2000 return_indices=true",
        "segment_sum data=bf16:2000x9 ids=i64:2000:skewed num_segments=4000",
        "segment_mean data=f16:500x301 ids=i64:500:sorted num_segments=700",
        "segment_softmax data=bf16:40x3001 ids=i32:40 num_segments=5",
        "segment_prod_backward grad=f64:7x1100 data=f64:30x1100:special ids=i32:30",
        ("gather_reduce_backward grad=f32:5x3x701 x=f16:9x3x701 src=i32:40 ids=i32:40:-1..4 "
         "weight=f32:40x3 reduce=max")};
    tw_target target;
    assert_ok(tw_target_default(&target));
    target.scratch_bytes = TW_MIN_SCRATCH_BYTES;
    target.cache_bytes = 1;
    int failures = 0;
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        tw_case *loaded = load(lines[i]);
        assert_ok(tw_check(tw_case_call(loaded),
                           &(tw_check_options){&target, .report = count_failure, &failures}));
        tw_case_destroy(loaded);
    }
    assert_int_equal(failures, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reductions),
        cmocka_unit_test(gradients),
        cmocka_unit_test(softmax),
        cmocka_unit_test(message_passing_with_prepared_ids),
        cmocka_unit_test(the_smallest_target),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
