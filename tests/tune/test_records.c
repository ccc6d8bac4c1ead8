/* What a tuner keeps on disk, and takes from there. */
#include "support/kernel_text.h"
#include "tune/fixture.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static int measured;

static haul_status by_threads(void *context, const haul_trial *trial, const haul_program *program, double *out_ms) {
    (void)context, (void)program;
    measured++;
    *out_ms = 256.0 / (double)haul_trial_value(trial, "threads");
    return HAUL_OK;
}

static haul_tuner *recording(const char *device, haul_tune_options options) {
    haul_tuner *tuner = scale_tuner(open_device(device), options, VALUES(32, 64, 128), VALUES(SOUND, FIRST_HALF));
    haul_tuner_set_measure(tuner, by_threads, NULL);
    return tuner;
}

/* Runs a search, and returns how many candidates it had to measure. `out_path` may be NULL. */
static int search(const char *device, haul_tune_options options, char **out_path) {
    haul_tuner *tuner = recording(device, options);
    measured = 0;
    ASSERT_OK(haul_tuner_run(tuner, &diag));
    if (out_path) *out_path = strdup(haul_tuner_record_path(tuner));
    haul_tuner_destroy(tuner);
    return measured;
}

START_TEST(a_search_resumes_for_the_same_device_and_problem) {
    ck_assert_int_eq(search("cpu:sm_80", (haul_tune_options){.flags = HAUL_TUNE_IN_ORDER, .max_trials = 2}, NULL), 1);
    ck_assert_int_eq(search("cpu:sm_80", (haul_tune_options){0}, NULL), 2);
    ck_assert_int_eq(search("cpu:sm_80", (haul_tune_options){0}, NULL), 0);
    ck_assert_int_eq(search("cpu:sm_80", (haul_tune_options){.flags = HAUL_TUNE_FRESH}, NULL), 3);
    ck_assert_int_eq(search("cpu:sm_80", (haul_tune_options){.problem = "../another"}, NULL), 3);
    ck_assert_int_eq(search("cpu:gfx942", (haul_tune_options){0}, NULL), 3);
    shell(0, "test \"$(ls -A)\" = records && test $(ls records | wc -l) = 3");
}
END_TEST

static void assert_winner_is_recalled(void) {
    haul_tuner *tuner = recording("cpu:sm_80", (haul_tune_options){0});
    const haul_trial_info *best = best_of(tuner);
    ck_assert_str_eq(best->label, "threads=128 flaw=0");
    ck_assert(best->is_recalled && best->ms == 2);
    haul_tuner_destroy(tuner);
}

START_TEST(the_winner_needs_no_run) {
    search("cpu:sm_80", (haul_tune_options){0}, NULL);
    assert_winner_is_recalled();
}
END_TEST

START_TEST(a_record_that_was_cut_short_loses_one_line) {
    char *path = NULL;
    size_t size = 0;
    search("cpu:sm_80", (haul_tune_options){0}, &path);
    char *text = read_file(path, &size);
    write_file(path, text, (size_t)(strstr(text, "flaw=0 threads=128") - text));
    ck_assert_int_eq(search("cpu:sm_80", (haul_tune_options){0}, NULL), 1);
    ck_assert_int_eq(search("cpu:sm_80", (haul_tune_options){0}, NULL), 0);
    free(text);
    free(path);
}
END_TEST

START_TEST(a_later_format_is_refused_and_left_whole) {
    char *path = NULL;
    search("cpu:sm_80", (haul_tune_options){0}, &path);
    write_text(path, "haul tuning record 2\n");
    haul_tuner *tuner = recording("cpu:sm_80", (haul_tune_options){0});
    ASSERT_FAILS(haul_tuner_run(tuner, &diag), HAUL_ERROR_UNSUPPORTED, "has format 2");
    char *text = read_file(path, NULL);
    ck_assert_str_eq(text, "haul tuning record 2\n");
    haul_tuner_destroy(tuner);
    free(text);
    free(path);
}
END_TEST

