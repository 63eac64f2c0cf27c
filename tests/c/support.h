/* What the cmocka tests share. */
#ifndef TW_TESTS_SUPPORT_H
#define TW_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include <tilewright/tilewright.h>

/* Opens a test's definition. */
#define TEST(name) static void name(__attribute__((unused)) void **state)

/* A row-major view: VIEW(array, TW_F32, 2, 3). */
#define VIEW(data, dtype, ...)                                                                     \
    tw_tensor_view(data, dtype, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t),                \
                   (int64_t[]){__VA_ARGS__})

#define assert_ok(call) assert_status(call, TW_OK, "", __FILE__, __LINE__)

/* The call must fail with `status`, and its sentence must contain `words`. */
#define assert_fails(call, status, words) assert_status(call, status, words, __FILE__, __LINE__)

static inline void assert_status(tw_status got, tw_status want, const char *words, const char *file,
                                 int line) {
    if (got == want && strstr(tw_last_error(), words))
        return;
    print_error("status %d, not %d with '%s': %s\n", got, want, words, tw_last_error());
    _fail(file, line);
    abort(); /* not reached, which the analyser cannot see */
}

/* A case, loaded with seed 0. */
static inline tw_case *load(const char *line) {
    tw_case *loaded;
    assert_ok(tw_case_parse(line, NULL, &loaded));
    assert_ok(tw_case_load(loaded, 0));
    return loaded;
}

/* Whether the outputs of a call that has run pass its reference. */
static inline bool outputs_are_right(const tw_call *call) {
    tw_expected *expected;
    tw_verdict verdict = {0};
    if (tw_expected_create(call, &expected) == TW_OK)
        tw_expected_judge(expected, call->outputs, &verdict);
    tw_expected_destroy(expected);
    return verdict.pass;
}

#endif
