/* What each chip makes of the ops on tensor memory: its instructions, and what the compile refuses. */
#include "support/devices.h"
#include "support/kernel_text.h"
#include "support/toolchain.h"

#include <stdio.h>

static haul_kernel *kernel_of(const char *settings, const char *body) {
    static char text[4096];
    snprintf(text, sizeof text,
             "haul 1; kernel k(y: write f32[?], n: i32) { %s\n"
             "shared a: f16[128, 64] swizzle(128); shared done: mbarrier[1]; let sums = tensor_memory(f32, 128)\n"
             "let b = transpose(a, 0, 1); let top = 32 * warp_id()\n%s }",
             settings, body);
    return parsed_kernel(text);
}

/* Every kind of product, with its left operand in either memory, and every shape of copy. */
static const char every_kind[] =
    "shared t: f32[128, 8] swizzle(32); shared e: f8e4m3[128, 32] swizzle(32); shared f: f4e2m1x2[128, 32] swizzle(32)\n"
    "shared i: i8[128, 32] swizzle(32); shared s: f8e8m0[32, 16]; shared narrow: f32[128, 4]\n"
    "let wide = tensor_memory(f32, 128 * blocks); let held = tensor_memory(f32, 8)\n"
    "let ls = tensor_memory(f8e8m0, 16); let rs = tensor_memory(f8e8m0, 16 * blocks)\n"
    "let lf = reinterpret(ls, f8e4m3); let rf = reinterpret(rs, f8e4m3); let depth = slice(b, 0, 16, 0)\n"
    "copy_to_cells(held, t); copy_to_cells(slice(held, 0, 4, 1), narrow); copy_to_cells(ls, s)\n"
    "%s mbarrier_arrive_after_products(done[0], 3)";

static const char *const products[][4] = {{"wide", "slice(a, 0, 16, 1)", "f16", "depth, true"},
                                          {"wide", "t", "f32", "transpose(t, 0, 1), true"},
                                          {"wide", "e", "f8e4m3", "transpose(e, 0, 1), true"},
                                          {"wide", "e", "f8e4m3", "transpose(e, 0, 1), true, ls, rs"},
                                          {"wide", "f", "f4e2m1x2", "transpose(f, 0, 1), true, ls, rs"},
                                          {"wide", "f", "f4e2m1x2", "transpose(f, 0, 1), true, lf, rf"},
                                          {"reinterpret(wide, i32)", "i", "i8", "transpose(i, 0, 1), true"}};

static haul_kernel *kernel_of_kinds(int count, bool is_paired) {
    char calls[2048], body[3072];
    int used = 0;
    for (int i = 0; i < count; i++) {
        const char *const *p = products[i], *flags = is_paired ? ", flags=paired" : "";
        used += snprintf(calls + used, sizeof calls - (size_t)used,
                         "tensor_mma(%s, %s, %s%s); tensor_mma(%s, reinterpret(held, %s), %s%s)\n", p[0], p[1], p[3], flags, p[0],
                         p[2], p[3], flags);
    }
    snprintf(body, sizeof body, every_kind, calls);
    return kernel_of(is_paired ? "cluster 2; const blocks = 2" : "cluster 2; const blocks = 1", body);
}

static const struct {
    const char *name;
    bool has_integers;
} chips[] = {{"sm_100", true}, {"sm_103", false}, {"sm_110", true}, {"sm_100f", false}, {"sm_103f", false}, {"sm_110f", false}};

START_TEST(each_chip_has_its_kinds_and_refuses_the_rest) {
    const char *chip = chips[_i / 2].name;
    int kinds = COUNT_OF(products) - !chips[_i / 2].has_integers;
    const char *ptx = output_of(compile_for(kernel_of_kinds(kinds, _i % 2), chip, NULL), HAUL_OUTPUT_ASM, NULL);
    ck_assert_int_eq(count_of(ptx, _i % 2 ? "tcgen05.mma.cta_group::2" : "tcgen05.mma.cta_group::1"), 2 * kinds);
    assert_ptxas_accepts(ptx);
    haul_program *program = NULL;
    if (!chips[_i / 2].has_integers)
        ASSERT_FAILS(try_compile(kernel_of_kinds(kinds + 1, _i % 2), chip, NULL, &program, &diag), HAUL_ERROR_UNSUPPORTED,
                     "it multiplies no integers in tensor memory");
}
END_TEST

static const char seven_runs[] = "var v[7] = 0f32x16\n"
                                 "static for i in 0..7 { v[i] = load_cells(sums[top, 16 * i], 16) }\n"
                                 "static for i in 0..7 { store_cells(sums[top, 16 * i], v[6 - i]) }";

