/* Products in tensor memory: what keeps them from it or from an issuer, and the cases that the random programs do not have. */
#include "tiles/source.h"

#include <string.h>

enum { ROWS = 128, WIDTH = 64, DEPTH = 32, TRIPS = 3 };

#define PRODUCT "dot(read_tile(a[0, at], 128, 32), read_tile(b[at, 0], 32, 64), sums)"
#define LOOP(flags, statements) "for at in 0..n * 32 step 32 { pipeline(2" flags "); " statements " }\n"
#define WHOLE(flags, statements) "var sums = full(0.0, 128, 64)\n" LOOP(flags, statements) "store_tile(c[0, 0], sums)\n"
#define USUAL WHOLE(", specialize", "sums = " PRODUCT)
#define ONES "full(convert(f8e8m0, 1.0), "
#define BYTES "convert(f8e4m3, read_tile(a[0, at], 128, 32)), convert(f8e4m3, read_tile(b[at, 0], 32, 64))"
#define SCALED "sums = dot_scaled(" BYTES ", " ONES "128, 1), " ONES "1, 64), sums)"

/* Each leaves c = a b, over the first n tiles of k. */
static const struct {
    const char *body, *words;
    bool in_cells;
} forms[] = {
    {"block 128\n" USUAL, "a warp of their own issues", true},
    {"block 128\n" WHOLE("", "sums = " PRODUCT), "a product stays in flight across trips", true},
    {"block 32, 4\n" USUAL, "the block must be one row", true},
    {"block 256\nrole 4, 4 {\n" USUAL "}", "it is inside a role", true},
    {"block 128\n" WHOLE(", specialize", "if reduce(iota(128, dim=0), op=max) > n { sums = " PRODUCT " }"), "without a producer",
     true},
    {"block 128\n" WHOLE(", specialize", "let x = read_tile(a[0, at], 128, 32); let y = read_tile(b[at, 0], 32, 64)\n"
                                         "if reduce(iota(128, dim=0), op=max) > n { sums = dot(x, y, sums) }"),
     "no warp of their own: it would have to run", true},
    {"block 128\nlet sums = accumulator(f32, 128, 64); shared x: f16[128, 32]; shared y: f16[32, 64]\n" LOOP(
         ", specialize", "load_tile(x, a[0, at]); load_tile(y, b[at, 0]); mma(sums, x, y)") "store_accumulator(c[0, 0], sums)",
     "a warp of their own issues", true},
    {"block 128\n" WHOLE(", specialize", SCALED), "a warp of their own issues", true},
    {"block 128\n" WHOLE("", SCALED "; sums = dot(full(0.0, 128, 4), full(0.0, 4, 64), sums)"),
     "its scales cannot go to tensor memory: it lacks the types", false},
    {"block 128\nshared x: f16[3, 128, 32] swizzle(64); let t = thread_id(0)\n"
     "for i in 0..96 step 8 { copy_async(x[i / 32, t, i % 32], a[t, i], count=8) }\nlet copies = commit()\n" WHOLE(
         ", specialize",
         "if at == 0 { wait(copies) }; sums = dot(row(x, at / 32), read_tile(b[at, 0], 32, 64), sums)") "wait(copies)",
     "a warp of their own issues", true},
    {"block 128; max_registers 32\n" USUAL, "fewer than 40 registers", false},
    {"block 384\n" USUAL, "an equal multiple of 8 columns", false},
    {"block 192\n" USUAL, "not tcgen05: they need warps in fours", false},
    {"block 256\nrole 1, 4 {\n" USUAL "}", "a role must begin at a multiple of 4 warps", false},
    {"block 128\n" USUAL "if thread_id(0) > 3 { return }", "the block could not meet to free", false},
};

static const char *source_for(const char *body) {
    return source_of(
        "kernel k(a: read f16[?, ?] rows_aligned(16), b: read f16[?, ?] rows_aligned(16), c: write f32[?, ?], n: i32) {\n"
        "grid(1); %s }",
        body);
}

static int number_at(int i) { return i * 7 % 11 % 5 - 2; }

