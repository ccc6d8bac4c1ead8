/* What a launch makes of its arguments, and the words with which it refuses them. */
#include "runtime/trial.h"

static test_run start_with_each_kind(void) {
    haul_builder *b = one_block("kinds");
    ON_LINE(3, haul_param, b, "count", HAUL_I8);
    haul_param(b, "scale", HAUL_F32);
    haul_param_view(b, "x", HAUL_F32, 2, HAUL_READ);
    test_run run = start_trial(b, "cpu");
    haul_launch_set_float(run.launch, "scale", 1);
    haul_launch_set_view(run.launch, "x", HAUL_F32, AT(0x1000), 2, LIST(4, 4), NULL);
    return run;
}

static void set_x(const test_run *run, uintptr_t address, const int64_t *shape, const int64_t *strides) {
    haul_launch_set_view(run->launch, "x", HAUL_F32, AT(address), 2, shape, strides);
}

START_TEST(a_missing_argument_is_named_with_its_setter) {
    test_run run = start_with_each_kind();
    ASSERT_REFUSED(&run, "user.c:3: 'count' of kernel 'kinds' has no argument; give it one with haul_launch_set_int");
    haul_launch_set_int(run.launch, "count", -128);
    assert_accepted(&run);
    end_trial(&run);
}
END_TEST

START_TEST(a_setters_mistake_waits_for_the_run) {
    test_run run = start_with_each_kind();
    haul_launch_set_int(run.launch, "cuont", 1);
    haul_launch_set_int(run.launch, "second", 1);
    haul_launch_set_int(run.launch, "count", 1);
    ASSERT_FAILS(haul_launch_run(run.launch, NULL, &diag), HAUL_ERROR_ARGUMENT,
                 "haul_launch_set_int: kernel 'kinds' has no parameter 'cuont'; it has count, scale, x");
    assert_accepted(&run);
    haul_launch_set_float(run.launch, NULL, 1);
    ASSERT_REFUSED(&run, "has no parameter '(NULL)'");
    end_trial(&run);
}
END_TEST

START_TEST(a_refused_argument_does_not_leave_the_old_one) {
    test_run run = start_with_each_kind();
    haul_launch_set_int(run.launch, "count", 127);
    assert_accepted(&run);
    haul_launch_set_int(run.launch, "count", 128);
    ASSERT_REFUSED(&run, "haul_launch_set_int: 'count' is of type i8, which cannot hold 128");
    ASSERT_REFUSED(&run, "'count' of kernel 'kinds' has no argument");
    end_trial(&run);
}
END_TEST

START_TEST(an_argument_must_be_of_its_parameters_kind) {
    test_run run = start_with_each_kind();
    haul_launch_set_float(run.launch, "count", 1);
    ASSERT_REFUSED(&run, "haul_launch_set_float: 'count' is a scalar of i8; use haul_launch_set_int");
    haul_launch_set_int(run.launch, "scale", 1);
    ASSERT_REFUSED(&run, "'scale' is a scalar of f32; use haul_launch_set_float");
    haul_launch_set_int(run.launch, "x", 1);
    ASSERT_REFUSED(&run, "'x' is a view of f32; use haul_launch_set_view");
    haul_launch_set_tensor_map(run.launch, "x", "", NULL);
    ASSERT_REFUSED(&run, "haul_launch_set_tensor_map: 'x' is a view of f32; use haul_launch_set_view");
    haul_launch_set_view(run.launch, "scale", HAUL_F32, AT(0x1000), 1, LIST(1), NULL);
    ASSERT_REFUSED(&run, "haul_launch_set_view: 'scale' is a scalar of f32");
    haul_launch_set_view(run.launch, "x", HAUL_F16, AT(0x1000), 2, LIST(4, 4), NULL);
    ASSERT_REFUSED(&run, "'x' has elements of f32, and the argument has f16");
    haul_launch_set_view(run.launch, "x", HAUL_F32, AT(0x1000), 77, LIST(4, 4), NULL);
    ASSERT_REFUSED(&run, "'x' has rank 2, and the argument has rank 77");
    set_x(&run, 0x1000, NULL, NULL);
    ASSERT_REFUSED(&run, "'x' needs a shape of 2 extents, not NULL");
    end_trial(&run);
}
END_TEST

