/* The search that learns. Most of these ask and tell with no kernel, so that hundreds of trials cost little. */
#include "tune/fixture.h"
#include "tune/tuner.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 16, MOST_ASKED = 128 };

/* A bowl over a, b and c, of which the side past its bottom fails. `order` is a method, and only one is good. */
static double bowl_ms(const int64_t *v) {
    if (v[0] + v[1] > 20) return NAN;
    return (1 + (pow((double)v[0] - 11, 2) + pow((double)v[1] - 9, 2) + pow((double)v[2] - 4, 2)) / 30) * (v[3] == 2 ? 1 : 1.3);
}

static haul_tuner *bowl_tuner(haul_tune_options options) {
    haul_tuner *tuner = bare_tuner(open_device("cpu"), options);
    int64_t values[SIDE];
    for (int i = 0; i < SIDE; i++) values[i] = i * 7 % SIDE;
    for (int i = 0; i < 3; i++) haul_tuner_add_param(tuner, (char[]){(char)('a' + i), 0}, values, SIDE);
    haul_tuner_add_param(tuner, "order", VALUES(0, 1, 2, 3));
    return tuner;
}

static haul_trial *ask(haul_tuner *tuner) {
    haul_trial *trial = NULL;
    ASSERT_OK(haul_tuner_ask(tuner, &trial, &diag));
    return trial;
}

static void tell(haul_tuner *tuner, haul_trial *trial) {
    double ms = bowl_ms(haul_trial_get_info(trial)->values);
    ASSERT_OK(haul_tuner_tell(tuner, trial, ms, isnan(ms) ? "too large" : NULL, &diag));
}

/* Asks for `batch` at a time, and tells them last first. Returns a hash of all that the search has taken, in order. */
static uint64_t search(haul_tuner *tuner, int batch, int *out_asked) {
    haul_trial *out[MOST_ASKED];
    for (int count = batch; count == batch; *out_asked += count) {
        for (count = 0; count < batch && (out[count] = ask(tuner));) count++;
        for (int i = count; i-- > 0;) tell(tuner, out[i]);
    }
    uint64_t hash = 0;
    for (uint32_t i = 0; i < tuner->history_count; i++)
        hash = 31 * hash + hl_space_index(&tuner->space, tuner->history[i]->values);
    return hash;
}

static uint64_t sequence(haul_tune_options options, int batch, int expected_asks) {
    haul_tuner *tuner = bowl_tuner(options);
    int asked = 0;
    uint64_t hash = search(tuner, batch, &asked);
    ck_assert_int_eq(asked, expected_asks);
    haul_tuner_destroy(tuner);
    return hash;
}

/* Of the 16,384 candidates, 5 are within 5% of the best. At random, 90 trials would meet one with a chance of 3%. */
START_TEST(it_comes_close_in_few_trials) {
    haul_tuner *tuner = bowl_tuner((haul_tune_options){.flags = HAUL_TUNE_NO_RECORD, .seed = (uint64_t)_i, .max_trials = 90});
    haul_trial *trial = ask(tuner);
    ck_assert_str_eq(haul_trial_get_info(trial)->label, "a=0 b=0 c=0 order=0");
    for (; trial && !(bowl_ms(trial->values) <= 1.05); trial = ask(tuner)) tell(tuner, trial);
    ck_assert_ptr_nonnull(trial);
    haul_tuner_destroy(tuner);
}
END_TEST

START_TEST(the_seed_decides_and_the_order_of_results_does_not) {
    haul_tune_options options = {.flags = HAUL_TUNE_NO_RECORD, .seed = 1, .max_trials = 24, .ahead = 5};
    uint64_t one_by_one = sequence(options, 1, 24);
    ck_assert_uint_eq(sequence(options, 5, 24), one_by_one);
    options.seed++;
    ck_assert_uint_ne(sequence(options, 1, 24), one_by_one);
}
END_TEST

START_TEST(a_search_that_resumes_takes_what_it_would_have) {
    uint64_t whole = sequence((haul_tune_options){.flags = HAUL_TUNE_NO_RECORD, .max_trials = 26}, 1, 26);
    sequence((haul_tune_options){.max_trials = 18}, 1, 18);
    ck_assert_uint_eq(sequence((haul_tune_options){.max_trials = 26}, 1, 8), whole);
}
END_TEST