START_TEST(each_form_is_exact_with_any_number_of_trips) {
    static _Alignas(16) uint16_t a[ROWS * TRIPS * DEPTH], b[TRIPS * DEPTH * WIDTH];
    static float c[ROWS * WIDTH];
    for (int i = 0; i < COUNT_OF(a); i++) a[i] = (uint16_t)haul_float_to_bits(HAUL_F16, number_at(i));
    for (int i = 0; i < COUNT_OF(b); i++) b[i] = (uint16_t)haul_float_to_bits(HAUL_F16, number_at(i / 3));
    bool has_cells = target_of_device(_i)->matrix_units & HAUL_MATRIX_TENSOR_MEMORY;
    for (int form = 0; form < (has_cells ? COUNT_OF(forms) : 1); form++) {
        const char *source = source_for(forms[form].body);
        test_run run = start_source(_i, source);
        const char *report = output_of(run.program, HAUL_OUTPUT_REPORT, NULL);
        ck_assert_msg(!has_cells || strstr(report, forms[form].words), "%s\n%.3000s", source, strstr(report, "Remarks"));
        ck_assert_msg(!!strstr(output_of(run.program, HAUL_OUTPUT_ASM, NULL), "tcgen05.mma") ==
                          (has_cells && forms[form].in_cells),
                      "%s", source);
        run_set_2d(&run, "a", HAUL_F16, a, ROWS, (int64_t)TRIPS * DEPTH);
        run_set_2d(&run, "b", HAUL_F16, b, (int64_t)TRIPS * DEPTH, WIDTH);
        run_set_2d(&run, "c", HAUL_F32, c, ROWS, WIDTH);
        for (int trips = 0; trips <= TRIPS; trips += TRIPS) {
            haul_launch_set_int(run.launch, "n", trips);
            memset(c, 0x55, sizeof c);
            launch_source(&run, source, "the product");
            for (int i = 0; i < COUNT_OF(c); i++) {
                int sum = 0;
                for (int k = 0; k < trips * DEPTH; k++)
                    sum += number_at(i / WIDTH * TRIPS * DEPTH + k) * number_at((k * WIDTH + i % WIDTH) / 3);
                if (c[i] != (float)sum)
                    ck_abort_msg("element %d is %g, not %d, after %d trips of\n%s", i, c[i], sum, trips, source);
            }
        }
        end_run(&run);
    }
}
END_TEST

#define SUMS(name, rows) "var " name " = full(0.0, " #rows ", 256)\n"
#define ADD(name, rows) name " = dot(read_tile(a[0, at], " #rows ", 32), read_tile(b[at, 0], 32, 256), " name ");"
#define STORE(name) "store_tile(c[0, 0], " name ")\n"
#define ALONE(name) SUMS(name, 128) LOOP("", ADD(name, 128)) STORE(name)
#define THREE(rows) \
    SUMS("x", rows) SUMS("y", rows) SUMS("z", rows) LOOP("", ADD("x", rows) ADD("y", rows) ADD("z", rows)) STORE("x + y + z")

START_TEST(sums_that_fit_neither_memory_are_refused) {
    static const char *const bodies[] = {"block 256\n" THREE(128),
                                         "block 128\n" SUMS("x", 384) LOOP("", ADD("x", 384)) STORE("x")};
    ASSERT_FAILS(try_compile_source(source_for(bodies[_i]), "sm_100", &(haul_program *){0}, &diag), HAUL_ERROR_DOES_NOT_FIT,
                 "need 768 columns of tensor memory, and there are 512");
}
END_TEST

START_TEST(sums_that_fit_only_the_registers_stay_there) {
    haul_program *program = KEEP(compile_source(source_for("block 256\n" THREE(64)), "sm_100"));
    ASSERT_CONTAINS(output_of(program, HAUL_OUTPUT_REPORT, NULL), "not tcgen05: the sums and operands need 768 columns");
}
END_TEST

START_TEST(sums_whose_lives_do_not_meet_take_turns) {
    haul_program *program = KEEP(compile_source(source_for("block 256\n" ALONE("x") ALONE("y") ALONE("z")), "sm_100"));
    ASSERT_CONTAINS(output_of(program, HAUL_OUTPUT_REPORT, NULL), "allocates 512 columns");
    ASSERT_LACKS(output_of(program, HAUL_OUTPUT_ASM, NULL), "mma.sync");
}
END_TEST

START_TEST(the_report_says_where_integers_lack_tcgen05) {
    const char *source = source_for("block 128\nstore_tile(c[0, 0], convert(f32, dot(convert(i8, read_tile(a[0, 0], 128, 32)), "
                                    "convert(i8, read_tile(b[0, 0], 32, 64)))))\n");
    ASSERT_CONTAINS(output_of(KEEP(compile_source(source, "sm_103")), HAUL_OUTPUT_REPORT, NULL), "has no tcgen05 for integers");
    ASSERT_LACKS(output_of(KEEP(compile_source(source, "sm_100")), HAUL_OUTPUT_REPORT, NULL), "mma.sync");
}
END_TEST

