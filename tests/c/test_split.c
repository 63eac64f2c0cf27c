#include "support.h"

static void check_split(int64_t count, int64_t parts, int64_t granule) {
    int64_t next = 0, smallest = INT64_MAX, largest = 0;
    for (int64_t part = 0; part < parts; part++) {
        const tw_range range = tw_split(count, parts, part, granule);
        const int64_t size = range.end - range.begin;
        assert_true(range.begin == next && size >= 0 && range.end <= count);
        assert_true(range.begin % granule == 0 || range.begin == count);
        const int64_t granules = size / granule + (size % granule != 0);
        assert_true(granules <= smallest); /* so empty parts come last */
        smallest = granules;
        largest = part == 0 ? granules : largest;
        next = range.end;
    }
    assert_int_equal(next, count);
    assert_true(largest - smallest <= 1);
}

TEST(every_small_split_covers_each_item_once_and_evenly) {
    for (int64_t count = 0; count <= 300; count++)
        for (int64_t parts = 1; parts <= 100; parts++)
            for (int64_t granule = 1; granule <= 17; granule++)
                check_split(count, parts, granule);
}

TEST(five_items_on_four_ranks_leave_none_out) {
    const int64_t ends[] = {2, 3, 4, 5};
    for (int part = 0; part < 4; part++)
        assert_int_equal(tw_split(5, 4, part, 1).end, ends[part]);
}

TEST(huge_counts_do_not_overflow) {
    const int64_t counts[] = {INT32_MAX, INT64_C(1) << 32, INT64_MAX - 1, INT64_MAX};
    for (int i = 0; i < 4; i++)
        for (int64_t parts = 1; parts <= 97; parts++) {
            check_split(counts[i], parts, 1);
            check_split(counts[i], parts, 64);
            check_split(counts[i], parts, INT64_MAX / 3);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_small_split_covers_each_item_once_and_evenly),
        cmocka_unit_test(five_items_on_four_ranks_leave_none_out),
        cmocka_unit_test(huge_counts_do_not_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
