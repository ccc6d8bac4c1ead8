/* Fails each allocation of a load and of a launch in turn. Most of those happen on a fiber, in the middle of the model. */
#include "fixture.h"

#include "cpu/tiers.h"
#include "driver/backend.h"

#include <stdatomic.h>

/* The linker sends the library's calls here. */
void *fail_hl_malloc(size_t bytes) __asm__("__wrap_hl_malloc"); /* NOLINT(misc-use-internal-linkage) */
void *real_hl_malloc(size_t bytes) __asm__("__real_hl_malloc");

static atomic_int countdown; /* the allocation that brings it from 1 to 0 fails */

void *fail_hl_malloc(size_t bytes) { return atomic_fetch_sub(&countdown, 1) == 1 ? NULL : real_hl_malloc(bytes); }

static const char text[] = "haul 1\n"
                           "kernel k(x: read f32[?] rows_aligned(16), y: write f32[?]) {\n"
                           "    block 256; grid(3)\n"
                           "    shared tile: f32[8192]\n"
                           "    for at in thread_id(0)..8192 step 256 { copy_async(tile[at], x[at], 1) }\n"
                           "    commit(); wait_groups(0)\n"
                           "    barrier()\n"
                           "    for at in thread_id(0)..8192 step 256 { y[at] = tile[8191 - at] }\n"
                           "}";

START_TEST(a_launch_survives_any_failed_allocation) {
    fixture f = fixture_create(text, "sm_80", NULL);
    haul_check_options checks = {.flags = HAUL_CHECK_TRACE | HAUL_CHECK_BANK_CONFLICTS};
    int failures = 0;
    for (bool failed = true; failed; failures += failed) {
        countdown = failures + 1;
        haul_status status = fixture_launch(&f, checks);
        failed = atomic_exchange(&countdown, 0) <= 0;
        ck_assert_int_eq(status, failed ? HAUL_ERROR_MEMORY : HAUL_ERROR_FINDINGS);
    }
    ck_assert_int_gt(failures, 10);
    ck_assert_float_eq(((const float *)f.views[1])[0], 8191);
    fixture_destroy(&f);
}
END_TEST

START_TEST(a_grid_barrier_survives_any_failed_allocation) {
    static char barrier[FIXTURE_TEXT_SIZE];
    read_case_file("cases/grid_barrier.haul", barrier);
    int failures = 0;
    for (bool failed = true; failed; failures += failed) {
        /* A new device, which has kept no stacks. */
        fixture f = fixture_create(barrier, "sm_80", "mended=true");
        countdown = failures + 1;
        haul_status status = fixture_launch(&f, (haul_check_options){0});
        failed = atomic_exchange(&countdown, 0) <= 0;
        ck_assert_int_eq(status, failed ? HAUL_ERROR_MEMORY : HAUL_OK);
        fixture_destroy(&f);
    }
    ck_assert_int_gt(failures, 10);
}
END_TEST

/* One byte of each page, and more pages than stay open, so they go into tables. The later trips make those grow. */
static const char sparse[] = "haul 1\n"
                             "kernel k(y: write u8[65536]) {\n"
                             "    block 1; grid(1)\n"
                             "    for i in 0..1024 { y[i % 512 * 128 + i / 512] = 1 }\n"
                             "}";

START_TEST(tables_survive_a_failed_allocation) {
    fixture f = fixture_create(sparse, "sm_80", NULL);
    int failures = 0;
    for (bool failed = true; failed; failures += failed ? 7 : 0) {
        countdown = failures + 1;
        haul_status status = fixture_launch(&f, (haul_check_options){0});
        failed = atomic_exchange(&countdown, 0) <= 0;
        ck_assert_int_eq(status, failed ? HAUL_ERROR_MEMORY : HAUL_OK);
    }
    ck_assert_int_gt(failures, 512);
    fixture_destroy(&f);
}
END_TEST

START_TEST(a_load_survives_any_failed_allocation) {
    fixture f = fixture_create(text, "sm_80", NULL);
    int failures = 0;
    for (bool failed = true; failed; failures += failed) {
        haul_function *function = NULL;
        countdown = failures + 1;
        haul_status status = haul_function_load(f.run.device, f.run.program, &function, NULL);
        failed = atomic_exchange(&countdown, 0) <= 0;
        ck_assert_int_eq(status, failed ? HAUL_ERROR_MEMORY : HAUL_OK);
        haul_function_destroy(function);
    }
    ck_assert_int_gt(failures, 3);
    fixture_destroy(&f);
}
END_TEST

START_TEST(the_first_tier_stays_if_the_second_cannot_be_made) {
    fixture f = fixture_create(text, "sm_80", NULL);
    hl_tiers *tiers = f.run.function->module;
    atomic_store(&tiers->work, UINT64_MAX / 2);
    int failures = 0;
    for (bool failed = true; failed; failures += failed) {
        atomic_store(&tiers->is_begun, false);
        countdown = failures + 1;
        hl_entry *entry = hl_tiers_choose(tiers, 0);
        failed = atomic_exchange(&countdown, 0) <= 0;
        ck_assert((entry == tiers->first->entry) == failed);
    }
    ck_assert_int_gt(failures, 3);
    fixture_destroy(&f);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_launch_survives_any_failed_allocation);
    tcase_add_test(tests, a_grid_barrier_survives_any_failed_allocation);
    tcase_add_test(tests, tables_survive_a_failed_allocation);
    tcase_add_test(tests, a_load_survives_any_failed_allocation);
    tcase_add_test(tests, the_first_tier_stays_if_the_second_cannot_be_made);
}
