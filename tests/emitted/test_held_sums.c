/* wgmma's sums are scaled and rounded in their own registers, but only while those hold the value that the kernel means. */
#include "tiles/source.h"

enum { ROWS = 64, TRIPS = 3 };

static const char looping[] =
    "kernel k(a: read f16[64, 64] align(16), y: write bf16[64, 64] align(16), z: write f16[64, 64] align(16), n: i32) {\n"
    "block 128; grid(1); let left = read_tile(a[0, 0], 64, 16); let right = read_tile(a[0, 0], 16, 64)\n"
    "var sums = convert(f32, iota(64, 64, dim=1))\n"
    "for i in 0..n { %s }\n"
    "store_tile(y[0, 0], convert(bf16, sums)); %s }";

/* Each product adds 16, and column c starts at c. */
static const struct {
    const char *trip, *last;
    float y_factor, y_addend, z_factor, z_addend;
    bool scales_in_place;
} rows[] = {
    {"sums = dot(left, right, sums * 0.5)", "store_tile(z[0, 0], convert(f16, sums))", 0.125F, 28, 0.125F, 28, true},
    {"let old = sums; sums = dot(left, right, sums); store_tile(z[0, 0], convert(f16, sums)); sums = old * 2.0", "", 8, 0, 4, 16,
     false},
    {"let old = sums; sums = dot(left, right, sums); store_tile(z[0, 0], convert(f16, old))", "", 1, 48, 1, 32, false},
};

static const char *source_at(int row) { return source_of(looping, rows[row].trip, rows[row].last); }

/* The CPU device has registers of its own, so one of its chips is enough to check the table. */
START_TEST(the_values_are_right) {
    static uint16_t a[ROWS][ROWS], y[ROWS][ROWS], z[ROWS][ROWS];
    for (int i = 0; i < ROWS * ROWS; i++) a[i / ROWS][i % ROWS] = (uint16_t)haul_float_to_bits(HAUL_F16, 1);
    for (int row = 0; row < COUNT_OF(rows); row++) {
        test_run run = start_source(0, source_at(row));
        run_set_2d(&run, "a", HAUL_F16, a, ROWS, ROWS);
        run_set_2d(&run, "y", HAUL_BF16, y, ROWS, ROWS);
        run_set_2d(&run, "z", HAUL_F16, z, ROWS, ROWS);
        haul_launch_set_int(run.launch, "n", TRIPS);
        run_launch(&run);
        for (int i = 0; i < ROWS * ROWS; i++) {
            float column = (float)(i % ROWS);
            if (y[i / ROWS][i % ROWS] != haul_float_to_bits(HAUL_BF16, rows[row].y_factor * column + rows[row].y_addend) ||
                z[i / ROWS][i % ROWS] != haul_float_to_bits(HAUL_F16, rows[row].z_factor * column + rows[row].z_addend))
                ck_abort_msg("element %d is wrong after '%s'", i, rows[row].trip);
        }
        end_run(&run);
    }
}
END_TEST

START_TEST(only_current_sums_are_scaled_in_place) {
    const char *code = output_of(compile_source(source_at(_i), "sm_90"), HAUL_OUTPUT_ASM, NULL);
    ck_assert_int_ge(count_of(code, "wgmma.mma_async"), 1);
    ck_assert_int_eq(count_of(code, "mul.rn.f32 %held"), rows[_i].scales_in_place ? ROWS * ROWS / 128 : 0);
}
END_TEST

START_TEST(sums_are_rounded_with_no_move) {
    const char *code = output_of(compile_source(source_at(0), "sm_90"), HAUL_OUTPUT_LLVM, NULL);
    ck_assert_int_eq(count_of(code, "cvt.rn.bf16x2.f32"), ROWS * ROWS / 128 / 2);
    ck_assert_int_eq(count_of(code, "fptrunc") + count_of(code, "mov.f32 $0, %held"), 0);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, the_values_are_right);
    tcase_add_loop_test(tests, only_current_sums_are_scaled_in_place, 0, COUNT_OF(rows));
    tcase_add_test(tests, sums_are_rounded_with_no_move);
}
