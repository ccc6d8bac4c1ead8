/* Scaled products of 4-bit floats: by Blackwell's instructions where those fit, and with the same results elsewhere. */
#include "support/toolchain.h"
#include "tiles/source.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST_LINES = 128, MOST_DEPTH = 192, NOT_A_SCALE = 3 };

static const struct product {
    int lines[2], depth, group;
    const char *scales[2]; /* made from the bytes `s` and `t`; NULL for none */
    bool computes_left;
    const char *instruction; /* on sm_120 */
} products[] = {
    {{128, 64}, 128, 32, {"bitcast(f8e8m0, s)", "bitcast(f8e8m0, t)"}, false, "mxf4.block_scale.scale_vec::2X"},
    {{128, 64}, 64, 16, {"bitcast(f8e4m3, s & 127)", "bitcast(f8e4m3, 127 & t)"}, false, "scale_vec::4X"},
    {{128, 96}, 192, 32, {NULL, "bitcast(f8e8m0, t)"}, true, "scale_vec::2X"},
    {{40, 24}, 192, 32, {"bitcast(f8e8m0, s)", "bitcast(f8e8m0, t)"}, true, "scale_vec::2X"},
    {{16, 48}, 64, 32, {NULL, "bitcast(f8e8m0, t)"}, false, "scale_vec::2X"},
    {{5, 8}, 128, 16, {"convert(f8e4m3, abs(convert(f32, bitcast(f8e4m3, s))))", NULL}, false, "scale_vec::4X"},
    {{16, 16}, 64, 16, {"bitcast(f8e4m3, s)", "bitcast(f8e4m3, t)"}, false, NULL},
    {{16, 16}, 32, 32, {"bitcast(f8e8m0, s)", "bitcast(f8e8m0, t)"}, false, NULL},
};

static const char *source_for(const struct product *p) {
    int m = p->lines[0], n = p->lines[1], groups = p->depth / p->group;
    char right_scales[128] = "1";
    if (p->scales[1]) snprintf(right_scales, sizeof right_scales, "transpose(%s, 0, 1)", p->scales[1]);
    return source_of("kernel k(a: read f4e2m1x2[?, ?*16] rows_aligned(16), b: read f4e2m1x2[?, ?*16] rows_aligned(16),\n"
                     "of_a: read u8[?, ?], of_b: read u8[?, ?], c: write f32[?, ?]) { block 128; grid(1)\n"
                     "let s = read_tile(of_a[0, 0], %d, %d); let t = read_tile(of_b[0, 0], %d, %d)\n"
                     "let x = read_tile(a[0, 0], %d, %d); let y = read_tile(b[0, 0], %d, %d)\n"
                     "store_tile(c[0, 0], dot_scaled(from_pairs(f16, %s), transpose(from_pairs(f16, y), 0, 1), %s, %s)) }",
                     m, groups, n, groups, m, p->depth / 2, n, p->depth / 2,
                     p->computes_left ? "bitcast(f4e2m1x2, ~bitcast(u8, x))" : "x", p->scales[0] ? p->scales[0] : "1",
                     right_scales);
}

static double number_of(uint32_t bits) {
    double size = bits & 6 ? ldexp(2 + (bits & 1), (int)(bits >> 1 & 3) - 2) : (bits & 1) / 2.0;
    return bits & 8 ? -size : size;
}

/* Scales are so near to 1 that every sum is exact. One line of each operand has a NaN. */
static uint8_t scale_byte(const struct product *p, int line, int group, uint64_t random) {
    if (line == NOT_A_SCALE && !group) return UINT8_MAX;
    return (uint8_t)(p->group == 32 ? 125 + random % 5 : (0x30 + random % 4 * 4) | (random & 0x80));
}

static double scale_of(const struct product *p, int side, uint8_t byte) {
    if (!p->scales[side]) return 1;
    double scale = haul_float_from_bits(p->group == 32 ? HAUL_F8E8M0 : HAUL_F8E4M3, byte);
    return p->instruction ? fabs(scale) : scale;
}

