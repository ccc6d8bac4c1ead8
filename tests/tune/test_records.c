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
    ck_assert_int_eq(search("cpu:sm_80", (haul_tune_options){.max_trials = 2}, NULL), 1);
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
    write_file(path, text, (size_t)(strstr(text, "threads=128 flaw=0") - text));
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

/* The folder holds what each released version wrote for this search. Never change or remove one. */
START_TEST(the_records_of_earlier_versions_still_serve) {
    shell(0, "cp -r '%s/tests/tune/records/0.1' records", HAUL_SOURCE_DIR);
    assert_winner_is_recalled();
    ck_assert_int_eq(search("cpu:sm_80", (haul_tune_options){0}, NULL), 0);
}
END_TEST

void add_tests(TCase *tests) {
    prepare_for_tuning(tests);
    tcase_add_test(tests, a_search_resumes_for_the_same_device_and_problem);
    tcase_add_test(tests, the_winner_needs_no_run);
    tcase_add_test(tests, a_record_that_was_cut_short_loses_one_line);
    tcase_add_test(tests, a_later_format_is_refused_and_left_whole);
    tcase_add_test(tests, the_records_of_earlier_versions_still_serve);
}