static int measured;

static haul_status rise_or_fall(void *sign, const haul_trial *trial, const haul_program *program, double *out_ms) {
    (void)program;
    measured++;
    *out_ms = *(int *)sign * (double)(trial->values[0] + 4 * trial->values[1]) + (*(int *)sign < 0 ? 2000 : 0);
    return HAUL_OK;
}

/* The second round has other data, so it tries each leader again, and now ranks them the other way round. */
START_TEST(a_time_that_is_taken_again_does_not_divert_it) {
    for (int round = 0; round < 3; round++) {
        haul_tune_options options = {.flags = HAUL_TUNE_IN_PROCESS, .max_trials = 7, .ahead = 1};
        haul_tuner *tuner = knobs_tuner("cuda", options, VALUES(32, 64, 96, 128, 160, 192), VALUES(40, 48, 56, 64, 72));
        haul_tuner_set_view(tuner, "y", HAUL_F32, (float[]){round > 0}, 1, (int64_t[]){1}, NULL);
        haul_tuner_expect(tuner, "y", (float[]){round > 0}, 0, 0);
        int sign = round ? -1 : 1;
        haul_tuner_set_measure(tuner, rise_or_fall, &sign);
        measured = 0;
        ASSERT_OK(haul_tuner_run(tuner, &diag));
        ck_assert_int_eq(measured, round < 2 ? 7 : 0);
        haul_tuner_destroy(tuner);
    }
}
END_TEST

static int32_t is_a_third(void *context, const haul_trial *trial) {
    (void)context;
    return (haul_trial_value(trial, "a") + haul_trial_value(trial, "b")) % 3 == 0;
}

START_TEST(a_large_budget_tries_each_allowed_candidate_once) {
    haul_tuner *tuner = bare_tuner(open_device("cpu"), (haul_tune_options){.flags = HAUL_TUNE_NO_RECORD, .budget_ms = 600000});
    haul_tuner_add_param(tuner, "a", VALUES(9, 10, 11, 12, 13, 14, 9));
    haul_tuner_add_param(tuner, "b", VALUES(6, 7, 8, 9, 10, 11));
    haul_tuner_add_param(tuner, "c", VALUES(4));
    haul_tuner_add_param(tuner, "order", VALUES(1, 2));
    haul_tuner_set_constraint(tuner, is_a_third, NULL);
    haul_trial *own = NULL;
    for (int64_t a = 0; a <= 12; a += 12) {
        ASSERT_OK(haul_tuner_propose(tuner, (int64_t[]){a, 6, 4, 2}, &own, &diag));
        tell(tuner, own);
    }
    int asked = 0;
    search(tuner, 1, &asked);
    ck_assert_int_eq(asked, 6 * 6 * 2 / 3 - 1);
    haul_tuner_destroy(tuner);
}
END_TEST

START_TEST(a_space_may_be_vast_or_a_point_and_its_times_all_alike) {
    static int64_t values[1 << 15];
    for (int i = 0; i < COUNT_OF(values); i++) values[i] = -i;
    for (int axes = 0; axes <= 4; axes += 4) {
        haul_tuner *tuner = bare_tuner(open_device("cpu"), (haul_tune_options){.flags = HAUL_TUNE_NO_RECORD, .max_trials = 16});
        for (int i = 0; i < axes; i++) haul_tuner_add_param(tuner, (char[]){(char)('a' + i), 0}, values, COUNT_OF(values));
        for (haul_trial *trial; (trial = ask(tuner));) ASSERT_OK(haul_tuner_tell(tuner, trial, 0, NULL, &diag));
        ck_assert_uint_eq(haul_tuner_trial_count(tuner), axes ? 16 : 1);
        haul_tuner_destroy(tuner);
    }
}
END_TEST

