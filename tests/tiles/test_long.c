/* Long kernels: their results, and the counts that keep their code, and the time to compile it, in step with their length. */
#include "tiles/source.h"

#include <string.h>

enum { COLUMNS = 64, STEPS = 120, TILE_ROWS = 4, ROWS = STEPS * TILE_ROWS };

static const char *kernel_with(int length, const char *body) {
    return source_of(
        "const n = %d; kernel k(x: read i32[?, ?*4] rows_aligned(16), y: write i32[?, ?*4] rows_aligned(16), m: i32) {\n"
        "block 64; grid(1); let t = thread_id(0)\n%s }",
        length, body);
}

#define ELEMENTS "static for i in 0..n { y[i, t] = x[n - 1 - i, t] }"
#define ONE_TILE "shared s: i32[4, 64]; static for i in 0..n { load_tile(s, x[4 * (n - 1 - i), 0]); store_tile(y[4 * i, 0], s) }"
#define JOINED_COPIES(count)                         \
    "shared s: i32[n, 64]; var all = token_none()\n" \
    "static for i in 0.." count " { all = token_join(all, copy_async(s[i, t], x[n - 1 - i, t], 1)) }\n"

/* Each reverses the order of n groups of rows, where m is half of n. */
static const struct {
    const char *body;
    int rows;
} reversals[] = {
    {ELEMENTS, 1},
    {ONE_TILE, TILE_ROWS},
    {"static for i in 0..n { let row = i * 7 % n; if i < m { y[row, t] = x[n - 1 - row, t] }\n"
     "if i >= m { y[row, 63 - t] = x[n - 1 - row, 63 - t] } }",
     1},
    {"static for i in 0..n / 2 { for j in 0..m / 30 { y[2 * i + j, t] = x[n - 1 - 2 * i - j, t] } }\n"
     "static for i in 0..n { if m < 0 { y[i, t] = x[i, t] }; if m < -1 { y[i, 63 - t] = x[i, t] } }",
     1},
    {"for half in 0..m / 30 { static for i in 0..n / 2 {\n"
     "let row = half * m + i; for j in 0..m / 60 { y[row + j, t] = x[n - 1 - row, t] }\n"
     "static for r in 1..7 { if m < -r { y[row + r * n, t] = x[i * r, t] } } } }",
     1},
    {"for j in 0..m / 30 { static for i in 0..n / 2 { y[j * m + i, t] = x[n - 1 - j * m - i, t] } }\n"
     "for j in 0..m / 60 { static for i in 0..n { y[i, t + j] = x[n - 1 - i, t + j] } }",
     1},
    {"shared s: i32[4, 32]; for j in 0..m / 30 { static for i in 0..n {\n"
     "load_tile(s, x[4 * (n - 1 - i), 32 * j]); store_tile(y[4 * i, 32 * j], s) } }",
     TILE_ROWS},
    {JOINED_COPIES("n") "wait(commit(all)); static for i in 0..n { y[i, t] = s[i, t] }", 1},
};

START_TEST(they_give_the_right_results) {
    static int32_t x[ROWS][COLUMNS], y[ROWS][COLUMNS];
    for (int i = 0; i < ROWS * COLUMNS; i++) x[i / COLUMNS][i % COLUMNS] = i + 1;
    for (int k = 0; k < COUNT_OF(reversals); k++) {
        const char *source = kernel_with(STEPS, reversals[k].body);
        int rows = reversals[k].rows;
        test_run run = start_source(_i, source);
        memset(y, 0, sizeof y);
        run_set_2d(&run, "x", HAUL_I32, x, ROWS, COLUMNS);
        run_set_2d(&run, "y", HAUL_I32, y, ROWS, COLUMNS);
        haul_launch_set_int(run.launch, "m", STEPS / 2);
        launch_source(&run, source, "the reversal");
        for (int row = 0; row < STEPS * rows; row++)
            ck_assert_msg(memcmp(y[row], x[(STEPS - 1 - row / rows) * rows + row % rows], sizeof *y) == 0, "row %d of %s", row,
                          source);
        end_run(&run);
    }
}
END_TEST

