/* Findings as data and as text, the options that govern them, and the trace and bank counts. */
#include "codegen/program.h"
#include "fixture.h"
#include "ir/emit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char two_faults[] = "haul 1\n"
                                 "kernel k(x: read f32[?] rows_aligned(16), y: write f32[?]) {\n"
                                 "    block 16, 4\n"
                                 "    grid(2, 3)\n"
                                 "    shared tile: f32[4, 16]\n"
                                 "    let t = 16 * thread_id(1) + thread_id(0)\n"
                                 "    let copy = copy_async(tile[thread_id(1), thread_id(0)], x[t], 1)\n"
                                 "    if t < 37 || block_id(1) == 0 { wait(copy) }\n"
                                 "    y[t] = tile[thread_id(1), thread_id(0)]\n"
                                 "}\n";

START_TEST(a_finding_names_everything) {
    fixture f = fixture_create(two_faults, "sm_80", NULL);
    const haul_finding *found =
        fixture_finding(&f, (haul_check_options){.ignore = 1 << HAUL_FINDING_GLOBAL_RACE}, HAUL_FINDING_MISSING_WAIT);
    ck_assert_str_eq(found->text,
                     "case.haul:9: missing-wait: tile[2, 5] is read before the copy that writes it has been awaited\n"
                     "  case.haul:9: load, by thread (5, 2) of block (0, 1)\n"
                     "  case.haul:7: cp_async, by thread (5, 2) of block (0, 1)\n"
                     "  mend: wait for the copy's token first; if you count groups, commit it and lower the count\n"
                     "  seen 108 times");
    ck_assert_str_eq(haul_diag_text(f.diag), found->text);
    ck_assert_uint_eq(haul_diag_line(f.diag), 9);
    ck_assert_str_eq(found->at.file, "case.haul");
    ck_assert_str_eq(found->at.op, "load");
    ck_assert_mem_eq(found->at.thread, ((uint32_t[]){5, 2, 0}), sizeof found->at.thread);
    ck_assert_mem_eq(found->other.block, ((uint32_t[]){0, 1, 0}), sizeof found->other.block);
    ck_assert_str_eq(found->buffer, "tile");
    ck_assert_uint_eq(found->rank, 2);
    ck_assert_mem_eq(found->index, ((int64_t[]){2, 5}), 2 * sizeof(int64_t));
    ck_assert_uint_eq(found->repeats, 4 * (64 - 37));
    ck_assert_ptr_null(haul_launch_finding(f.run.launch, 1));
    fixture_destroy(&f);
}
END_TEST

START_TEST(each_kind_can_be_ignored) {
    fixture f = fixture_create(two_faults, "sm_80", NULL);
    ck_assert_int_eq(fixture_launch(&f, (haul_check_options){0}), HAUL_ERROR_FINDINGS);
    ck_assert_uint_eq(haul_launch_finding_count(f.run.launch), 2);
    ASSERT_CONTAINS(haul_diag_text(f.diag), "global-race");
    ASSERT_CONTAINS(haul_diag_text(f.diag), "missing-wait");
    fixture_finding(&f, (haul_check_options){.ignore = 1 << HAUL_FINDING_MISSING_WAIT}, HAUL_FINDING_GLOBAL_RACE);
    fixture_launch_clean(&f, (haul_check_options){.ignore = UINT64_MAX});
    ck_assert_uint_eq(haul_launch_finding_count(f.run.launch), 0);
    fixture_destroy(&f);
}
END_TEST

/* Each has a fault of the kind `found`, at a place where one of the kind `ignored` comes first. Threads and blocks start in
 * order. */