START_TEST(a_view_must_describe_memory) {
    test_run run = start_with_each_kind();
    haul_launch_set_int(run.launch, "count", 1);
    set_x(&run, 0x1000, LIST(0, -1), NULL);
    ASSERT_REFUSED(&run, "'x': dimension 1 has extent -1, which is negative");
    set_x(&run, 0, LIST(1, 1), NULL);
    ASSERT_REFUSED(&run, "'x': the data is NULL, which only an empty view allows");
    set_x(&run, 0x1002, LIST(1, 1), NULL);
    ASSERT_REFUSED(&run, "'x': the address 0x1002 must be a multiple of 4 bytes, the size of f32");

    const int64_t *const impossible[][2] = {{LIST(INT64_MAX, INT64_MAX), NULL},
                                            {LIST(2, 2), LIST(INT64_MIN, 1)},
                                            {LIST(3, 3), LIST(INT64_C(1) << 56, INT64_C(1) << 56)},
                                            {LIST(2, 2), LIST(-2000, 1)}};
    for (int i = 0; i < COUNT_OF(impossible); i++) {
        set_x(&run, 0x1000, impossible[i][0], impossible[i][1]);
        ASSERT_REFUSED(&run, "'x': from 0x1000, its extents and strides reach outside the address space");
    }
    set_x(&run, UINTPTR_MAX - 15, LIST(2, 4), NULL);
    ASSERT_REFUSED(&run, "reach outside the address space");
    set_x(&run, 0x1000, LIST(2, 1 << 30), LIST(-1000, 0));
    assert_accepted(&run);
    end_trial(&run);
}
END_TEST

static test_run start_with_facts(void) {
    haul_builder *b = one_block("facts");
    haul_value *x = ON_LINE(5, haul_param_view, b, "x", HAUL_F32, 2, HAUL_READ);
    haul_assume_rows_aligned(b, x, 16);
    haul_assume_dim_multiple(b, x, 1, 8);
    return start_trial(b, "cpu");
}

START_TEST(every_stated_fact_is_checked) {
    test_run run = start_with_facts();
    set_x(&run, 0x1010, LIST(3, 8), LIST(-12, 1));
    assert_accepted(&run);
    set_x(&run, 0x1008, LIST(3, 8), NULL);
    ASSERT_REFUSED(&run, "user.c:5: 'x': the address 0x1008 is aligned to 8 bytes, and the kernel assumes 16");
    set_x(&run, 0x1000, LIST(3, 12), NULL);
    ASSERT_REFUSED(&run, "'x': dimension 1 has extent 12, and the kernel assumes a multiple of 8");
    set_x(&run, 0x1000, LIST(3, 8), LIST(10, 1));
    ASSERT_REFUSED(&run, "'x': dimension 0 has stride 10, and the kernel assumes a multiple of 4 (16 bytes)");
    set_x(&run, 0x1000, LIST(3, 8), LIST(16, 2));
    ASSERT_REFUSED(&run, "'x': dimension 1 has stride 2, and the kernel assumes 1");
    end_trial(&run);

    haul_builder *b = one_block("fixed");
    haul_assume_dim(b, haul_param_view(b, "x", HAUL_F32, 2, HAUL_READ), 0, 64);
    run = start_trial(b, "cpu");
    set_x(&run, 0, LIST(63, 0), NULL);
    ASSERT_REFUSED(&run, "'x': dimension 0 has extent 63, and the kernel assumes 64");
    end_trial(&run);
}
END_TEST

START_TEST(strides_that_are_never_used_are_free) {
    test_run run = start_with_facts();
    set_x(&run, 0x1000, LIST(1, 8), LIST(INT64_MIN + 7, 1));
    assert_accepted(&run);
    set_x(&run, 3, LIST(0, 8), LIST(7, 5));
    assert_accepted(&run);
    set_x(&run, 0, LIST(5, 0), NULL);
    assert_accepted(&run);
    end_trial(&run);
}
END_TEST

START_TEST(a_run_names_the_line_that_needs_stride_one) {
    haul_builder *b = one_block("run");
    haul_value *x = haul_param_view(b, "x", HAUL_F32, 2, HAUL_READ), *zero = haul_i32(b, 0);
    haul_value *from = haul_at2(b, x, zero, zero), *to = haul_at1(b, haul_shared_1d(b, "tile", HAUL_F32, 4), zero);
    haul_value *token = ON_LINE(21, haul_copy_async, b, to, from, 4, 0);
    haul_wait(b, &token, 1);
    test_run run = start_trial(b, "cpu");
    set_x(&run, 0x1000, LIST(4, 4), LIST(1, 4));
    ASSERT_REFUSED(&run, "user.c:21: 'x': dimension 1 has stride 4, and the run of elements on this line needs stride 1 there");
    end_trial(&run);
}
END_TEST