START_TEST(runs_share_instructions_and_waits_where_registers_allow) {
    const char *ptx = output_of(compile_for(kernel_of("", seven_runs), "sm_100", NULL), HAUL_OUTPUT_ASM, NULL);
    static const struct {
        const char *words;
        int count;
    } expected[] = {{"ld.sync.aligned.32x32b.x64", 1},
                    {"ld.sync.aligned.32x32b.x32", 1},
                    {"ld.sync.aligned.32x32b.x16", 1},
                    {"st.sync.aligned.32x32b.x32", 3},
                    {"st.sync.aligned.32x32b.x16", 1},
                    {"wait::ld", 1},
                    {"wait::st", 1}};
    for (int i = 0; i < COUNT_OF(expected); i++)
        ck_assert_msg(count_of(ptx, expected[i].words) == expected[i].count, "%s", expected[i].words);
    assert_ptxas_accepts(ptx);
    ptx = output_of(compile_for(kernel_of("max_registers 48", seven_runs), "sm_100", NULL), HAUL_OUTPUT_ASM, NULL);
    ck_assert_int_eq(count_of(ptx, "32x32b.x16"), 14);
    assert_ptxas_accepts(ptx);
}
END_TEST

enum { WRONG = HAUL_ERROR_KERNEL };

static const struct {
    const char *settings, *body;
    haul_status status;
    const char *words;
} refusals[] = {
    {"", "let more = tensor_memory(f32, 385)", HAUL_ERROR_DOES_NOT_FIT,
     "it needs 544 columns of tensor memory, and there are 512"},
    {"block 48", "", WRONG, "tensor memory needs whole warps, and the block has 48 threads"},
    {"", "if top > n { return }", WRONG, "the whole block must meet to free its tensor memory"},
    {"", "tensor_mma(sums, a, slice(b, 0, 64, 1), flags=paired)", WRONG, "a cluster with an even number of blocks along axis 0"},
    {"cluster 1, 2", "tensor_mma(sums, a, slice(b, 0, 64, 1), flags=paired)", WRONG, "an even number of blocks along axis 0"},
    {"cluster 2", "tensor_mma(sums, a, slice(b, 0, 64, 1), flags=paired); tensor_mma(sums, a, b)", WRONG,
     "all paired or none is"},
    {"", "if noinline(\"f\") { store_cells(tensor_memory(f32, 1)[0, 0], 1.0) }", WRONG,
     "a function that stays a call cannot use tensor memory"},
    {"", "tensor_mma(slice(sums, 0, 16, 1), a, slice(b, n, 16, 1))", WRONG, "or a slice of one at constant starts"},
    {"", "tensor_mma(sums, reinterpret(a, bf16), reinterpret(b, bf16))", WRONG, "and not reinterpreted"},
    {"", "shared c: f16[128, 64]; tensor_mma(sums, c, b)", WRONG, "with a swizzle that divides its rows"},
    {"", "shared c: f16[128, 64] padding(8); tensor_mma(sums, c, b)", WRONG, "must be declared with no padding"},
    {"", "tensor_mma(sums, slice(a, 8, 16, 1), slice(b, 0, 16, 0))", WRONG,
     "must begin at a multiple of 16 along dimension 1, and of 8 along the other"},
    {"", "tensor_mma(slice(sums, 0, 16, 1), a, slice(b, 4, 16, 1))", WRONG, "and of 8 along the other"},
    {"", "store_cells(reinterpret(sums, u8)[top, 2], 0u8x4)", WRONG, "must begin at a whole cell of 4 bytes"},
};

START_TEST(a_compile_refuses) {
    haul_program *program = NULL;
    ASSERT_FAILS(try_compile(kernel_of(refusals[_i].settings, refusals[_i].body), "sm_100", NULL, &program, &diag),
                 refusals[_i].status, refusals[_i].words);
}
END_TEST

START_TEST(other_chips_and_kernels_have_none) {
    static const char *const others[] = {"sm_90", "sm_120", "sm_120f", "gfx950"};
    haul_program *program = NULL;
    for (int i = 0; i < COUNT_OF(others); i++)
        ASSERT_FAILS(try_compile(kernel_of("", ""), others[i], NULL, &program, &diag), HAUL_ERROR_UNSUPPORTED,
                     i < 3 ? "it needs a chip with tensor memory" : "cannot do it");
    haul_kernel *kernel =
        parsed_kernel("haul 1; kernel k() { shared done: mbarrier[1]; mbarrier_arrive_after_products(done[0]) }");
    ASSERT_FAILS(try_compile(kernel, "sm_100", NULL, &program, &diag), WRONG, "the kernel declares no tensor memory");
}
END_TEST

void add_tests(TCase *tests) {
    if (!have_tool("ptxas")) skip_suite("needs ptxas");
    tcase_add_loop_test(tests, each_chip_has_its_kinds_and_refuses_the_rest, 0, 2 * COUNT_OF(chips));
    tcase_add_test(tests, runs_share_instructions_and_waits_where_registers_allow);
    tcase_add_loop_test(tests, a_compile_refuses, 0, COUNT_OF(refusals));
    tcase_add_test(tests, other_chips_and_kernels_have_none);
}