START_TEST(a_warp_rescales_only_if_a_factor_is_not_one) {
    const char *source = source_for("block 128\n" WHOLE("", "sums *= convert(f32, iota(128, 1, dim=0) + at); sums = " PRODUCT));
    const char *code = output_of(KEEP(compile_source(source, "sm_100")), HAUL_OUTPUT_ASM, NULL),
               *vote = strstr(code, "vote.sync.any");
    ck_assert_ptr_nonnull(vote);
    ck_assert(strstr(vote, "bra") < strstr(vote, "tcgen05.ld"));
}
END_TEST

static const char *text_for(const char *body, haul_output output) {
    return output_of(KEEP(compile_source(source_for(body), "sm_100")), output, NULL);
}

START_TEST(rows_of_lanes_are_regrouped_for_a_store) {
    ASSERT_CONTAINS(text_for("block 128\n" USUAL, HAUL_OUTPUT_REPORT), "'moved_at_line");
    ASSERT_CONTAINS(text_for("block 128\n" USUAL "atomic_tile(c[0, 64], sums, op=add)", HAUL_OUTPUT_REPORT), "'moved_at_line_6");
    ASSERT_CONTAINS(text_for("block 128; shared rest: f32[50000]; rest[n] = 1.0\n" USUAL "c[0, 0] = rest[0]", HAUL_OUTPUT_REPORT),
                    "SLOW: each lane stores a row of its own");
}
END_TEST

START_TEST(a_load_of_sums_counts_against_the_registers) {
    ASSERT_CONTAINS(text_for("block 128\n" ALONE("x"), HAUL_OUTPUT_REPORT), "will spill, since tiles take 256");
    const char *code = text_for("block 128\n" WHOLE("", "sums = " PRODUCT), HAUL_OUTPUT_ASM);
    ASSERT_CONTAINS(code, "32x32b.x64");
    code = text_for("block 128; max_registers 128; set_registers(64)\n" WHOLE("", "sums = " PRODUCT), HAUL_OUTPUT_ASM);
    ASSERT_CONTAINS(code, "32x32b.x32");
    ASSERT_LACKS(code, "32x32b.x64");
}
END_TEST

#define EACH_TILE SUMS("x", 128) LOOP(", specialize", ADD("x", 128)) STORE("x")

START_TEST(blocks_that_must_run_at_once_all_find_tensor_memory) {
    ASSERT_CONTAINS(text_for("block 256\nfor i in 0..n {\n" EACH_TILE "}", HAUL_OUTPUT_REPORT), "allocates 512 columns");
    ASSERT_CONTAINS(text_for("block 256; min_blocks 2\nfor i in 0..n {\n" EACH_TILE "}", HAUL_OUTPUT_REPORT),
                    "allocates 256 columns");
    ASSERT_CONTAINS(text_for("block 256; min_blocks 3\n" EACH_TILE, HAUL_OUTPUT_REPORT), "has tensor memory for 2");
    const char *in_cluster = source_of("kernel k() { block 128; cluster 2; let cells = tensor_memory(f32, 256)\n"
                                       "store_cells(cells[32 * warp_id(), 0], 1.0) }");
    ck_assert_uint_gt(3 * haul_program_get_info(KEEP(compile_source(in_cluster, "sm_100")))->shared_bytes, 227 << 10);
}
END_TEST

void add_tests(TCase *tests) {
    add_on_devices(tests, each_form_is_exact_with_any_number_of_trips, with_blackwell);
    tcase_add_loop_test(tests, sums_that_fit_neither_memory_are_refused, 0, 2);
    tcase_add_test(tests, sums_that_fit_only_the_registers_stay_there);
    tcase_add_test(tests, sums_whose_lives_do_not_meet_take_turns);
    tcase_add_test(tests, the_report_says_where_integers_lack_tcgen05);
    tcase_add_test(tests, a_warp_rescales_only_if_a_factor_is_not_one);
    tcase_add_test(tests, rows_of_lanes_are_regrouped_for_a_store);
    tcase_add_test(tests, a_load_of_sums_counts_against_the_registers);
    tcase_add_test(tests, blocks_that_must_run_at_once_all_find_tensor_memory);
}
