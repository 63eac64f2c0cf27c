/* The checker must fail when it should. Faults are planted in an operator that copies its input. */
#include "support.h"

#include <math.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/plan.h"

enum { COUNT = 100 };
static enum { NONE, TAIL, STRAY, BY_WORKERS, IMPRECISE, OVERRUN, CHANGES_INPUT } fault;

static tw_status infer(const tw_call *call, tw_tensor *outputs) {
    outputs[0] = tw_layout_like(&call->inputs[0], TW_F32);
    return TW_OK;
}

static tw_status reference(const tw_reference *self) {
    for (int i = 0; i < COUNT; i++) {
        const double x = ((double *)self->outputs[0])[i] = ((const double *)self->inputs[0])[i];
        self->slack[0][i] = tw_slack(TW_F32, fabs(x));
    }
    return TW_OK;
}

static tw_status run(const tw_run *self) {
    float *x = self->inputs[0].data, *out = self->outputs[0].data;
    for (int64_t i = 0; i < COUNT - (fault == TAIL); i++)
        out[2 * i] = x[i];
    if (fault == STRAY)
        out[1] = 0;
    if (fault == BY_WORKERS && self->plan->workers == 7)
        out[0] = nextafterf(out[0], 0);
    if (fault == IMPRECISE)
        out[10] *= 1.00002F;
    if (fault == OVERRUN)
        out[0] += 0 * *(volatile float *)&x[COUNT];
    if (fault == CHANGES_INPUT)
        x[0] = 0;
    return TW_OK;
}

static double cost(const tw_plan *plan) {
    return plan->workers > 0;
}

static void leave_as_it_is(tw_plan *plan) {
    (void)plan;
}

static const tw_strategy plain = {"plain", "", cost, leave_as_it_is, .run = run};
static const tw_strategy *const strategies[] = {&plain, NULL};
static const tw_operator identity = {"identity",
                                     .inputs = {{"x", TW_FLOATS}},
                                     .outputs = {"out"},
                                     .infer = infer,
                                     .canonicalize = leave_as_it_is,
                                     .reference = reference,
                                     .strategies = strategies};

static void keep(void *latest, tw_arch arch, const char *strategy, const tw_verdict *verdict) {
    (void)arch, (void)strategy;
    *(tw_verdict *)latest = *verdict;
}

static tw_verdict check(void) {
    float x[COUNT];
    for (int i = 0; i < COUNT; i++)
        x[i] = (float)i + 1;
    tw_call call = {&identity, {VIEW(x, TW_F32, COUNT)}, .outputs = {VIEW(NULL, TW_F32, COUNT)}};
    call.outputs[0].strides[0] = 2;
    tw_verdict verdict = {0};
    assert_ok(tw_check(&call, &(tw_check_options){.report = keep, .argument = &verdict}));
    return verdict;
}

TEST(planted_faults_are_named) {
    const char *reasons[] = {[TAIL] = "1 of 100 elements are wrong, the first at out[99]",
                             [STRAY] = "stray writes",
                             [BY_WORKERS] = "with 7 workers, out has other bits",
                             [IMPRECISE] = "out[5]: expected 6, got 6.0001"};
    fault = NONE;
    assert_true(check().pass);
    for (fault = TAIL; fault <= IMPRECISE; fault++) {
        const tw_verdict verdict = check();
        assert_false(verdict.pass);
        assert_non_null(strstr(verdict.reason, reasons[fault]));
    }
}

TEST(leaving_a_buffer_or_changing_an_input_ends_the_process) {
    for (fault = OVERRUN; fault <= CHANGES_INPUT; fault++) {
        const pid_t child = fork();
        if (child == 0) {
            signal(SIGSEGV, SIG_DFL);
            _exit(check().pass);
        }
        int status;
        waitpid(child, &status, 0);
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
    }
}

TEST(exact_results_are_judged_to_the_bit) {
    const char *lines[] = {"segment_max data=bf16:9:0 ids=i32:9 num_segments=1",
                           "segment_max data=f64:9 ids=i32:9 num_segments=1",
                           "segment_max data=i64:9 ids=i32:9:-1 num_segments=1"};
    const int byte[] = {1, 0, 0}, bit[] = {0x80, 1, 1}; /* the sign of zero, then the last place */
    for (int i = 0; i < 3; i++) {
        tw_case *loaded = load(lines[i]);
        const tw_call *call = tw_case_call(loaded);
        assert_ok(tw_call_run(call, NULL));
        assert_true(outputs_are_right(call));
        ((unsigned char *)call->outputs[0].data)[byte[i]] ^= bit[i];
        assert_false(outputs_are_right(call));
        tw_case_destroy(loaded);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(planted_faults_are_named),
        cmocka_unit_test(leaving_a_buffer_or_changing_an_input_ends_the_process),
        cmocka_unit_test(exact_results_are_judged_to_the_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
