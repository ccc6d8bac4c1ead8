/* Candidates that spill or cannot be resident, by the word of haul's report or of the driver. */
#include "tune/fixture.h"

#include <stdlib.h>

static uint32_t runs_of(haul_tuner *tuner) { return haul_tuner_station(tuner, 0)->runs; }

static haul_tuner *searched(uint32_t flags) {
    haul_tuner *tuner = knobs_tuner("cuda", (haul_tune_options){.flags = flags}, VALUES(320, 1024), VALUES(48, 32, 24));
    ASSERT_OK(haul_tuner_run(tuner, &diag));
    return tuner;
}

START_TEST(what_spills_or_has_no_room_is_not_run) {
    haul_tuner *tuner = searched(_i ? HAUL_TUNE_IN_PROCESS : 0);
    assert_trial(tuner, "threads=320 registers=32", HAUL_OUTCOME_TIMED, NULL);
    const haul_trial_info *spills = assert_trial(tuner, "threads=320 registers=24", HAUL_OUTCOME_DROPPED,
                                                 "it spills: a thread takes 128 bytes of local memory");
    assert_trial(tuner, "threads=1024 registers=48", HAUL_OUTCOME_DROPPED, "it cannot be resident");
    ck_assert(spills->ms == 0 && !spills->is_validated);
    ck_assert_uint_eq(runs_of(tuner), 2);
    shell(
        0,
        "head -1 records/* | grep -qx 'haul tuning record 1' && grep -q 'dropped.registers=24 threads=320.*it spills' records/*");
    haul_tuner_destroy(tuner);
}
END_TEST

START_TEST(a_drop_is_recalled_unless_all_are_to_be_timed) {
    haul_tuner_destroy(searched(0));
    haul_tuner *tuner = searched(0);
    ck_assert(assert_trial(tuner, "threads=320 registers=24", HAUL_OUTCOME_DROPPED, "it spills")->is_recalled);
    haul_tuner_destroy(tuner);
    tuner = searched(HAUL_TUNE_NO_DROPS);
    assert_trial(tuner, "threads=320 registers=24", HAUL_OUTCOME_TIMED, NULL);
    ck_assert_uint_eq(runs_of(tuner), 4);
    haul_tuner_destroy(tuner);
}
END_TEST

START_TEST(a_candidate_that_is_asked_for_is_timed) {
    haul_tuner *tuner = searched(0);
    for (int64_t threads = 320; threads <= 352; threads += 32) {
        haul_trial *trial = NULL;
        ASSERT_OK(haul_tuner_propose(tuner, (int64_t[]){threads, 24}, &trial, &diag));
        ASSERT_OK(haul_tuner_evaluate(tuner, trial, &diag));
        ck_assert_uint_eq(haul_trial_get_info(trial)->outcome, HAUL_OUTCOME_TIMED);
    }
    haul_tuner_destroy(tuner);
}
END_TEST

START_TEST(a_dropped_candidate_can_be_told_its_time) {
    haul_tuner *tuner = searched(0);
    haul_trial *trial = NULL;
    ASSERT_OK(haul_tuner_propose(tuner, (int64_t[]){320, 24}, &trial, &diag));
    ASSERT_OK(haul_tuner_tell(tuner, trial, 0.25, NULL, &diag));
    ck_assert_str_eq(best_of(tuner)->label, "threads=320 registers=24");
    ck_assert(best_of(tuner)->ms == 0.25 && !best_of(tuner)->is_validated);
    haul_tuner_destroy(tuner);
}
END_TEST

/* The second round has a pass from the record, which spilled too. */
START_TEST(if_all_spill_all_are_timed) {
    for (int count = 1; count <= 3; count += 2) {
        haul_tuner *tuner = knobs_tuner("cuda", (haul_tune_options){0}, (int64_t[]){64, 128, 320}, count, VALUES(24));
        ASSERT_OK(haul_tuner_run(tuner, &diag));
        ck_assert_str_eq(best_of(tuner)->label, count == 1 ? "threads=64 registers=24" : "threads=320 registers=24");
        haul_tuner_destroy(tuner);
    }
}
END_TEST

START_TEST(a_local_array_is_no_spill) {
    haul_tuner *tuner = knobs_tuner("cuda", (haul_tune_options){0}, VALUES(320), VALUES(48, 24));
    haul_tuner_add_param(tuner, "spare", VALUES(16));
    ASSERT_OK(haul_tuner_run(tuner, &diag));
    assert_trial(tuner, "threads=320 registers=24 spare=16", HAUL_OUTCOME_TIMED, NULL);
    haul_tuner_destroy(tuner);
}
END_TEST

static haul_status count_call(void *calls, const haul_trial *trial, const haul_program *program, double *out_ms) {
    (void)trial, (void)program;
    *out_ms = ++*(int *)calls;
    return HAUL_OK;
}

START_TEST(tiles_that_must_spill_are_dropped_without_a_driver) {
    static const char text[] = "haul 1\nconst rows = 8\nkernel k(y: read_write f32[?, ?]) { block 32; max_registers 32; grid(1)\n"
                               "store_tile(y[1, 0], read_tile(y[0, 0], rows, 32) * 2.0) }";
    int calls = 0;
    haul_tuner *tuner = bare_tuner(open_device("cpu:sm_80"), (haul_tune_options){0});
    haul_tuner_add_param(tuner, "rows", VALUES(8, 40, 4));
    haul_tuner_set_make(tuner, make_scale, (void *)text);
    haul_tuner_set_measure(tuner, count_call, &calls);
    ASSERT_OK(haul_tuner_run(tuner, &diag));
    assert_trial(tuner, "rows=40", HAUL_OUTCOME_DROPPED, "the kernel will spill, since tiles take 40 of a thread's 32 registers");
    ck_assert_int_eq(calls, 2);
    haul_tuner_destroy(tuner);
}
END_TEST

START_TEST(the_command_says_what_it_dropped) {
#define TUNE "haul tune knobs.haul --device cuda --shape y=1 -D registers=48,24 "
    printed p = shell(0, TUNE);
    ASSERT_CONTAINS(p.out, "dropped: it spills");
    ASSERT_CONTAINS(p.out, "1 spilled or could not be resident; --no-drops times those too.");
    ASSERT_CONTAINS(shell(0, TUNE "--csv -").out, ",24,dropped,,0,false,true,\"it spills");
    ASSERT_CONTAINS(shell(0, TUNE "--no-drops").out, "2 of 2 candidates passed");
}
END_TEST

void add_tests(TCase *tests) {
    prepare_for_tuning(tests);
    tcase_add_checked_fixture(tests, use_timing_fake, NULL);
    tcase_add_loop_test(tests, what_spills_or_has_no_room_is_not_run, 0, 2);
    tcase_add_test(tests, a_drop_is_recalled_unless_all_are_to_be_timed);
    tcase_add_test(tests, a_candidate_that_is_asked_for_is_timed);
    tcase_add_test(tests, a_dropped_candidate_can_be_told_its_time);
    tcase_add_test(tests, if_all_spill_all_are_timed);
    tcase_add_test(tests, a_local_array_is_no_spill);
    tcase_add_test(tests, tiles_that_must_spill_are_dropped_without_a_driver);
    tcase_add_test(tests, the_command_says_what_it_dropped);
}
