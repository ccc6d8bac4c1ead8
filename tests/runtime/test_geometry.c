/* A launch's grid, cluster, shared memory and requirements, and what a device agrees to load. */
#include "runtime/trial.h"

static void assert_shape(const uint32_t *got, uint32_t x, uint32_t y, uint32_t z) {
    ck_assert_msg(got[0] == x && got[1] == y && got[2] == z, "%u x %u x %u is not %u x %u x %u", got[0], got[1], got[2], x, y, z);
}

/* The grid is n / d blocks. */
static test_run start_with_grid(const char *id) {
    haul_builder *b = haul_builder_create("tiles");
    haul_value *n = haul_param(b, "n", HAUL_I64), *d = haul_param(b, "d", HAUL_I64);
    haul_set_block(b, 256, 1, 1);
    haul_value *blocks = ON_LINE(4, haul_div, b, n, d), *is_lucky = haul_ne(b, n, haul_i64(b, 13));
    haul_set_grid(b, blocks, haul_i32(b, 2), NULL);
    ON_LINE(5, haul_require, b, is_lucky, "n must not be 13");
    test_run run = start_trial(b, id);
    haul_launch_set_int(run.launch, "n", 12);
    haul_launch_set_int(run.launch, "d", 1);
    return run;
}

START_TEST(the_grid_follows_the_arguments_until_it_is_set) {
    test_run run = start_with_grid("cpu");
    const haul_native_launch *native = assert_accepted(&run);
    assert_shape(native->grid, 12, 2, 1);
    assert_shape(native->block, 256, 1, 1);
    assert_shape(native->cluster, 1, 1, 1);
    haul_launch_set_int(run.launch, "d", 4);
    assert_shape(assert_accepted(&run)->grid, 3, 2, 1);
    haul_launch_set_grid(run.launch, 0, 0, 0);
    assert_shape(assert_accepted(&run)->grid, 0, 0, 0);
    haul_launch_set_grid(run.launch, 5, 6, 7);
    assert_shape(assert_accepted(&run)->grid, 5, 6, 7);
    end_trial(&run);
}
END_TEST

START_TEST(a_kernel_with_no_grid_needs_one) {
    test_run run = start_trial(haul_builder_create("bare"), "cpu");
    ASSERT_REFUSED(&run, "'bare' has no grid of its own; give it one with haul_launch_set_grid");
    end_trial(&run);
}
END_TEST

START_TEST(requirements_and_divisions_are_checked) {
    test_run run = start_with_grid("cpu");
    haul_launch_set_int(run.launch, "n", 13);
    ASSERT_REFUSED(&run, "user.c:5: the arguments break a requirement of 'tiles': n must not be 13");
    haul_launch_set_int(run.launch, "d", 0);
    ASSERT_REFUSED(&run, "user.c:4: div: with these arguments it divides 13 by 0");
    end_trial(&run);
}
END_TEST

START_TEST(the_grid_has_its_vendors_limits) {
    test_run run = start_with_grid("cpu:sm_80");
    haul_launch_set_int(run.launch, "n", INT32_MAX);
    assert_accepted(&run);
    haul_launch_set_int(run.launch, "n", INT64_C(1) << 32);
    ASSERT_REFUSED(&run, "user.c:4: the grid of 'tiles' has 4294967296 blocks along axis 0, and sm_80 allows 0 to 2147483647");
    haul_launch_set_int(run.launch, "n", -1);
    ASSERT_REFUSED(&run, "has -1 blocks along axis 0");
    haul_launch_set_grid(run.launch, 1, 1, 65536);
    ASSERT_REFUSED(&run, "has 65536 blocks along axis 2, and sm_80 allows 0 to 65535");
    end_trial(&run);

    run = start_with_grid("cpu:gfx942");
    haul_launch_set_int(run.launch, "n", 1 << 24);
    ASSERT_REFUSED(&run, "has 16777216 blocks along axis 0, and gfx942 allows 0 to 16777215");
    end_trial(&run);
}
END_TEST

START_TEST(a_cluster_must_fit_the_chip_and_divide_the_grid) {
    test_run run = start_with_grid("cpu:sm_90");
    haul_launch_set_cluster(run.launch, 4, 2, 1);
    assert_shape(assert_accepted(&run)->cluster, 4, 2, 1);
    haul_launch_set_cluster(run.launch, 5, 1, 1);
    ASSERT_REFUSED(&run, "the grid of 'tiles' has 12 blocks along axis 0, which must be a multiple of the cluster's 5");
    haul_launch_set_cluster(run.launch, 6, 2, 1);
    ASSERT_REFUSED_AS(&run, HAUL_ERROR_DOES_NOT_FIT, "the cluster is 6 x 2 x 1 blocks, and sm_90 allows 8 in all");
    haul_launch_set_cluster(run.launch, 1 << 16, 1 << 16, 1);
    ASSERT_REFUSED_AS(&run, HAUL_ERROR_DOES_NOT_FIT, "allows 8 in all");
    haul_launch_set_cluster(run.launch, 2, 0, 1);
    ASSERT_REFUSED(&run, "the cluster is 2 x 0 x 1, and needs at least 1 block along each axis");
    end_trial(&run);

    run = start_with_grid("cpu:sm_80");
    haul_launch_set_cluster(run.launch, 2, 1, 1);
    ASSERT_REFUSED_AS(&run, HAUL_ERROR_UNSUPPORTED, "the cluster is 2 x 1 x 1 blocks, and sm_80 allows 1 in all");
    end_trial(&run);
}
END_TEST

