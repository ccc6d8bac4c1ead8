/* haul tune. */
#include "expect.h"
#include "files.h"
#include "outputs.h"
#include "ranking.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static volatile sig_atomic_t interruption;

static void note_interruption(int number) { interruption = number; }

/* The first signal ends the search after the current candidate, and a second ends the process. */
static void catch_interruptions(void) {
    static const int numbers[] = {SIGINT, SIGTERM};
    struct sigaction action = {.sa_handler = note_interruption, .sa_flags = SA_RESETHAND | SA_RESTART}, old;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL) sigaction(numbers[i], &action, NULL);
}

static int32_t hear_of(void *context, const haul_trial *trial) {
    const search *run = context;
    print_progress(run, trial);
    return !interruption && !run->space->mistake;
}

static void stage_winner(const haul_trial *best, const char *path) {
    haul_program *program = NULL;
    const char *bytes = NULL;
    size_t size = 0;
    REQUIRE(haul_trial_program(best, &program, &diag));
    REQUIRE(haul_program_output(program, HAUL_OUTPUT_SAVED, &bytes, &size, &diag));
    stage_file(path, NULL, 0, bytes, size);
    haul_program_destroy(program);
}

/* What was settled before a failure is reported too. */
static exit_status report(const request *asked, const search *run, const haul_diag *failure) {
    exit_status status = exit_status_of(haul_diag_status(failure));
    char *csv = ranking_as_csv(run);
    if (asked->csv && !prints_csv(asked) && haul_tuner_trial_count(run->tuner)) stage_file(asked->csv, NULL, 0, csv, strlen(csv));
    if (asked->output && !failure) stage_winner(run->best, asked->output);
    publish_files();
    if (asked->json) print_ranking_json(run, status, failure ? haul_diag_text(failure) : NULL);
    else if (prints_csv(asked)) print_in(PLAIN, stdout, "%s", csv);
    else print_ranking(run);
    free(csv);
    fflush(stdout);
    if (!failure) return EXIT_GOOD;
    print_in(RED, stderr, "haul: error: ");
    fprintf(stderr, "%s\n", haul_diag_text(failure));
    return status;
}

static exit_status run_search(const request *asked, search *run) {
    haul_diag *failure = NULL;
    haul_tuner_set_progress(run->tuner, hear_of, run);
    catch_interruptions();
    if (haul_tuner_run(run->tuner, &failure) == HAUL_OK) REQUIRE(haul_tuner_best(run->tuner, &run->best, &diag));
    end_progress();
    warn_of_losses(run);
    space_check(run->space);
    run->was_stopped = interruption;
    exit_status status = report(asked, run, failure);
    haul_diag_destroy(failure);
    return status;
}

static haul_tuner *create_tuner(const space *s, const char *name, haul_device *device) {
    haul_tuner *tuner = NULL;
    haul_tune_options options = s->fixed.tune;
    char *rest = space_describe_rest(s);
    options.problem = rest;
    options.compile = &s->fixed.compile;
    if (haul_device_get_info(device)->backend == HAUL_BACKEND_CPU) options.flags &= ~HAUL_TUNE_SCREEN;
    if (!s->fixed.device && !(options.flags & HAUL_TUNE_IN_PROCESS)) options.flags |= HAUL_TUNE_ALL_GPUS;
    REQUIRE(haul_tuner_create(name, device, &options, &tuner, &diag));
    free(rest);
    return tuner;
}

exit_status tune_kernel(const request *asked) {
    space s;
    space_read(&s, asked);
    if (prints_csv(asked) && asked->json) fail(EXIT_USAGE, "--json and --csv - cannot share standard output; give --csv a file");
    if (asked->tune.flags & HAUL_TUNE_RANDOM && asked->tune.flags & HAUL_TUNE_IN_ORDER)
        fail(EXIT_USAGE, "--random and --in-order exclude each other");
    haul_device *device = NULL;
    haul_diag *absence = NULL;
    if (haul_device_open(asked->device, &device, &absence) != HAUL_OK) fail(EXIT_UNABLE, "%s", haul_diag_text(absence));
    const haul_device_info *info = haul_device_get_info(device);
    if (asked->output && info->backend == HAUL_BACKEND_CPU)
        fail(EXIT_UNABLE, "-o writes the winner, and the CPU device cannot rank candidates for a GPU");
    if (!asked->shuns_cache) REQUIRE(haul_cache_create(NULL, &s.fixed.compile.cache, &diag));

    launches built = s.problem.kernel ? (launches){0} : space_default_kernels(&s, info->target);
    arguments all = arguments_read(&s.fixed, built.count ? haul_kernel_param_count(built.kernels[0]) : REF_MAX_ARGUMENTS);
    if (s.problem.kernel && asked->inputs.count) arguments_fit_problem(&all, &s.problem);
    space_fit_device(&s, info);
    if (s.problem.kernel && !asked->inputs.count) arguments_invent(&all, &s.problem);
    if (!built.count) built = space_default_kernels(&s, info->target);

    const char *name = haul_kernel_name(built.kernels[built.main]);
    search run = {&s, info, name, .tuner = create_tuner(&s, name, device)};
    space_offer(&s, run.tuner);
    run.reference = pose_problem(&s, &all, &built, device, run.tuner);
    arguments_release(&all, device);
    if (s.problem.kernel && asked->tune.flags & HAUL_TUNE_SCREEN && info->backend != HAUL_BACKEND_CPU)
        pose_screen_problem(&s, run.tuner);
    exit_status status = run_search(asked, &run);

    haul_tuner_destroy(run.tuner);
    launches_release(&built);
    haul_cache_destroy(s.fixed.compile.cache);
    haul_device_destroy(device);
    space_release(&s);
    if (interruption) raise(interruption);
    return status;
}