START_TEST(a_record_outlasts_an_editor) {
    search("cpu:sm_80", (haul_tune_options){0}, NULL);
    shell(0, "grep -qx '# argument x f32 shape 256 strides 1' records/* && sed -i 's/[[:space:]]*$/\\r/' records/*");
    haul_tuner *tuner = recording("cpu:sm_80", (haul_tune_options){0});
    ASSERT_OK(haul_tuner_run(tuner, &diag));
    for (uint32_t rank = 0; rank < 6; rank++) ck_assert(haul_trial_get_info(haul_tuner_trial(tuner, rank))->is_recalled);
    haul_tuner_destroy(tuner);
}
END_TEST

START_TEST(the_order_of_the_parameters_and_the_spelling_of_a_scalar_do_not_matter) {
    search("cpu:sm_80", (haul_tune_options){0}, NULL);
    haul_tuner *tuner = bare_tuner(open_device("cpu:sm_80"), (haul_tune_options){0});
    haul_tuner_add_param(tuner, "flaw", VALUES(SOUND));
    haul_tuner_add_param(tuner, "threads", VALUES(128, 32));
    haul_tuner_set_make(tuner, make_scale, NULL);
    haul_tuner_set_measure(tuner, by_threads, NULL);
    set_scale_problem(tuner, LENGTH, 3);
    haul_tuner_set_int(tuner, "alpha", 3);
    ck_assert_str_eq(best_of(tuner)->label, "flaw=0 threads=128");
    haul_tuner_destroy(tuner);
}
END_TEST

static haul_trial *proposed(haul_tuner *tuner, int64_t threads, int64_t flaw) {
    haul_trial *trial = NULL;
    ASSERT_OK(haul_tuner_propose(tuner, (int64_t[]){threads, flaw}, &trial, &diag));
    return trial;
}

START_TEST(a_time_that_was_told_does_not_win_unvalidated) {
    haul_tuner *tuner = recording("cpu:sm_80", (haul_tune_options){0});
    ASSERT_OK(haul_tuner_tell(tuner, proposed(tuner, 32, FIRST_HALF), 0.1, NULL, &diag));
    ASSERT_OK(haul_tuner_tell(tuner, proposed(tuner, 64, FIRST_HALF), 100, NULL, &diag));
    haul_tuner_destroy(tuner);

    tuner = recording("cpu:sm_80", (haul_tune_options){0});
    ck_assert(best_of(tuner)->ms == 0.1 && !best_of(tuner)->is_validated);
    ASSERT_OK(haul_tuner_run(tuner, &diag));
    ck_assert(best_of(tuner)->ms == 2 && best_of(tuner)->is_validated);
    assert_trial(tuner, "threads=32 flaw=1", HAUL_OUTCOME_WRONG, NULL);
    ck_assert(!assert_trial(tuner, "threads=64 flaw=1", HAUL_OUTCOME_TIMED, NULL)->is_validated);
    ASSERT_OK(haul_tuner_evaluate(tuner, proposed(tuner, 64, FIRST_HALF), &diag));
    assert_trial(tuner, "threads=64 flaw=1", HAUL_OUTCOME_WRONG, NULL);
    haul_tuner_destroy(tuner);
}
END_TEST

START_TEST(a_pass_does_not_win_against_other_expected_results) {
    search("cpu:sm_80", (haul_tune_options){0}, NULL);
    haul_tuner *tuner = recording("cpu:sm_80", (haul_tune_options){0});
    set_scale_problem(tuner, LENGTH, 4);
    ASSERT_FAILS(haul_tuner_run(tuner, &diag), HAUL_ERROR_KERNEL, "none of the 6 candidates");
    haul_tuner_destroy(tuner);
    /* The first results are still there, and are the newest again for a tuner that only looks the winner up. */
    ck_assert_int_eq(search("cpu:sm_80", (haul_tune_options){0}, NULL), 0);
    tuner = recording("cpu:sm_80", (haul_tune_options){0});
    haul_tuner_set_view(tuner, "y", HAUL_F32, NULL, 1, (int64_t[]){LENGTH}, NULL);
    ck_assert(best_of(tuner)->ms == 2);
    haul_tuner_destroy(tuner);
}
END_TEST

