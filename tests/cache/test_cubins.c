/* The machine code that the driver makes of PTX, and the PTX that it is given, through a fake driver. */
#include "cache/samples.h"
#include "driver/use_fake.h"

#include <stdlib.h>

enum { INVALID_IMAGE = 200 };

/* Loads the sample through a new cache on the same folder, and says whether its cubin was there. */
static bool load_finds_cubin(const char *id, int stages) {
    haul_cache *cache = open_cache(0, 0, 0);
    haul_device *device = open_device(id);
    test_run run = run_load(device, cached_sample(cache, "sm_80", stages));
    bool found = haul_cache_count(cache, HAUL_CACHE_CUBIN_HITS);
    run_destroy(&run);
    haul_device_destroy(device);
    haul_cache_destroy(cache);
    return found;
}

START_TEST(a_cubin_serves_one_ptx_card_and_driver) {
    fake_state *state = use_fake(FAKE_LINKER);
    ck_assert(!load_finds_cubin("cuda:0", 2));
    ck_assert(load_finds_cubin("cuda:0", 2));
    ck_assert(!load_finds_cubin("cuda:0", 3));
    ck_assert(!load_finds_cubin("cuda:1", 2));
    setenv("FAKE_VERSION", "13000", 1);
    ck_assert(!load_finds_cubin("cuda:0", 2));
    ck_assert_int_eq(state->live, 0);
}
END_TEST

START_TEST(without_a_linker_that_works_the_ptx_is_loaded) {
    fake_state *state = use_fake(_i ? FAKE_LINKER : FAKE_DRIVER);
    state->failing_name = "cuLinkComplete";
    state->failure = INVALID_IMAGE;
    ck_assert(!load_finds_cubin("cuda", 2));
    ck_assert(!load_finds_cubin("cuda", 2));
    ck_assert_int_eq(state->live, 0);
}
END_TEST

START_TEST(a_cubin_that_the_driver_refuses_gives_way_to_the_ptx) {
    fake_state *state = use_fake(FAKE_LINKER);
    haul_device *device = open_device("cuda");
    haul_cache *cache = open_cache(0, 0, 0);
    haul_program *program = cached_sample(cache, "sm_80", 2);
    haul_function *function = NULL;
    ASSERT_OK(haul_function_load(device, program, &function, &diag));
    KEEP(function);
    /* The calls before it find the context, make it current and ask the version. */
    state->failing_call = state->calls + 4;
    state->failure = INVALID_IMAGE;
    ASSERT_OK(haul_function_load(device, program, &function, &diag));
    KEEP(function);
    ck_assert_uint_eq(haul_cache_count(cache, HAUL_CACHE_CUBIN_HITS), 1);

    state->failing_name = "cuModuleLoadDataEx";
    ASSERT_FAILS(haul_function_load(device, program, &function, &diag), HAUL_ERROR_DRIVER, "the assembler's own words");
}
END_TEST

/* Each is the first PTX version that has the chip, or for the tensor copies the first that has those. */
START_TEST(ptx_asks_for_the_oldest_driver_that_can_run_it) {
    ASSERT_CONTAINS(output_of(program_of(sample_text, "sm_75"), HAUL_OUTPUT_ASM, NULL), ".version 6.3\n");
    ASSERT_CONTAINS(output_of(program_of(sample_text, "sm_80"), HAUL_OUTPUT_ASM, NULL), ".version 7.0\n");
    ASSERT_CONTAINS(output_of(program_of(sample_text, "sm_90"), HAUL_OUTPUT_ASM, NULL), ".version 7.8\n");
    ASSERT_CONTAINS(output_of(program_of(boxes_text, "sm_90"), HAUL_OUTPUT_ASM, NULL), ".version 8.0\n");
}
END_TEST

void add_tests(TCase *tests) {
    use_empty_folder(tests);
    tcase_add_test(tests, a_cubin_serves_one_ptx_card_and_driver);
    tcase_add_loop_test(tests, without_a_linker_that_works_the_ptx_is_loaded, 0, 2);
    tcase_add_test(tests, a_cubin_that_the_driver_refuses_gives_way_to_the_ptx);
    tcase_add_test(tests, ptx_asks_for_the_oldest_driver_that_can_run_it);
}