START_TEST(a_buffer_gather_limits_its_view) {
    haul_builder *b = one_block("gather");
    haul_set_block(b, 64, 1, 1);
    haul_value *x = haul_param_view(b, "x", HAUL_F32, 2, HAUL_READ), *zero = haul_i32(b, 0);
    haul_value *from = haul_at2(b, x, haul_thread_id(b, 0), zero),
               *to = haul_at1(b, haul_shared_1d(b, "tile", HAUL_F32, 64), zero);
    ON_LINE(8, haul_gather_to_lds, b, to, from, HAUL_F32, HAUL_GATHER_BUFFER);
    haul_barrier(b);
    test_run run = start_trial(b, "cpu:gfx942");
    const char *words = "the buffer form needs 'x' to span less than 2 GiB, with no negative stride";
    set_x(&run, 0x10000, LIST(1, (1 << 29) - 1), NULL);
    assert_accepted(&run);
    set_x(&run, 0x10000, LIST(2, 1 << 28), NULL);
    ASSERT_REFUSED(&run, words);
    set_x(&run, 0x10000, LIST(64, 4), LIST(-4, 1));
    ASSERT_REFUSED(&run, words);
    end_trial(&run);
}
END_TEST

static test_run start_with_two_views(haul_access x_access, haul_access y_access) {
    haul_builder *b = one_block("pair");
    haul_param_view(b, "x", HAUL_F32, 2, x_access);
    haul_param_view(b, "y", HAUL_F32, 2, y_access);
    test_run run = start_trial(b, "cpu");
    set_x(&run, 0x1000, LIST(1000, 30), LIST(64, 1));
    return run;
}

static void set_y(const test_run *run, uintptr_t address, const int64_t *shape, const int64_t *strides) {
    haul_launch_set_view(run->launch, "y", HAUL_F32, AT(address), 2, shape, strides);
}

START_TEST(a_written_view_overlaps_nothing) {
    test_run run = start_with_two_views(HAUL_READ, HAUL_WRITE);
    set_y(&run, 0x1000 + 4 * 30, LIST(1000, 34), LIST(64, 1));
    assert_accepted(&run);
    set_y(&run, 0x1000, LIST(0, 34), LIST(0, 0));
    assert_accepted(&run);
    set_y(&run, 0x1000 + 4 * 29, LIST(1000, 34), LIST(64, 1));
    ASSERT_REFUSED(&run, "'y' (at 0x1074) is written, and overlaps 'x' (at 0x1000); pass separate memory, or declare both with");
    set_y(&run, 0x900000, LIST(4, 8), LIST(0, 1));
    ASSERT_REFUSED(&run, "'y' is written, and overlaps itself: dimension 0 has extent 4 and stride 0");
    set_y(&run, 0x900000, LIST(4, 8), LIST(7, 1));
    ASSERT_REFUSED(&run, "'y' is written, and overlaps itself: its strides lead different indices to one address");
    end_trial(&run);
}
END_TEST

START_TEST(only_readers_and_views_that_both_say_so_may_overlap) {
    static const struct {
        haul_access x, y;
        bool allowed;
    } pairs[] = {{HAUL_READ, HAUL_READ, true},
                 {HAUL_READ | HAUL_MAY_OVERLAP, HAUL_WRITE | HAUL_MAY_OVERLAP, true},
                 {HAUL_READ, HAUL_WRITE | HAUL_MAY_OVERLAP, false},
                 {HAUL_READ_WRITE, HAUL_READ | HAUL_MAY_OVERLAP, false}};
    test_run run = start_with_two_views(pairs[_i].x, pairs[_i].y);
    set_y(&run, 0x1000, LIST(4, 8), LIST(0, 1));
    if (pairs[_i].allowed) assert_accepted(&run);
    else ASSERT_REFUSED(&run, "is written, and overlaps '");
    end_trial(&run);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_missing_argument_is_named_with_its_setter);
    tcase_add_test(tests, a_setters_mistake_waits_for_the_run);
    tcase_add_test(tests, a_refused_argument_does_not_leave_the_old_one);
    tcase_add_test(tests, an_argument_must_be_of_its_parameters_kind);
    tcase_add_test(tests, a_view_must_describe_memory);
    tcase_add_test(tests, every_stated_fact_is_checked);
    tcase_add_test(tests, strides_that_are_never_used_are_free);
    tcase_add_test(tests, a_run_names_the_line_that_needs_stride_one);
    tcase_add_test(tests, a_buffer_gather_limits_its_view);
    tcase_add_test(tests, a_written_view_overlaps_nothing);
    tcase_add_loop_test(tests, only_readers_and_views_that_both_say_so_may_overlap, 0, 4);
}
