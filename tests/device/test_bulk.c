/* 1-D bulk copies, clusters, and cp.async completing on an mbarrier. */
#include "device/bulk_kernels.h"
#include "device/harness.h"

#include <string.h>

START_TEST(one_instruction_loads_a_run_of_any_size) {
    static const int32_t counts[] = {512, 1024, 4096, 16384, 32768};
    haul_device *device = open_device(test_device_id(_i));
    for (int i = 0; i < COUNT_OF(counts) && counts[i] * sizeof(float) < haul_device_get_info(device)->max_shared_bytes; i++) {
        size_t bytes = counts[i] * sizeof(float);
        float *x = random_bytes(bytes, 1), *y = random_bytes(bytes, 2);
        test_run run = start_run(_i, load_one_run(counts[i]), NULL);
        const char *ptx = output_of(run.program, HAUL_OUTPUT_ASM, NULL);
        ck_assert_int_eq(count_of(ptx, "cp.async.bulk"), 1);
        ASSERT_LACKS(ptx, "tensor");
        run_set_1d(&run, "x", HAUL_F32, x, counts[i]);
        run_set_1d(&run, "y", HAUL_F32, y, counts[i]);
        EACH_LANDING(&run) {
            memset(y, 0, bytes);
            run_launch(&run);
            assert_same_elements(&run, "y", y, x, counts[i], sizeof(float));
        }
        end_run(&run);
    }
    haul_device_destroy(device);
}
END_TEST

static bool enabled[] = {true, false, true};
enum { ROWS = COUNT_OF(enabled) };

static void assert_rows_move(test_run *run, int64_t count) {
    size_t row_bytes = count * sizeof(float);
    float *x = random_bytes(ROWS * row_bytes, 1), *y = random_bytes(ROWS * row_bytes, 2),
          *expected = random_bytes(ROWS * row_bytes, 1);
    memset(expected + count, 0, row_bytes);
    run_set_2d(run, "x", HAUL_F32, x, ROWS, count);
    run_set_2d(run, "y", HAUL_F32, y, ROWS, count);
    EACH_LANDING(run) {
        memset(y, 0, ROWS * row_bytes);
        run_launch(run);
        assert_same_elements(run, "y", y, expected, ROWS * count, sizeof(float));
    }
}

START_TEST(rows_of_run_time_length_move_under_predicates_and_hints) {
    static const uint32_t hints[] = {0, HAUL_BULK_EVICT_FIRST, HAUL_BULK_EVICT_LAST};
    for (int i = 0; i < COUNT_OF(hints); i++) {
        test_run run = start_run(_i, move_rows(hints[i]), NULL);
        const char *ptx = output_of(run.program, HAUL_OUTPUT_ASM, NULL);
        ck_assert_int_eq(count_of(ptx, "cp.async.bulk.prefetch.L2"), 1);
        ck_assert_int_eq(count_of(ptx, "L2::cache_hint"), hints[i] ? 3 : 0);
        run_set_1d(&run, "enabled", HAUL_BOOL, enabled, ROWS);
        assert_rows_move(&run, 4);
        assert_rows_move(&run, 1004);
        assert_rows_move(&run, 24000);
        end_run(&run);
    }
}
END_TEST

static bool cpus_with_bulk(const device_traits *traits) { return !any_gpu(traits) && with_bulk(traits); }

/* A GPU would drop the last three floats, or hang. */
START_TEST(the_checker_reports_a_run_time_length_of_63_floats) {
    float x[63] = {0}, y[63];
    test_run run = start_run(_i, move_rows(0), NULL);
    run_set_1d(&run, "enabled", HAUL_BOOL, enabled, 1);
    run_set_2d(&run, "x", HAUL_F32, x, 1, COUNT_OF(x));
    run_set_2d(&run, "y", HAUL_F32, y, 1, COUNT_OF(y));
    ASSERT_FAILS(run_try_launch(&run, &diag), HAUL_ERROR_FINDINGS, "252");
    ck_assert_uint_eq(haul_launch_finding(run.launch, 0)->kind, HAUL_FINDING_COPY_RULE);
    end_run(&run);
}
END_TEST