/* A jit's candidates are a list, which here is in no useful order. At random, 40 of the 600 would hold the best once in 15. */
START_TEST(it_learns_from_the_names_in_a_list) {
    static char texts[600][48];
    const char *settings[COUNT_OF(texts)];
    for (int i = 0; i < COUNT_OF(texts); i++) {
        int at = i * 257 % COUNT_OF(texts);
        snprintf(texts[i], sizeof texts[i], "m=%d n=%d%s", 8 * (at % 20), at / 20 % 10,
                 (const char *[]){"", " t=f16", " t=f32"}[at / 200]);
        settings[i] = texts[i];
    }
    haul_tuner *tuner = bare_tuner(open_device("cpu"), (haul_tune_options){.flags = HAUL_TUNE_NO_RECORD, .max_trials = 40});
    hl_tuner_list_settings(tuner, settings, COUNT_OF(settings));
    for (haul_trial *trial; (trial = ask(tuner));) {
        char *rest = NULL;
        double m = strtod(trial->info.label + 2, &rest), n = strtod(rest + 3, &rest);
        ASSERT_OK(haul_tuner_tell(tuner, trial, 1 + fabs(m - 104) / 64 + fabs(n - 3) / 4 + !strstr(rest, "f16"), NULL, &diag));
    }
    ck_assert_str_eq(best_of(tuner)->label, "m=104 n=3 t=f16");
    haul_tuner_destroy(tuner);
}
END_TEST

START_TEST(a_flag_keeps_the_plain_order_on_a_budget) {
    haul_tuner *tuner = bowl_tuner((haul_tune_options){.flags = HAUL_TUNE_IN_ORDER, .max_trials = 3});
    for (int order = 0; order < 3; order++) ck_assert_uint_eq(hl_space_index(&tuner->space, ask(tuner)->values), order);
    ck_assert_ptr_null(ask(tuner));
    haul_tuner_destroy(tuner);
    haul_tune_options both = {sizeof both, .flags = HAUL_TUNE_IN_ORDER | HAUL_TUNE_RANDOM}, far = {sizeof far, .ahead = 1025};
    ASSERT_FAILS(haul_tuner_create("k", open_device("cpu"), &both, &tuner, &diag), HAUL_ERROR_ARGUMENT,
                 "HAUL_TUNE_RANDOM and HAUL_TUNE_IN_ORDER exclude each other");
    ASSERT_FAILS(haul_tuner_create("k", open_device("cpu"), &far, &tuner, &diag), HAUL_ERROR_ARGUMENT, "may be 1024 at most");
}
END_TEST

START_TEST(the_command_learns_on_a_budget_and_resumes) {
#define TUNE \
    "haul tune knobs.haul --device cuda --shape y=1 -D threads=32,96,160,224,320,416,512,640 -D registers=40,48,56,64,72 "
    ASSERT_CONTAINS(shell(0, TUNE "--trials 14 --ahead 1").out, "best: -D registers=48 -D threads=320");
    ASSERT_CONTAINS(shell(0, TUNE "--trials 14 --ahead 1 -j 1").out, "14 came from the record");
    ASSERT_CONTAINS(shell(0, TUNE "--trials 2 --in-order --no-record").out, "best: -D registers=40 -D threads=96");
    ASSERT_CONTAINS(shell(2, TUNE "--in-order --random").err, "exclude each other");
}
END_TEST

void add_tests(TCase *tests) {
    prepare_for_tuning(tests);
    tcase_add_checked_fixture(tests, use_timing_fake, NULL);
    tcase_add_loop_test(tests, it_comes_close_in_few_trials, 0, 3);
    tcase_add_test(tests, the_seed_decides_and_the_order_of_results_does_not);
    tcase_add_test(tests, a_search_that_resumes_takes_what_it_would_have);
    tcase_add_test(tests, a_time_that_is_taken_again_does_not_divert_it);
    tcase_add_test(tests, a_large_budget_tries_each_allowed_candidate_once);
    tcase_add_test(tests, a_space_may_be_vast_or_a_point_and_its_times_all_alike);
    tcase_add_test(tests, it_learns_from_the_names_in_a_list);
    tcase_add_test(tests, a_flag_keeps_the_plain_order_on_a_budget);
    tcase_add_test(tests, the_command_learns_on_a_budget_and_resumes);
}
