#include <stdarg.h>
#include <stdio.h>

#include "test.h"

static long passed, failed;
static tw_arch current;

void expect(bool holds, const char *format, ...) {
    if (holds) {
        passed++;
    } else if (failed++ < 20) {
        va_list arguments;
        va_start(arguments, format);
        printf("%s: ", tw_arch_name(current));
        vprintf(format, arguments);
        puts("");
        va_end(arguments);
    }
}

int main(void) {
    for (current = 0; current < TW_ARCH_COUNT; current++)
        if (tw_arch_available(current))
            TW_KERNELS(vector_test, current)->run();
    printf("%ld passed, %ld failed\n", passed, failed);
    return failed > 0 || passed == 0;
}