static const struct {
    const char *target, *body;
    haul_finding_kind ignored, found;
} masked[] = {
    /* Earlier blocks' copies, from the same line, read it too. */
    {"sm_80",
     "block 1; grid(12)\n"
     "let copy = copy_async(s[0], y[0], 4) # other\n"
     "if block_id(0) == 11 { y[0] = 5.0 } # at\n"
     "wait(copy)",
     HAUL_FINDING_GLOBAL_RACE, HAUL_FINDING_MISSING_WAIT},
    /* So does another thread's. */
    {"sm_80",
     "block 2; grid(1)\n"
     "let copy = copy_async(s[4 * t], y[0], 4) # other\n"
     "if t == 1 { y[0] = 5.0 } # at\n"
     "wait(copy)",
     HAUL_FINDING_GLOBAL_RACE, HAUL_FINDING_MISSING_WAIT},
    /* Another thread's write comes between. */
    {"sm_80",
     "block 2; grid(1)\n"
     "if t == 0 { copy_async(s[0], y[0], 4) } # other\n"
     "barrier()\n"
     "if t == 1 { y[0] = 4.0 }\n"
     "barrier()\n"
     "if t == 0 { y[0] = 5.0 } # at\n"
     "commit(); wait_groups(0)",
     HAUL_FINDING_GLOBAL_RACE, HAUL_FINDING_MISSING_WAIT},
    {"sm_80",
     "block 2; grid(1)\n"
     "if t == 0 { copy_async(s[0], y[0], 4) } # other\n"
     "barrier()\n"
     "if t == 1 { copy_async(s[4], y[0], 4); commit(); wait_groups(0); s[0] = 4.0 }\n"
     "barrier()\n"
     "if t == 0 { y[8] = s[0] } # at\n"
     "commit(); wait_groups(0)",
     HAUL_FINDING_MISSING_BARRIER, HAUL_FINDING_MISSING_WAIT},
    {"sm_80",
     "block 2; grid(1)\n"
     "s[0] = 4.0 # other\n"
     "if t == 1 { wait(copy_async(s[0], y[0], 4)) } # at",
     HAUL_FINDING_SHARED_RACE, HAUL_FINDING_EARLY_REFILL},
    /* The copy follows only the last of many writes. */
    {"sm_80",
     "block 64; grid(1)\n"
     "s[0] = 4.0 # other\n"
     "warp_barrier()\n"
     "if t == 63 { wait(copy_async(s[0], y[0], 4)) } # at",
     HAUL_FINDING_SHARED_RACE, HAUL_FINDING_EARLY_REFILL},
    /* Racing writes that a later one follows count no more. */
    {"sm_90",
     "block 64; grid(1)\n"
     "s[0] = 0.0f32x4\n"
     "barrier()\n"
     "if t == 0 { s[0] = 1.0f32x4 } # other\n"
     "barrier()\n"
     "if t == 1 { wait(bulk_store(y[0], s[0], 4)) } # at",
     HAUL_FINDING_SHARED_RACE, HAUL_FINDING_PROXY_FENCE},
    /* Earlier blocks' reads stand for none that lacks a fence. */
    {"sm_90",
     "block 1; grid(3)\n"
     "s[0] = 0.0f32x4; fence_proxy()\n"
     "assert(\"it is there\", y[0] == 0.0) # other\n"
     "wait(bulk_store(y[0], s[0], 4, block_id(0) == 2)) # at",
     HAUL_FINDING_GLOBAL_RACE, HAUL_FINDING_PROXY_FENCE},
    /* In tensor memory, stores come between two warps' products. Relaxed atomics give the turns, and order nothing. */
    {"sm_100",
     "block 160; grid(1)\n"
     "shared tile: f32[128, 8] swizzle(32); shared turn: i32[1]\n"
     "let sums = tensor_memory(f32, 16); let right = transpose(slice(tile, 0, 16, 0), 0, 1)\n"
     "for k in 0..8 { if t < 128 { tile[t, k] = 1.0 } }\n"
     "if t == 0 { turn[0] = 0 }\n"
     "fence_proxy(); barrier()\n"
     "if warp_id() == 4 {\n"
     "    let token = tensor_mma(sums, tile, right, false) # other\n"
     "    warp_barrier(); atomic_store(turn[0], 1); wait(token)\n"
     "} else {\n"
     "    while atomic_load(turn[0]) == 0 {}\n"
     "    warp_barrier()\n"
     "    for column in 0..16 { store_cells(sums[32 * warp_id(), column], 1.0) }\n"
     "    named_barrier(1, 128)\n"
     "    if warp_id() == 0 { wait(tensor_mma(sums, tile, right, false)) } # at\n"
     "}",
     HAUL_FINDING_MISSING_WAIT, HAUL_FINDING_MISSING_BARRIER},
};

START_TEST(an_ignored_kind_hides_no_other) {
    char text[1024];
    snprintf(text, sizeof text,
             "haul 1\nkernel k(y: read_write f32[16] align(16)) {\nshared s: f32[8]; let t = thread_id(0)\n%s\n}",
             masked[_i].body);
    fixture f = fixture_create(text, masked[_i].target, NULL);
    const haul_finding *found = fixture_finding(&f, (haul_check_options){.ignore = 1 << masked[_i].ignored}, masked[_i].found);
    ck_assert_uint_eq(found->at.line, line_of(text, "# at"));
    ck_assert_uint_eq(found->other.line, line_of(text, "# other"));
    fixture_launch_clean(&f, (haul_check_options){.ignore = 1 << masked[_i].ignored | 1 << masked[_i].found});
    fixture_destroy(&f);
}
END_TEST