START_TEST(other_data_costs_only_the_winner) {
    search("cpu:sm_80", (haul_tune_options){0}, NULL);
    haul_tuner *tuner = recording("cpu:sm_80", (haul_tune_options){0});
    const float zeros[LENGTH] = {0};
    haul_tuner_set_view(tuner, "x", HAUL_F32, zeros, 1, (int64_t[]){LENGTH}, NULL);
    haul_tuner_expect(tuner, "y", zeros, 0, 0);
    measured = 0;
    ASSERT_OK(haul_tuner_run(tuner, &diag));
    ck_assert_int_eq(measured, 1);
    ck_assert(best_of(tuner)->ms == 2 && !best_of(tuner)->is_recalled);
    haul_tuner_destroy(tuner);
}
END_TEST

START_TEST(a_proposed_winner_is_found_though_it_is_not_listed) {
    haul_tuner *tuner = recording("cpu:sm_80", (haul_tune_options){0});
    ASSERT_OK(haul_tuner_evaluate(tuner, proposed(tuner, 256, SOUND), &diag));
    haul_tuner_destroy(tuner);
    tuner = recording("cpu:sm_80", (haul_tune_options){0});
    ck_assert_str_eq(best_of(tuner)->label, "threads=256 flaw=0");
    haul_tuner_destroy(tuner);
}
END_TEST

START_TEST(other_words_for_the_same_code_keep_its_results) {
    search("cpu:sm_80", (haul_tune_options){0}, NULL);
    haul_tuner *tuner = recording("cpu:sm_80", (haul_tune_options){0});
    char *text = strdup(scale_text), *at = strstr(text, "value");
    ck_assert_ptr_nonnull(at);
    for (; at; at = strstr(at, "value")) *at = 'V';
    haul_tuner_set_make(tuner, make_scale, text);
    measured = 0;
    ASSERT_OK(haul_tuner_run(tuner, &diag));
    ck_assert_int_eq(measured, 0);
    haul_tuner_destroy(tuner);
    free(text);
}
END_TEST

/* The folder holds what each released version wrote for this search. Never change or remove one. */
START_TEST(the_records_of_earlier_versions_still_serve) {
    shell(0, "cp -r '%s/tests/tune/records/0.1' records", HAUL_SOURCE_DIR);
    assert_winner_is_recalled();
    /* A later version tries the winner again. */
    ck_assert_int_eq(search("cpu:sm_80", (haul_tune_options){0}, NULL), strcmp(haul_version(), "0.1.0") != 0);
}
END_TEST

void add_tests(TCase *tests) {
    prepare_for_tuning(tests);
    tcase_add_test(tests, a_search_resumes_for_the_same_device_and_problem);
    tcase_add_test(tests, the_winner_needs_no_run);
    tcase_add_test(tests, a_record_that_was_cut_short_loses_one_line);
    tcase_add_test(tests, a_later_format_is_refused_and_left_whole);
    tcase_add_test(tests, a_record_outlasts_an_editor);
    tcase_add_test(tests, the_order_of_the_parameters_and_the_spelling_of_a_scalar_do_not_matter);
    tcase_add_test(tests, a_time_that_was_told_does_not_win_unvalidated);
    tcase_add_test(tests, a_pass_does_not_win_against_other_expected_results);
    tcase_add_test(tests, other_data_costs_only_the_winner);
    tcase_add_test(tests, a_proposed_winner_is_found_though_it_is_not_listed);
    tcase_add_test(tests, other_words_for_the_same_code_keep_its_results);
    tcase_add_test(tests, the_records_of_earlier_versions_still_serve);
}
