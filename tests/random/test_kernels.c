/* Random valid kernels compute what plain C does: on every device, at every optimisation level. Each also compiles for its chip.
 */
#include "random/program.h"
#include "support/devices.h"
#include "support/fuzz.h"
#include "support/kernel_text.h"

#include <string.h>

enum { LEVELS = HAUL_OPT_FULL + 1, ROUNDS_ON_A_MODEL = 15, TIMES_MORE_ON_A_GPU = 6 };

static void try_seed(haul_device *device, uint64_t seed) {
    static program p;
    static int32_t input[INPUT_ROWS][COLUMNS];
    int64_t expected[OUTPUT_ROWS][THREADS] = {0};
    uint64_t state = seed;
    for (int i = 0; i < INPUT_ROWS * COLUMNS; i++)
        input[i / COLUMNS][i % COLUMNS] = (int32_t)next_random(&state) >> random_below(&state, 32);
    int32_t parameter = (int32_t)random_below(&state, 40) - 10;
    generate(&p, seed);
    for (int32_t id = 0; id < THREADS; id++) interpret(&p, id, parameter, (const int32_t (*)[COLUMNS])input, expected);

    haul_kernel *kernel = build_program(&p);
    /* The default always, and the other two in turn. */
    for (haul_opt_level level = HAUL_OPT_DEFAULT; level < LEVELS; level += level ? LEVELS : 1 + seed % 2) {
        int64_t output[OUTPUT_ROWS][THREADS] = {0};
        test_run run = run_load(
            device, compile_for(kernel, haul_device_get_info(device)->target, &(haul_compile_options){.opt_level = level}));
        run_set_2d(&run, "input", HAUL_I32, input, INPUT_ROWS, COLUMNS);
        run_set_2d(&run, "output", HAUL_I64, output, OUTPUT_ROWS, THREADS);
        haul_launch_set_int(run.launch, "parameter", parameter);
        haul_diag *diag = NULL;
        bool is_right = run_try_launch(&run, &diag) == HAUL_OK && memcmp(output, expected, sizeof output) == 0;
        ck_assert_msg(is_right, "seed %lu is wrong on %s at level %u: %.500s\n%.3000s", (unsigned long)seed,
                      haul_device_get_info(device)->id, level, haul_diag_text(diag), printed_kernel(kernel, 0));
        run_destroy(&run);
    }
    haul_kernel_destroy(kernel);
}

/* Each device has seeds of its own. */
START_TEST(they_agree_with_plain_c) {
    haul_device *device = open_device(test_device_id(_i));
    uint64_t rounds = fuzz_rounds(100 * (uint64_t)ROUNDS_ON_A_MODEL) / 100;
    if (haul_device_get_info(device)->backend != HAUL_BACKEND_CPU) rounds *= TIMES_MORE_ON_A_GPU;
    for (uint64_t round = 0; round < rounds; round++) try_seed(device, fuzz_seed() + (uint64_t)_i * rounds + round);
    haul_device_destroy(device);
}
END_TEST

/* At O3 for gfx1100, LLVM vectorises this loop, and counts the lanes before the break with an intrinsic. */
START_TEST(a_vectorised_break) {
    haul_kernel *kernel =
        parsed_kernel("haul 1; kernel k(y: write i32[64]) { block 64; grid(1); let t = thread_id(0); var r = -1\n"
                      "for i in 0..200 { if ((i * i + t) & 31) == 3 { r = i; break } }; y[t] = r }");
    int32_t y[64] = {0};
    test_run run =
        run_load(open_device("cpu:gfx1100"), compile_for(kernel, "gfx1100", &(haul_compile_options){.opt_level = HAUL_OPT_FULL}));
    run_set_1d(&run, "y", HAUL_I32, y, COUNT_OF(y));
    run_launch(&run);
    for (int t = 0; t < COUNT_OF(y); t++) {
        int first = 0;
        while (first < 200 && (first * first + t) % 32 != 3) first++;
        ck_assert_int_eq(y[t], first < 200 ? first : -1);
    }
    run_destroy(&run);
    haul_kernel_destroy(kernel);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, they_agree_with_plain_c, 0, test_device_count());
    tcase_add_test(tests, a_vectorised_break);
}