START_TEST(one_line_shows_both_a_race_and_a_missing_fence) {
    fixture f = fixture_create("haul 1\nkernel k(y: read_write f32[16] align(16)) { block 3; grid(1); shared s: f32[8]\n"
                               "atomic(s[0], 1.0, op=add)\n"
                               "if thread_id(0) == 2 { wait(bulk_store(y[0], s[0], 4)) } }",
                               "sm_90", NULL);
    ck_assert_int_eq(fixture_launch(&f, (haul_check_options){.ignore = 1 << HAUL_FINDING_UNINITIALIZED}), HAUL_ERROR_FINDINGS);
    ASSERT_CONTAINS(haul_diag_text(f.diag), "missing-barrier");
    ASSERT_CONTAINS(haul_diag_text(f.diag), "proxy-fence");
    fixture_destroy(&f);
}
END_TEST

START_TEST(a_fault_is_reported_whatever_the_options) {
    fixture f = fixture_create(
        "haul 1\nkernel k(y: write f32[64]) { block 32; grid(40); y[64 * block_id(0) + thread_id(0)] = 1.0 }", "sm_80", NULL);
    const haul_finding *found =
        fixture_finding(&f, (haul_check_options){.flags = HAUL_CHECK_OFF, .ignore = UINT64_MAX}, HAUL_FINDING_OUT_OF_BOUNDS);
    /* Every block is run, and the first is described however the workers share them. */
    ck_assert_uint_eq(found->repeats, 39);
    ck_assert_uint_eq(found->at.block[0], 1);
    fixture_destroy(&f);
}
END_TEST

START_TEST(an_index_undoes_the_layout) {
    static const char *const layouts[] = {"", "padding(3)", "swizzle(32)", "swizzle(64)", "swizzle(128)"};
    char text[512];
    snprintf(text, sizeof text,
             "haul 1\nkernel k(y: write f16[1], i: i32, j: i32, l: i32) {\n"
             "    block 1; grid(1)\n"
             "    shared tile: f16[3, 10, 128] %s\n"
             "    y[0] = tile[i, j, l]\n"
             "}",
             layouts[_i]);
    fixture f = fixture_create(text, "sm_80", NULL);
    uint64_t state = 1;
    for (int round = 0; round < 50; round++) {
        int64_t index[] = {(int64_t)(next_random(&state) % 3), (int64_t)(next_random(&state) % 10),
                           (int64_t)(next_random(&state) % 128)};
        for (int dim = 0; dim < 3; dim++) haul_launch_set_int(f.run.launch, (const char *[]){"i", "j", "l"}[dim], index[dim]);
        const haul_finding *found = fixture_finding(&f, (haul_check_options){0}, HAUL_FINDING_UNINITIALIZED);
        for (int dim = 0; dim < 3; dim++) ck_assert_int_eq(found->index[dim], index[dim]);
    }
    fixture_destroy(&f);
}
END_TEST

START_TEST(an_index_follows_the_strides) {
    fixture f = fixture_create("haul 1\nkernel k(y: write f32[?, ?]) { block 2; grid(1); y[2, 5] = 1.0 }", "sm_80", NULL);
    float *y = f.views[0];
    static const int64_t strides[][2] = {{9, 1}, {1, 4}, {-9, 1}, {2, -8}};
    for (int i = 0; i < COUNT_OF(strides); i++) {
        haul_launch_set_view(f.run.launch, "y", HAUL_F32, y + 100, 2, (int64_t[]){4, 7}, strides[i]);
        ASSERT_CONTAINS(fixture_finding(&f, (haul_check_options){0}, HAUL_FINDING_GLOBAL_RACE)->text, "y[2, 5] is written");
    }
    fixture_destroy(&f);
}
END_TEST

