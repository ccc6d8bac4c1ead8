/* What LLVM's back end is given, and that a kept target machine carries nothing from one compile to the next. */
#include "tiles/source.h"

#include <string.h>

static const char product[] =
    "kernel k(a: read f16[?, ?*8] rows_aligned(16), y: write f32[?, ?*4] rows_aligned(16), n: i32) {\n"
    "block 64; grid(1); var sums = full(0.0, 32, 32)\n"
    "for at in 0..n step 16 { sums = dot(read_tile(a[0, at], 32, 16), read_tile(a[at, 0], 16, 32), sums) }\n"
    "store_tile(y[0, 0], sums) }";

START_TEST(the_sums_of_a_product_stay_scalars) {
    const char *ir = output_of(compile_source(product, "sm_80"), HAUL_OUTPUT_LLVM, NULL);
    ck_assert_int_ge(count_of(ir, "phi float"), 16);
    ck_assert_int_eq(count_of(ir, "phi <4 x float>") + count_of(ir, "extractelement <4 x float>"), 0);
}
END_TEST

START_TEST(the_sums_of_a_product_are_zeroed_once) {
    const char *source =
        "kernel k(a: read f16[?, ?*8] rows_aligned(16), y: write f32[128, 128] align(16), n: i32) {\n"
        "block 128; grid(1); var sums = full(0.0, 128, 128)\n"
        "for at in 0..n step 16 { sums = dot(read_tile(a[0, at], 128, 16), read_tile(a[at, 0], 16, 128), sums) }\n"
        "store_tile(y[0, 0], sums) }";
    const char *code = output_of(compile_source(source, "gfx950"), HAUL_OUTPUT_ASM, NULL);
    ck_assert_int_lt(count_of(code, "v_mov_b32") + 2 * count_of(code, "v_mov_b64"), 2 * 128);
}
END_TEST

START_TEST(a_vector_of_any_size_may_go_round_with_sums) {
    const char *source =
        "kernel k(a: read f16[?, ?*8] rows_aligned(16), y: write f32[32, 32], z: write i32[1], n: i32) {\n"
        "block 64; grid(1); var sums = full(0.0, 32, 32); var v = splat(0, 13)\n"
        "for at in 0..n step 16 {\n"
        "sums = dot(read_tile(a[0, at], 32, 16), read_tile(a[at, 0], 16, 32), sums); v = v * v + splat(at, 13) }\n"
        "store_tile(y[0, 0], sums); z[0] = extract(v, 12) }";
    ck_assert_int_ge(count_of(output_of(compile_source(source, "gfx942"), HAUL_OUTPUT_ASM, NULL), "v_mfma"), 1);
}
END_TEST

START_TEST(an_atomic_store_of_two_words_stays_a_number) {
    const char *source = "kernel k(x: read u32[2] align(8), y: read_write u64[1]) { block 1; grid(1)\n"
                         "atomic_store(y[0], bitcast(u64, load(x[0], 2))) }";
    ck_assert_int_eq(count_of(output_of(compile_source(source, "gfx942"), HAUL_OUTPUT_LLVM, NULL), "store atomic i64"), 1);
}
END_TEST

START_TEST(a_parity_is_masked_only_if_it_may_be_larger) {
    static const char *const parities[] = {"convert(i32, n > 5)", "n"};
    const char *source = source_of("kernel k(n: i32) { block 1; grid(1); shared full: mbarrier[1]\n"
                                   "mbarrier_init(full[0], 1); mbarrier_arrive(full[0]); mbarrier_wait(full[0], %s) }",
                                   parities[_i]);
    ck_assert_int_eq(count_of(output_of(compile_source(source, "sm_90"), HAUL_OUTPUT_LLVM, NULL), " = and i32"), _i);
}
END_TEST

/* A listing asks the machine for comments. */
START_TEST(a_listing_changes_no_later_code) {
    static const char *const targets[] = {"gfx942", "gfx1100"};
    size_t sizes[2];
    haul_program *first = compile_source(product, targets[_i]);
    const char *before = output_of(first, HAUL_OUTPUT_BINARY, &sizes[0]);
    ck_assert_int_gt(count_of(output_of(first, HAUL_OUTPUT_ASM, NULL), "%bb."), 0);
    const char *after = output_of(compile_source(product, targets[_i]), HAUL_OUTPUT_BINARY, &sizes[1]);
    ck_assert_uint_eq(sizes[0], sizes[1]);
    ck_assert_int_eq(memcmp(before, after, sizes[0]), 0);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, the_sums_of_a_product_stay_scalars);
    tcase_add_test(tests, the_sums_of_a_product_are_zeroed_once);
    tcase_add_test(tests, a_vector_of_any_size_may_go_round_with_sums);
    tcase_add_test(tests, an_atomic_store_of_two_words_stays_a_number);
    tcase_add_loop_test(tests, a_parity_is_masked_only_if_it_may_be_larger, 0, 2);
    tcase_add_loop_test(tests, a_listing_changes_no_later_code, 0, 2);
}