START_TEST(a_constant_length_of_63_floats_is_rejected) {
    haul_kernel *kernel = NULL;
    ASSERT_FAILS(haul_builder_finish(load_one_run(63), &kernel, &diag), HAUL_ERROR_KERNEL,
                 "63 elements are 252 bytes, and a bulk copy moves multiples of 16");
}
END_TEST

START_TEST(a_chip_without_the_engine_names_the_portable_op) {
    haul_kernel *kernel = finish_kernel(move_rows(0));
    haul_program *program = NULL;
    ASSERT_FAILS(try_compile(kernel, "sm_80", NULL, &program, &diag), HAUL_ERROR_UNSUPPORTED, "copy_async");
    haul_kernel_destroy(kernel);
}
END_TEST

START_TEST(two_blocks_share_rows_by_multicast) {
    enum { PAIRS = 3, PAIR_FLOATS = PAIR_TRIPS * PAIR_ROW };
    float *x = random_bytes(PAIRS * PAIR_FLOATS * sizeof(float), 1), y[2 * PAIRS][PAIR_FLOATS];
    for (int variant = 0; variant < 4; variant++) {
        bool by_tensor = variant & 1, sets_cluster = variant & 2;
        test_run run = start_run(_i, share_rows_in_pairs(by_tensor, sets_cluster), NULL);
        ck_assert_int_ge(count_of(output_of(run.program, HAUL_OUTPUT_ASM, NULL), ".multicast::cluster"), 1);
        run_set_2d(&run, "x", HAUL_F32, x, PAIRS * PAIR_TRIPS, PAIR_ROW);
        run_set_array(&run, "y", HAUL_F32, y, 3, (const int64_t[]){2 * PAIRS, PAIR_TRIPS, PAIR_ROW});
        haul_launch_set_grid(run.launch, 2 * PAIRS, 1, 1);
        if (!sets_cluster) haul_launch_set_cluster(run.launch, 2, 1, 1);
        EACH_LANDING(&run) {
            memset(y, 0, sizeof y);
            run_launch(&run);
            for (int block = 0; block < 2 * PAIRS; block++)
                assert_same_elements(&run, "a block's y", y[block], x + block / 2 * PAIR_FLOATS, PAIR_FLOATS, sizeof(float));
        }
        end_run(&run);
    }
}
END_TEST

START_TEST(cp_async_completes_on_an_mbarrier) {
    enum { TRIPS = 5, ROW = 4 * THREADS };
    float *x = random_bytes(TRIPS * ROW * sizeof(float), 1), y[TRIPS * ROW], expected[TRIPS * ROW];
    for (int i = 0; i < TRIPS * ROW; i++) expected[i] = x[i - i % ROW + ROW - 1 - i % ROW];
    test_run run = start_run(_i, reverse_after_cp_async(), NULL);
    const char *ptx = output_of(run.program, HAUL_OUTPUT_ASM, NULL);
    ASSERT_CONTAINS(ptx, "cp.async.mbarrier.arrive");
    ASSERT_LACKS(ptx, "cp.async.wait");
    run_set_2d(&run, "x", HAUL_F32, x, TRIPS, ROW);
    run_set_2d(&run, "y", HAUL_F32, y, TRIPS, ROW);
    EACH_LANDING(&run) {
        memset(y, 0, sizeof y);
        run_launch(&run);
        assert_same_elements(&run, "y", y, expected, COUNT_OF(y), sizeof(float));
    }
    end_run(&run);
}
END_TEST

void add_tests(TCase *tests) {
    if (!add_on_devices(tests, cp_async_completes_on_an_mbarrier, with_cp_async)) skip_suite("no device has mbarriers");
    add_on_devices(tests, one_instruction_loads_a_run_of_any_size, with_bulk);
    add_on_devices(tests, rows_of_run_time_length_move_under_predicates_and_hints, with_bulk);
    add_on_devices(tests, the_checker_reports_a_run_time_length_of_63_floats, cpus_with_bulk);
    add_on_devices(tests, two_blocks_share_rows_by_multicast, with_bulk);
    tcase_add_test(tests, a_constant_length_of_63_floats_is_rejected);
    tcase_add_test(tests, a_chip_without_the_engine_names_the_portable_op);
}