START_TEST(a_kernels_own_cluster_cannot_be_changed) {
    haul_builder *b = haul_builder_create("paired");
    haul_set_cluster(b, 2, 1, 1);
    test_run run = start_trial(b, "cpu:sm_90");
    haul_launch_set_grid(run.launch, 4, 1, 1);
    assert_shape(assert_accepted(&run)->cluster, 2, 1, 1);
    haul_launch_set_cluster(run.launch, 4, 1, 1);
    ASSERT_REFUSED(&run, "the launch's cluster is 4 x 1 x 1, but 'paired' sets its own, 2 x 1 x 1");
    end_trial(&run);
}
END_TEST

static void touch(haul_builder *b, haul_value *shared) {
    haul_store(b, haul_at1(b, shared, haul_thread_id(b, 0)), haul_f32(b, 0));
}

START_TEST(dynamic_shared_memory_must_fit_the_device) {
    haul_builder *b = one_block("rows");
    touch(b, haul_shared_1d(b, "fixed", HAUL_F32, 256));
    haul_value *n = haul_param(b, "n", HAUL_I64), *row = ON_LINE(9, haul_shared_dynamic, b, "row", HAUL_F32, n);
    touch(b, row);
    test_run run = start_trial(b, "cpu:sm_86");
    haul_launch_set_int(run.launch, "n", 25088);
    ck_assert_uint_eq(assert_accepted(&run)->shared_bytes, 101376);
    haul_launch_set_int(run.launch, "n", 25089);
    ASSERT_REFUSED_AS(
        &run, HAUL_ERROR_DOES_NOT_FIT,
        "user.c:9: the shared array 'row' has 25089 elements, and there is room for 25088: cpu:sm_86 allows a block "
        "101376 bytes, and the other arrays take 1024");
    haul_launch_set_int(run.launch, "n", INT64_C(1) << 62);
    ASSERT_REFUSED_AS(&run, HAUL_ERROR_DOES_NOT_FIT, "there is room for 25088");
    haul_launch_set_int(run.launch, "n", -1);
    ASSERT_REFUSED(&run, "with these arguments the shared array 'row' has -1 elements");
    end_trial(&run);
}
END_TEST

START_TEST(a_device_loads_only_what_it_can_run) {
    haul_builder *b = one_block("large");
    touch(b, haul_shared_1d(b, "tile", HAUL_F32, 30000));
    test_run run = start_trial(b, "cpu:sm_80");
    static const struct {
        const char *id;
        haul_status status;
        const char *words;
    } devices[] = {
        {"cpu:sm_75", HAUL_ERROR_UNSUPPORTED, "'large' was compiled for sm_80, which cpu:sm_75 cannot run; compile it for sm_75"},
        {"cpu:gfx950", HAUL_ERROR_UNSUPPORTED, "compile it for gfx950"},
        {"cpu:sm_86", HAUL_ERROR_DOES_NOT_FIT,
         "'large' needs 120000 bytes of shared memory, and cpu:sm_86 allows a block 101376"},
        {"cpu:sm_90", HAUL_OK, NULL},
    };
    for (int i = 0; i < COUNT_OF(devices); i++) {
        haul_device *device = open_device(devices[i].id);
        haul_function *function = NULL;
        if (devices[i].words)
            ASSERT_FAILS(haul_function_load(device, run.program, &function, &diag), devices[i].status, devices[i].words);
        else ASSERT_OK(haul_function_load(device, run.program, &function, &diag));
        haul_function_destroy(function);
        haul_device_destroy(device);
    }
    end_trial(&run);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, the_grid_follows_the_arguments_until_it_is_set);
    tcase_add_test(tests, a_kernel_with_no_grid_needs_one);
    tcase_add_test(tests, requirements_and_divisions_are_checked);
    tcase_add_test(tests, the_grid_has_its_vendors_limits);
    tcase_add_test(tests, a_cluster_must_fit_the_chip_and_divide_the_grid);
    tcase_add_test(tests, a_kernels_own_cluster_cannot_be_changed);
    tcase_add_test(tests, dynamic_shared_memory_must_fit_the_device);
    tcase_add_test(tests, a_device_loads_only_what_it_can_run);
}