START_TEST(bad_options_are_refused) {
    fixture f = fixture_create(two_faults, "sm_80", NULL);
    ck_assert_int_eq(fixture_launch(&f, (haul_check_options){.flags = 64}), HAUL_ERROR_ARGUMENT);
    ASSERT_CONTAINS(haul_diag_text(f.diag), "0x40 is no flag");
    ck_assert_int_eq(fixture_launch(&f, (haul_check_options){.flags = HAUL_CHECK_TRACE, .trace_block = 6}), HAUL_ERROR_ARGUMENT);
    ASSERT_CONTAINS(haul_diag_text(f.diag), "trace_block is 6, but the grid has 6 blocks");
    haul_launch_set_checks(f.run.launch, &(haul_check_options){0});
    ASSERT_FAILS(haul_launch_run(f.run.launch, NULL, &diag), HAUL_ERROR_ARGUMENT, "size is 0");
    haul_launch_set_checks(f.run.launch, NULL);
    haul_launch_set_grid(f.run.launch, 1 << 30, 1 << 10, 1);
    ASSERT_FAILS(haul_launch_run(f.run.launch, NULL, &diag), HAUL_ERROR_LIMIT, "fewer than 2^32 blocks");
    ck_assert_str_eq(haul_launch_trace(NULL), "");
    ck_assert_ptr_null(haul_launch_bank_usage(f.run.launch, 0));
    fixture_destroy(&f);
}
END_TEST

START_TEST(the_step_limit_counts_a_block_s_trips) {
    fixture f = fixture_create("haul 1\nkernel k(y: write i32[?], n: i32) {\n block 10; grid(3)\n"
                               " for i in 0..n { y[10 * block_id(0) + thread_id(0)] = i }\n}",
                               "sm_80", NULL);
    haul_launch_set_int(f.run.launch, "n", 100);
    fixture_launch_clean(&f, (haul_check_options){.step_limit = 1010});
    ck_assert_uint_eq(fixture_finding(&f, (haul_check_options){.step_limit = 990}, HAUL_FINDING_STEP_LIMIT)->at.line, 4);
    fixture_destroy(&f);
}
END_TEST

/* The passes refuse a destination that may differ between lanes, so this one is made to differ after them. */
START_TEST(a_dma_needs_one_destination) {
    fixture f = fixture_create("haul 1\nkernel k(x: read f32[?]) {\n block 64; grid(1)\n shared tile: f32[256]\n"
                               " wait(gather_to_lds(tile[0], x[thread_id(0)], transfer=f32, flags=async))\n}",
                               "gfx942", NULL);
    fixture_launch_clean(&f, (haul_check_options){0});
    take_back(f.run.program);
    ASSERT_OK(hl_program_exchange_for_guarded(&f.run.program, &diag));
    HL_WALK (op, &f.run.program->unit.k->body) {
        if (op->code != HL_LDS_DMA) continue;
        hl_emitter e = hl_before(op);
        op->args[0] = hl_advance(&e, op->args[0], hl_binary_int(&e, HL_AND, hl_emit(&e, HL_LANE_ID, HAUL_I32, 0, NULL), 16));
    }
    haul_launch_destroy(f.run.launch);
    haul_function_destroy(f.run.function);
    f.run = run_load(f.run.device, f.run.program);
    haul_launch_set_view(f.run.launch, "x", HAUL_F32, f.views[0], 1, (int64_t[]){FIXTURE_LENGTH}, NULL);
    ASSERT_CONTAINS(fixture_finding(&f, (haul_check_options){0}, HAUL_FINDING_COPY_RULE)->text,
                    "case.haul:5: copy-rule: tile[4] is lane 16's destination, but not lane 0's");
    fixture_destroy(&f);
}
END_TEST

static const char ring[] = "haul 1\n"
                           "const stages = 2\n"
                           "kernel k(x: read f32[?] rows_aligned(16), y: write f32[?]) {\n"
                           "    block 64; grid(2)\n"
                           "    shared ring: f32[stages, 64]\n"
                           "    let t = thread_id(0)\n"
                           "    static for s in 0..stages - 1 { copy_async(ring[s, t], x[t], 1); commit() }\n"
                           "    for k in 0..4 + 4 * block_id(0) {\n"
                           "        copy_async(ring[(k + stages - 1) % stages, t], x[t], 1); commit()\n"
                           "        wait_groups(stages - 1)\n"
                           "        assert(\"it has landed\", ring[k % stages, t] == convert(f32, t))\n"
                           "        barrier()\n"
                           "    }\n"
                           "}\n";

static int deepest(const char *trace) {
    static const char key[] = "\"in flight\": ";
    long depth = 0;
    for (const char *at = trace; (at = strstr(at, key)); at++)
        if (strtol(at + strlen(key), NULL, 10) > depth) depth = strtol(at + strlen(key), NULL, 10);
    return (int)depth;
}

