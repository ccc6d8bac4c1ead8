/* The cache in ordinary use, and batches. */
#include "cache/samples.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ASSERT_FROM(cache, stages, counter) ck_assert_uint_eq(compile_through(cache, stages), HAUL_CACHE_##counter)

START_TEST(a_hit_is_the_same_program_and_outlives_the_cache) {
    haul_cache *first = open_cache(0, 0, 0), *second = open_cache(0, 0, 0);
    haul_program *programs[] = {cached_sample(first, "sm_80", 2), cached_sample(first, "sm_80", 2),
                                cached_sample(second, "sm_80", 2)};
    ck_assert_uint_eq(haul_cache_count(first, HAUL_CACHE_MISSES), 1);
    ck_assert_uint_eq(haul_cache_count(first, HAUL_CACHE_MEMORY_HITS), 1);
    ck_assert_uint_eq(haul_cache_count(second, HAUL_CACHE_DISK_HITS), 1);
    ASSERT_FROM(second, 2, MEMORY_HITS);
    ASSERT_FROM(second, 3, MISSES);
    haul_cache_destroy(first);
    haul_cache_destroy(second);
    haul_program *fresh = program_of(sample_text, "sm_80");
    haul_device *device = open_device("cpu");
    for (int i = 0; i < COUNT_OF(programs); i++) {
        assert_same_output(programs[i], fresh, HAUL_OUTPUT_SAVED);
        assert_sample_runs(device, programs[i]);
    }
}
END_TEST

START_TEST(either_tier_can_be_turned_off) {
    haul_cache *no_disk = open_cache(HAUL_CACHE_NO_DISK, 0, 0), *no_memory = open_cache(HAUL_CACHE_NO_MEMORY, 0, 0);
    ASSERT_FROM(no_disk, 2, MISSES);
    ASSERT_FROM(no_disk, 2, MEMORY_HITS);
    ck_assert_int_ne(access("cache", F_OK), 0);
    ASSERT_FROM(no_memory, 2, MISSES);
    ASSERT_FROM(no_memory, 2, DISK_HITS);
    shell(0, "rm -r cache");
    ASSERT_FROM(no_memory, 2, MISSES);
    ASSERT_FROM(no_memory, 2, DISK_HITS);
}
END_TEST

START_TEST(the_least_recently_used_goes_first) {
    size_t size = 0;
    output_of(program_of(sample_text, "sm_80"), HAUL_OUTPUT_SAVED, &size);
    uint64_t room_for_three = size * 15 / 4;
    haul_cache *cache = open_cache(_i ? HAUL_CACHE_NO_MEMORY : HAUL_CACHE_NO_DISK, room_for_three, room_for_three);
    haul_cache_counter hit = _i ? HAUL_CACHE_DISK_HITS : HAUL_CACHE_MEMORY_HITS;
    shell(0, "mkdir cache && head -c 100000 /dev/zero >cache/mine.entry && touch -d 2001-01-01 cache/mine.entry");
    for (int stages = 2; stages <= 4; stages++) ASSERT_FROM(cache, stages, MISSES);
    ck_assert_uint_eq(compile_through(cache, 2), hit);
    ASSERT_FROM(cache, 5, MISSES);
    for (int stages = 2; stages <= 5; stages++)
        if (stages != 3) ck_assert_uint_eq(compile_through(cache, stages), hit);
    ASSERT_FROM(cache, 3, MISSES);
    shell(0, "rm cache/mine.entry && test $(cat cache/* | wc -c) -le %llu", (unsigned long long)room_for_three);
}
END_TEST

START_TEST(what_is_larger_than_the_cache_is_not_kept) {
    haul_cache *cache = open_cache(0, 100, 100);
    ASSERT_FROM(cache, 2, MISSES);
    ASSERT_FROM(cache, 2, MISSES);
    ck_assert_int_ne(access("cache", F_OK), 0);
}
END_TEST

static void assert_default_folder(const char *folder) {
    haul_cache *cache = NULL;
    ASSERT_OK(haul_cache_create(NULL, &cache, &diag));
    ASSERT_FROM(cache, 2, MISSES);
    haul_cache_destroy(cache);
    if (folder) shell(0, "test -f %s/*.entry && test $(stat -c %%a %s) = 700", folder, folder);
}

