/* Most of AMD's chips round a pair of f32s to bf16 by integer arithmetic on their halves. */
#include "tiles/source.h"

enum { LOWS = 6, COUNT = LOWS << 16 };

static const char rounding[] = "kernel k(x: read f32[393216] align(8), y: write bf16[393216] align(4)) {\n"
                               "block 256; grid(768); let at = (block_id(0) * 256 + thread_id(0)) * 2\n"
                               "store(y[at], convert(bf16, %s)) }";

static bool is_nan(uint32_t bits) { return (bits & INT32_MAX) > 0x7f800000; }

static uint32_t x[COUNT];
static uint16_t y[COUNT];

static void round_pairs(int device_index, const char *pair) {
    haul_device *device = open_device(test_device_id(device_index));
    test_run run = run_load(device, compile_source(source_of(rounding, pair), haul_device_get_info(device)->target));
    run_set_1d(&run, "x", HAUL_F32, x, COUNT);
    run_set_1d(&run, "y", HAUL_BF16, y, COUNT);
    run_launch(&run);
    run_destroy(&run);
}

START_TEST(every_tie_goes_to_even_and_every_nan_stays_one) {
    static const uint32_t lows[LOWS] = {0, 1, 0x7fff, 0x8000, 0x8001, 0xffff};
    for (uint32_t i = 0; i < COUNT; i++) x[i] = i / LOWS << 16 | lows[(i + i / LOWS) % LOWS];
    round_pairs(_i, "load(x[at], 2)");
    for (uint32_t i = 0; i < COUNT; i++) {
        uint32_t nearest = (x[i] + 0x7fff + (x[i] >> 16 & 1)) >> 16;
        if (is_nan(x[i]) ? !is_nan((uint32_t)y[i] << 16) : y[i] != nearest) ck_abort_msg("%#x became %#x", x[i], y[i]);
    }
}
END_TEST

START_TEST(a_constant_that_signals_stays_a_nan) {
    round_pairs(_i, "splat(select(at == 0, bitcast(f32, 0x7f800001), 1.0), 2)");
    ck_assert(is_nan((uint32_t)y[0] << 16));
    ck_assert_uint_eq(y[2], 0x3f80);
}
END_TEST

/* LLVM takes max(x, x) for x. */
START_TEST(a_maximum_that_folds_away_is_still_quieted) {
    static const char *const targets[] = {"gfx942", "gfx1201"};
    const char *source = source_of(rounding, "max(load(x[at], 2), load(x[at], 2))");
    const char *code = output_of(compile_source(source, targets[_i]), HAUL_OUTPUT_ASM, NULL);
    ck_assert_int_ge(count_of(code, "max_f32") + count_of(code, "max_num_f32"), 2);
}
END_TEST

static const char product[] =
    "kernel k(a: read bf16[?, ?*8] rows_aligned(16), y: write bf16[32, 32] align(16), n: i32) {\n"
    "block 64; grid(1); var sums = full(0.0, 32, 32)\n"
    "for at in 0..n step 16 { sums = dot(read_tile(a[0, at], 32, 16), read_tile(a[at, 0], 16, 32), sums) }\n"
    "store_tile(y[0, 0], convert(bf16, sums)) }";

START_TEST(sums_are_rounded_with_no_test_for_nan) {
    const char *code = output_of(compile_source(product, "gfx942"), HAUL_OUTPUT_ASM, NULL);
    ck_assert_int_eq(count_of(code, "v_pk_max_u16"), 32 * 32 / 64 / 2);
    ck_assert_int_eq(count_of(code, "v_max_f32") + count_of(code, "v_cmp_o_f32") + count_of(code, "v_cmp_u_f32"), 0);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_tie_goes_to_even_and_every_nan_stays_one, 0, test_device_count());
    tcase_add_loop_test(tests, a_constant_that_signals_stays_a_nan, 0, test_device_count());
    tcase_add_loop_test(tests, a_maximum_that_folds_away_is_still_quieted, 0, 2);
    tcase_add_test(tests, sums_are_rounded_with_no_test_for_nan);
}