START_TEST(the_trace_shows_the_pipeline_s_depth) {
    int stages = 2 + _i / 2 * 2, warps = _i % 2 ? 1 : 2;
    fixture f = fixture_create(ring, _i % 2 ? "gfx942" : "sm_80", stages == 2 ? "stages=2" : "stages=4");
    fixture_launch_clean(&f, (haul_check_options){0});
    ck_assert_str_eq(haul_launch_trace(f.run.launch), "");
    fixture_launch_clean(&f, (haul_check_options){.flags = HAUL_CHECK_TRACE, .trace_block = 1});
    const char *trace = haul_launch_trace(f.run.launch);
    ASSERT_CONTAINS(trace, "k, block 1");
    ck_assert_int_eq(count_of(trace, "\"ph\": \"b\""), warps * (8 + stages - 1));
    ck_assert_int_eq(count_of(trace, "\"ph\": \"e\""), warps * (8 + stages - 1));
    ck_assert_int_eq(count_of(trace, "\"barrier:12\""), warps * 8);
    ck_assert_int_eq(count_of(trace, stages == 2 ? "\"pending\": 1" : "\"pending\": 3"), warps * 8);
    ck_assert_int_eq(deepest(trace), stages);
    ck_assert_int_eq(count_of(trace, "\"array\": \"ring\", \"element\": \"ring[1, 0]\""), 8 / stages + (stages > 2));
    ck_assert_int_eq(count_of(trace, "{"), count_of(trace, "}"));
    fixture_destroy(&f);
}
END_TEST

START_TEST(bank_conflicts_are_counted_by_line) {
    static const char text[] = "haul 1\n"
                               "kernel k(y: write f32[?]) {\n"
                               "    block 64; grid(2)\n"
                               "    shared plain: f32[64, 32]\n"
                               "    shared padded: f32[64, 32] padding(1)\n"
                               "    shared swizzled: f32[64, 32] swizzle(128)\n"
                               "    let t = thread_id(0)\n"
                               "    plain[t / 32, t % 32] = 1.0\n"
                               "    plain[t, 0] = 1.0\n"
                               "    padded[t, 0] = 1.0\n"
                               "    y[t] = plain[0, 0]\n"
                               "    plain[t, 0] = splat(1.0, 4)\n"
                               "    swizzled[t, 0] = splat(1.0, 4)\n"
                               "    for i in 0..t % 2 + 1 { if (t + i) % 2 == 0 { plain[t, 1] = 1.0 } }\n"
                               "}\n";
    /* For each 32 lanes. The loop stores from the even lanes on its first trip, and from the odd ones on its second. */
    static const struct {
        uint32_t line, accesses, conflicts;
    } expected[] = {{8, 1, 0}, {9, 1, 31}, {10, 1, 0}, {11, 1, 0}, {12, 1, 4 * 7}, {13, 1, 0}, {14, 2, 2 * 15}};
    fixture f = fixture_create(text, _i ? "gfx942" : "sm_80", NULL);
    fixture_launch_clean(&f, (haul_check_options){.flags = HAUL_CHECK_OFF | HAUL_CHECK_BANK_CONFLICTS, .seed = 5});
    for (int i = 0; i < COUNT_OF(expected); i++) {
        const haul_bank_usage *usage = haul_launch_bank_usage(f.run.launch, i);
        ck_assert_ptr_nonnull(usage);
        ck_assert_uint_eq(usage->line, expected[i].line);
        ck_assert_uint_eq(usage->accesses, expected[i].accesses * (_i ? 2 : 4));
        ck_assert_uint_eq(usage->conflicts, expected[i].conflicts * 4);
    }
    ck_assert_ptr_null(haul_launch_bank_usage(f.run.launch, COUNT_OF(expected)));
    fixture_destroy(&f);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_finding_names_everything);
    tcase_add_test(tests, each_kind_can_be_ignored);
    tcase_add_loop_test(tests, an_ignored_kind_hides_no_other, 0, COUNT_OF(masked));
    tcase_add_test(tests, one_line_shows_both_a_race_and_a_missing_fence);
    tcase_add_test(tests, a_fault_is_reported_whatever_the_options);
    tcase_add_loop_test(tests, an_index_undoes_the_layout, 0, 5);
    tcase_add_test(tests, an_index_follows_the_strides);
    tcase_add_test(tests, bad_options_are_refused);
    tcase_add_test(tests, the_step_limit_counts_a_block_s_trips);
    tcase_add_test(tests, a_dma_needs_one_destination);
    tcase_add_loop_test(tests, the_trace_shows_the_pipeline_s_depth, 0, 4);
    tcase_add_loop_test(tests, bank_conflicts_are_counted_by_line, 0, 2);
}