START_TEST(the_environment_chooses_the_folder) {
    char *here = get_current_dir_name();
    unsetenv("HAUL_CACHE_DIR");
    unsetenv("HOME");
    setenv("XDG_CACHE_HOME", "relative", 1);
    assert_default_folder(NULL);
    shell(0, "test -z \"$(ls -A)\"");
    setenv("HOME", here, 1);
    assert_default_folder(".cache/haul");
    setenv("XDG_CACHE_HOME", here, 1);
    assert_default_folder("haul");
    setenv("HAUL_CACHE_DIR", "a/b", 1);
    assert_default_folder("a/b");
    free(here);
}
END_TEST

START_TEST(bad_options_are_refused) {
    haul_cache *cache = NULL;
    ASSERT_FAILS(haul_cache_create(&(haul_cache_options){0}, &cache, &diag), HAUL_ERROR_ARGUMENT, "sizeof(haul_cache_options)");
    ASSERT_FAILS(haul_cache_create(&(haul_cache_options){.size = 8, .flags = 8}, &cache, &diag), HAUL_ERROR_ARGUMENT,
                 "unknown bits 0x8");
    ASSERT_FAILS(haul_cache_create(NULL, NULL, &diag), HAUL_ERROR_ARGUMENT, "out_cache is NULL");
    ck_assert_uint_eq(haul_cache_count(NULL, HAUL_CACHE_MISSES), 0);
    ck_assert_uint_eq(haul_cache_count(open_cache(0, 0, 0), 99), 0);
}
END_TEST

START_TEST(a_batch_gives_each_kernel_its_own_result) {
    enum { COUNT = 12, TOO_LARGE = 3, MISSING = 7 };
    static const uint32_t threads[] = {0, 1, 5, 1000};
    static const char *const defines[] = {"stages=1", "stages=2", "stages=3"};
    const haul_kernel *kernels[COUNT];
    haul_program *programs[COUNT];
    haul_diag *diags[COUNT];
    for (int i = 0; i < COUNT; i++)
        kernels[i] = i == MISSING ? NULL : kernel_of(sample_text, i == TOO_LARGE ? "stages=1000" : defines[i % 3]);
    haul_compile_options options = {sizeof options, .cache = _i % 2 ? NULL : open_cache(0, 0, 0)};
    ck_assert_int_eq(haul_compile_batch(kernels, COUNT, "sm_80", &options, threads[_i], programs, diags),
                     HAUL_ERROR_DOES_NOT_FIT);
    ck_assert_int_eq(haul_diag_status(diags[TOO_LARGE]), HAUL_ERROR_DOES_NOT_FIT);
    ck_assert_int_eq(haul_diag_status(diags[MISSING]), HAUL_ERROR_ARGUMENT);
    for (int i = 0; i < COUNT; i++) {
        ck_assert((i == TOO_LARGE || i == MISSING) == !programs[i] && !programs[i] != !diags[i]);
        if (programs[i]) ck_assert_uint_eq(haul_program_get_info(programs[i])->shared_bytes, 512U * (i % 3 + 1));
        haul_program_destroy(programs[i]);
        haul_diag_destroy(diags[i]);
    }
    ck_assert_int_eq(haul_compile_batch(kernels, 2, "sm_80", NULL, threads[_i], programs, NULL), HAUL_OK);
    for (int i = 0; i < 2; i++) haul_program_destroy(programs[i]);

    ck_assert_int_eq(haul_compile_batch(kernels, 2, "sm_80", NULL, threads[_i], NULL, NULL), HAUL_ERROR_ARGUMENT);
    ck_assert_int_eq(haul_compile_batch(NULL, 0, "sm_80", NULL, threads[_i], NULL, NULL), HAUL_OK);
}
END_TEST

void add_tests(TCase *tests) {
    use_empty_folder(tests);
    tcase_add_test(tests, a_hit_is_the_same_program_and_outlives_the_cache);
    tcase_add_test(tests, either_tier_can_be_turned_off);
    tcase_add_loop_test(tests, the_least_recently_used_goes_first, 0, 2);
    tcase_add_test(tests, what_is_larger_than_the_cache_is_not_kept);
    tcase_add_test(tests, the_environment_chooses_the_folder);
    tcase_add_test(tests, bad_options_are_refused);
    tcase_add_loop_test(tests, a_batch_gives_each_kernel_its_own_result, 0, 4);
}
