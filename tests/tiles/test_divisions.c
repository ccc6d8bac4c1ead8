/* What is known of a quotient whose divisor may have either sign, and the divisions of 64 bits that this spares. */
#include "tiles/source.h"

enum { THREADS = 64, RESULTS = 5 };

/* Each result would be folded wrongly if the ranges were too narrow. */
static const char limits[] = "kernel k(y: write i32[?, ?], n: i32) { block 64; grid(1); let t = thread_id(0); let x = t - 20\n"
                             "y[0, t] = max(t / n, -63); y[1, t] = max(t / n, -62); y[2, t] = min(x / n, 20)\n"
                             "y[3, t] = min(max(x % n, -19), 42); y[4, t] = max(floor_div(t, n), -62) }";

static int32_t most(int32_t a, int32_t b) { return a > b ? a : b; }
static int32_t least(int32_t a, int32_t b) { return a < b ? a : b; }

START_TEST(a_divisor_may_be_negative) {
    static const int32_t divisors[] = {-100, -2, -1, 1, 3, 100};
    static int32_t y[RESULTS][THREADS];
    test_run run = start_source(_i, limits);
    for (int i = 0; i < COUNT_OF(divisors); i++) {
        int32_t n = divisors[i];
        run_set_2d(&run, "y", HAUL_I32, y, RESULTS, THREADS);
        haul_launch_set_int(run.launch, "n", n);
        launch_source(&run, limits, "the quotients");
        for (int32_t t = 0; t < THREADS; t++) {
            int32_t x = t - 20, floor = t / n - (n < 0 && t % n);
            int32_t expected[] = {t / n, most(t / n, -62), least(x / n, 20), least(most(x % n, -19), 42), most(floor, -62)};
            for (int row = 0; row < RESULTS; row++) ck_assert_int_eq(y[row][t], expected[row]);
        }
    }
    end_run(&run);
}
END_TEST

START_TEST(an_origin_from_a_remainder_is_divided_in_32_bits) {
    static const char source[] = "kernel k(y: write f32[?, ?], across: i32, down: i32) { block 64; grid(1)\n"
                                 "let top = block_id(0) / across * 8; let place = block_id(0) % across\n"
                                 "store_tile(y[top, place / min(down - top, 8)], full(0.0, 8, 8)) }";
    const char *ir = output_of(compile_source(source, "sm_80"), HAUL_OUTPUT_LLVM, NULL);
    ck_assert_int_eq(count_of(ir, "div i32"), 2);
    ck_assert_int_eq(count_of(ir, "div i64"), 0);
}
END_TEST

static bool gpus_and_cpus_with_bulk(const device_traits *traits) { return any_gpu(traits) || with_bulk(traits); }

void add_tests(TCase *tests) {
    add_on_devices(tests, a_divisor_may_be_negative, gpus_and_cpus_with_bulk);
    tcase_add_test(tests, an_origin_from_a_remainder_is_divided_in_32_bits);
}