/* On NVIDIA so many variables have the loop tested at its head. */
START_TEST(a_loop_with_many_variables_makes_any_number_of_trips) {
    enum { VARIABLES = 16 };
    static int32_t x[VARIABLES][COLUMNS], y[VARIABLES][COLUMNS];
    const char *source = kernel_with(VARIABLES, "var v[n] = 7\n"
                                                "for j in 0..m { if j == 1 { continue }; if j == 4 { break }\n"
                                                "static for i in 0..n { v[i] += i + j } }\n"
                                                "static for i in 0..n { y[i, t] = v[i] }");
    test_run run = start_source(_i, source);
    for (int m = -1; m < 7; m++) {
        run_set_2d(&run, "x", HAUL_I32, x, VARIABLES, COLUMNS);
        run_set_2d(&run, "y", HAUL_I32, y, VARIABLES, COLUMNS);
        haul_launch_set_int(run.launch, "m", m);
        launch_source(&run, source, "the sums");
        for (int i = 0; i < VARIABLES; i++) {
            int32_t expected = 7;
            for (int j = 0; j < m && j < 4; j++) expected += j == 1 ? 0 : i + j;
            ck_assert_int_eq(y[i][COLUMNS - 1], expected);
        }
    }
    end_run(&run);
}
END_TEST

START_TEST(loads_of_one_tile_share_an_mbarrier) {
    const char *ptx = output_of(compile_source(kernel_with(20, ONE_TILE), "sm_90"), HAUL_OUTPUT_BINARY, NULL);
    ck_assert_int_eq(count_of(ptx, "mbarrier.init"), 1);
    ck_assert_int_eq(count_of(ptx, "mbarrier.try_wait"), 20);
}
END_TEST

START_TEST(an_array_names_only_a_few_that_share_its_bytes) {
    const char *source =
        kernel_with(30, "static for i in 0..n { shared s: i32[64, 64]; load_tile(s, x[i, 0]); store_tile(y[i, 0], s) }");
    const char *message = nth_note(compile_source(source, "sm_90"), HAUL_NOTE_SHARED, 0)->message;
    ck_assert_int_eq(count_of(message, "'s'"), 9);
    ck_assert_int_eq(count_of(message, " and others"), 1);
}
END_TEST

/* The most that lie between two barriers which end a region of AMD's schedulers. */
static int most_in_a_region(const char *ir, const char *words) {
    static const char end[] = "sched.barrier(i32 0)";
    int most = 0, count = 0;
    for (const char *at = ir; *at; at++) {
        count = strncmp(at, end, strlen(end)) == 0 ? 0 : count + (strncmp(at, words, strlen(words)) == 0);
        if (count > most) most = count;
    }
    return most;
}

START_TEST(amds_back_end_gets_them_in_pieces) {
    haul_program *shorter = compile_source(kernel_with(20, ELEMENTS), "gfx942");
    haul_program *longer = compile_source(kernel_with(200, ELEMENTS), "gfx942");
    ck_assert_int_eq(most_in_a_region(output_of(shorter, HAUL_OUTPUT_LLVM, NULL), "= load i32"), 20);
    ck_assert_int_le(most_in_a_region(output_of(longer, HAUL_OUTPUT_LLVM, NULL), "= load i32"), 32);
}
END_TEST

/* The instructions of each loop that lies in one block, in a listing for AMD. Returns how many loops there are. */
static int loop_lengths(const char *body, int length, int *out_lengths) {
    const char *listing = output_of(compile_source(kernel_with(length, body), "gfx942"), HAUL_OUTPUT_ASM, NULL);
    int count = 0;
    for (const char *at = listing; (at = strstr(at, "Inner Loop Header")); count++) {
        const char *end = strstr(at, "\ts_cbranch");
        for (out_lengths[count] = 0; (at = strchr(at, '\n') + 1) < end;) out_lengths[count] += at[0] == '\t' && at[1] != ';';
    }
    return count;
}

/* Each row is a step from the one before, which only LLVM's strength reduction finds. */
#define SUMS_OF_ROWS                                                                     \
    "var v[8] = 0; for j in 0..m { static for r in 0..8 { v[r] += x[j * 8 + r, t] } }\n" \
    "static for r in 0..8 { y[n + r, t] = v[r] }\n"

START_TEST(a_loop_is_no_longer_in_a_long_kernel) {
    static const char body[] = "if m > 0 { " SUMS_OF_ROWS "}\n" ELEMENTS "\nif m > 1 { " SUMS_OF_ROWS "}";
    int in_short[2], in_long[2];
    ck_assert_int_eq(loop_lengths(body, 1, in_short), 2);
    ck_assert_int_eq(loop_lengths(body, 200, in_long), 2);
    ck_assert_int_le(in_long[0], in_short[0]);
    /* The second shares its terms with the copies before it, and that costs an instruction even if nothing is parted. */
    ck_assert_int_le(in_long[1], in_short[1] + 1);
}
END_TEST