static void assert_exact(int device, const struct product *p) {
    static _Alignas(16) uint8_t pairs[2][MOST_LINES * MOST_DEPTH / 2], scales[2][MOST_LINES * MOST_DEPTH / 16];
    static double values[2][MOST_LINES * MOST_DEPTH];
    static float c[MOST_LINES * MOST_LINES];
    const char *source = source_for(p);
    test_run run = start_source(device, source);
    uint64_t state = 1;
    int groups = p->depth / p->group;
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < p->lines[side] * p->depth; i++) {
            if (i % 2 == 0) pairs[side][i / 2] = (uint8_t)next_random(&state);
            if (i % p->group == 0)
                scales[side][i / p->group] = scale_byte(p, i / p->depth, i / p->group % groups, next_random(&state));
            uint32_t bits = pairs[side][i / 2] >> i % 2 * 4;
            values[side][i] = number_of(p->computes_left && !side ? ~bits : bits) * scale_of(p, side, scales[side][i / p->group]);
        }
        run_set_2d(&run, side ? "b" : "a", HAUL_F4E2M1X2, pairs[side], p->lines[side], p->depth / 2);
        run_set_2d(&run, side ? "of_b" : "of_a", HAUL_U8, scales[side], p->lines[side], groups);
    }
    run_set_2d(&run, "c", HAUL_F32, memset(c, 0x55, sizeof c), p->lines[0], p->lines[1]);
    bool runs = !is_beyond_simulator(run.program);
    if (runs) launch_source(&run, source, "a product");
    for (int i = 0; runs && i < p->lines[0] * p->lines[1]; i++) {
        double expected = 0;
        for (int k = 0; k < p->depth; k++)
            expected += values[0][i / p->lines[1] * p->depth + k] * values[1][i % p->lines[1] * p->depth + k];
        if (c[i] != expected && !(isnan(c[i]) && isnan(expected)))
            ck_abort_msg("on %s c[%d, %d] is %g, not %g, in\n%s", test_device_id(device), i / p->lines[1], i % p->lines[1], c[i],
                         expected, source);
    }
    end_run(&run);
}

/* The chips without the instructions share the products out. */
START_TEST(products_of_pairs_are_exact) {
    bool takes_all = strcmp(target_of_device(_i)->family, "sm_120f") == 0;
    bool has_cells = target_of_device(_i)->matrix_units & HAUL_MATRIX_TENSOR_MEMORY;
    for (int i = 0; i < COUNT_OF(products); i++)
        if (takes_all || (has_cells && products[i].lines[0] == MOST_LINES) || i == 3 + _i % (COUNT_OF(products) - 3))
            assert_exact(_i, &products[i]);
}
END_TEST

START_TEST(sm_120_takes_the_scales_or_says_why_not) {
    const struct product *p = &products[_i];
    haul_program *program = KEEP(compile_source(source_for(p), "sm_120f"));
    const char *code = output_of(program, HAUL_OUTPUT_ASM, NULL);
    ck_assert_int_eq(count_of(code, "mma.sync") == count_of(code, ".block_scale"), p->instruction != NULL);
    ASSERT_CONTAINS(code, p->instruction ? ".target sm_120f" : ".target sm_120\n");
    if (p->instruction) ASSERT_CONTAINS(code, p->instruction);
    ck_assert_int_eq(count_of(output_of(program, HAUL_OUTPUT_REPORT, NULL), "instruction takes no negative scale"),
                     !p->instruction && p->group == 16);
    if (have_tool("ptxas")) assert_ptxas_accepts(code);
}
END_TEST

START_TEST(sm_100_takes_the_scales_or_says_why_not) {
    const struct product *p = &products[_i];
    haul_program *program = KEEP(compile_source(source_for(p), "sm_100f"));
    bool takes = p->lines[0] == MOST_LINES;
    ck_assert_int_eq(strstr(output_of(program, HAUL_OUTPUT_ASM, NULL), ".block_scale") != NULL, takes);
    ck_assert_int_eq(count_of(output_of(program, HAUL_OUTPUT_REPORT, NULL), "they need 128 rows"), !takes && p->instruction);
}
END_TEST

void add_tests(TCase *tests) {
    add_on_devices(tests, products_of_pairs_are_exact, any_device);
    tcase_add_loop_test(tests, sm_120_takes_the_scales_or_says_why_not, 0, COUNT_OF(products));
    tcase_add_loop_test(tests, sm_100_takes_the_scales_or_says_why_not, 0, COUNT_OF(products));
}
