/* A test of the vector layer defines V_SYMBOL(vector_test), which main.c runs on each architecture.
 */
#ifndef TW_TESTS_VECTOR_TEST_H
#define TW_TESTS_VECTOR_TEST_H

#include "core/target.h"

typedef struct {
    void (*run)(void);
} vector_test_record;

TW_DECLARE_KERNELS(vector_test_record, vector_test);

/* Counts a check, and prints the first few that fail. */
__attribute__((format(printf, 2, 3))) void expect(bool holds, const char *format, ...);

#endif