/* A veil that stayed would be a choice, or a call. */
START_TEST(parting_a_long_kernel_leaves_no_instruction) {
    haul_program *program = compile_source(kernel_with(200, ELEMENTS), "gfx942");
    const char *listing = output_of(program, HAUL_OUTPUT_ASM, NULL);
    ck_assert_int_ge(count_of(output_of(program, HAUL_OUTPUT_LLVM, NULL), "= call i64 @llvm.expect"), 100);
    ck_assert_int_eq(count_of(output_of(compile_source(kernel_with(20, ELEMENTS), "gfx942"), HAUL_OUTPUT_LLVM, NULL), "expect"),
                     0);
    ck_assert_int_eq(count_of(listing, "global_load"), 200);
    ck_assert_int_eq(count_of(listing, "cselect") + count_of(listing, "cndmask") + count_of(listing, "swappc"), 0);
}
END_TEST

START_TEST(a_long_trip_is_vouched_for_and_not_parted) {
    const char *source = kernel_with(70, "for j in 0..m { static for i in 0..n { y[i, t + j] = x[i, t + j] } }");
    const char *ir = output_of(compile_source(source, "gfx942"), HAUL_OUTPUT_LLVM, NULL);
    ck_assert_int_ge(count_of(ir, "= call ptr addrspace(1) @llvm.strip.invariant.group.p1(ptr addrspace(1) noundef"), 140);
    ck_assert_int_eq(count_of(ir, "= select"), 0);
}
END_TEST

START_TEST(a_trip_with_many_rows_spills_nothing) {
    const char *source = kernel_with(140, "for j in 0..m { static for i in 0..n { y[i, t + j] = x[i, t + j] } }");
    const char *listing = output_of(compile_source(source, "gfx942"), HAUL_OUTPUT_ASM, NULL);
    ASSERT_CONTAINS(listing, ".vgpr_spill_count: 0");
    ck_assert_int_eq(count_of(listing, "accvgpr"), 0);
}
END_TEST

START_TEST(rows_share_their_address_and_need_no_branch) {
    const char *source = kernel_with(1, "store_tile(y[m, 0], full(m, 16, 64))");
    const char *ptx = output_of(compile_source(source, "sm_80"), HAUL_OUTPUT_BINARY, NULL);
    ck_assert_int_eq(count_of(ptx, " st.global.v4"), 4);
    ck_assert_int_eq(count_of(ptx, " bra "), 0);
    ck_assert_int_le(count_of(ptx, "add.s64"), 12);
}
END_TEST

static void assert_refused(const char *body, const char *words) {
    haul_program *program = NULL;
    haul_diag *diag = NULL;
    ck_assert_int_eq(try_compile_source(kernel_with(100, body), "sm_80", &program, &diag), HAUL_ERROR_KERNEL);
    ck_assert_msg(strstr(haul_diag_text(diag), words), "%s", haul_diag_text(diag));
    haul_diag_destroy(diag);
}

/* The analysis takes a long chain's copies for one, and must still tell each what became of it. */
START_TEST(the_commits_of_a_long_chain_are_checked) {
    assert_refused(JOINED_COPIES("n") "commit()\ncommit(all)",
                   "the copy at line 4 is already in the group of the commit at line 5");
    assert_refused(JOINED_COPIES("n") "commit()\nif m > 0 { all = token_none() }\ncommit(all)",
                   "the copy at line 4 is already in the group of the commit at line 5");
    const char *source = kernel_with(100, JOINED_COPIES("n") "wait(all); y[0, t] = s[0, t]; commit()");
    ck_assert_ptr_nonnull(nth_note(compile_source(source, "sm_80"), HAUL_NOTE_COMMIT, 0));
    source = kernel_with(100, JOINED_COPIES("n") "commit(); wait(all); y[0, t] = s[0, t]");
    ck_assert_ptr_null(nth_note(compile_source(source, "sm_80"), HAUL_NOTE_COMMIT, 0));
}
END_TEST

static bool gpus_and_cpus_with_bulk(const device_traits *traits) { return any_gpu(traits) || with_bulk(traits); }

void add_tests(TCase *tests) {
    add_on_devices(tests, they_give_the_right_results, gpus_and_cpus_with_bulk);
    add_on_devices(tests, a_loop_with_many_variables_makes_any_number_of_trips, gpus_and_cpus_with_bulk);
    tcase_add_test(tests, loads_of_one_tile_share_an_mbarrier);
    tcase_add_test(tests, an_array_names_only_a_few_that_share_its_bytes);
    tcase_add_test(tests, amds_back_end_gets_them_in_pieces);
    tcase_add_test(tests, a_loop_is_no_longer_in_a_long_kernel);
    tcase_add_test(tests, parting_a_long_kernel_leaves_no_instruction);
    tcase_add_test(tests, a_long_trip_is_vouched_for_and_not_parted);
    tcase_add_test(tests, a_trip_with_many_rows_spills_nothing);
    tcase_add_test(tests, rows_share_their_address_and_need_no_branch);
    tcase_add_test(tests, the_commits_of_a_long_chain_are_checked);
}
