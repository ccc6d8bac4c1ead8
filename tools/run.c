/* haul run. */
#include "arguments.h"
#include "files.h"
#include "progress.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct loaded {
    haul_program *program;
    haul_function *function;
    haul_launch *launch;
} loaded;

typedef struct outcome {
    const request *asked;
    const haul_device_info *device;
    const haul_program *program; /* of the main launch */
    const haul_launch *launch;   /* that one, unless another had findings */
    bool is_checked, is_compared;
    uint64_t blocks, blocks_run; /* of all launches; the second is less in a sample */
    const char *failure;         /* the findings, or the wrong result; NULL after a good run */
} outcome;

static bool is_sample(const outcome *run) { return run->blocks_run < run->blocks; }

static bool is_checked(const request *asked, const haul_device *device) {
    return haul_device_get_info(device)->backend == HAUL_BACKEND_CPU && !(asked->checks.flags & HAUL_CHECK_OFF);
}

static haul_device *open_device(const request *asked) {
    const char *id = asked->device || !asked->cpu_option ? asked->device : "cpu";
    if (id && asked->cpu_option && strncmp(id, "cpu", 3) != 0)
        fail(EXIT_USAGE, "%s needs the CPU device, not %s; use --device cpu:TARGET", asked->cpu_option, id);
    haul_device *device = NULL;
    haul_diag *diag = NULL;
    if (haul_device_open(id, &device, &diag) != HAUL_OK) fail(EXIT_UNABLE, "%s", haul_diag_text(diag));
    return device;
}

static void print_site_json(const char *key, const haul_finding_site *site) {
    if (!site->line) return;
    json_open(key, '{');
    json_string("file", site->file);
    json_int("line", site->line);
    json_string("op", site->op);
    json_triple("block", site->block);
    json_triple("thread", site->thread);
    json_close('}');
}

static void print_finding_json(const haul_finding *finding) {
    json_open(NULL, '{');
    json_string("kind", haul_finding_kind_name(finding->kind));
    print_site_json("at", &finding->at);
    print_site_json("other", &finding->other);
    json_string("buffer", finding->buffer);
    json_open("index", '[');
    for (uint32_t dim = 0; dim < finding->rank; dim++) json_int(NULL, finding->index[dim]);
    json_close(']');
    json_int("repeats", (int64_t)finding->repeats);
    json_string("mend", finding->mend);
    json_string("text", finding->text);
    json_close('}');
}

static void print_json(const outcome *run) {
    json_open(NULL, '{');
    json_int("exit_status", run->failure ? EXIT_REJECTED : EXIT_GOOD);
    if (run->failure) json_string("error", run->failure);
    json_string("kernel", haul_program_get_info(run->program)->name);
    json_string("device", run->device->id);
    json_string("target", run->device->target);
    json_bool("checked", run->is_checked && !is_sample(run));
    if (is_sample(run)) {
        json_open("sample", '{');
        json_int("blocks_run", (int64_t)run->blocks_run);
        json_int("blocks", (int64_t)run->blocks);
        json_bool("checked", run->is_checked);
        json_close('}');
    }
    json_bool("compared", run->is_compared);
    json_string("output", haul_launch_output(run->launch));
    json_open("findings", '[');
    for (uint32_t i = 0; i < haul_launch_finding_count(run->launch); i++) print_finding_json(haul_launch_finding(run->launch, i));
    json_close(']');
    json_open("bank_usage", '[');
    const haul_bank_usage *usage = NULL;
    for (uint32_t i = 0; (usage = haul_launch_bank_usage(run->launch, i)); i++) {
        json_open(NULL, '{');
        json_string("file", usage->file);
        json_int("line", usage->line);
        json_int("accesses", (int64_t)usage->accesses);
        json_int("conflicts", (int64_t)usage->conflicts);
        json_close('}');
    }
    json_close(']');
    json_close('}');
}

static void print_text(const outcome *run) {
    print_in(PLAIN, stdout, "%s", haul_launch_output(run->launch));
    const haul_bank_usage *usage = NULL;
    for (uint32_t i = 0; (usage = haul_launch_bank_usage(run->launch, i)); i++)
        printf("%s:%u: %" PRIu64 " bank conflicts in %" PRIu64 " accesses by a warp\n", usage->file, usage->line,
               usage->conflicts, usage->accesses);
    if (run->failure) return;
    if (is_sample(run)) {
        print_in(YELLOW, stdout, "sample");
        printf(": only %" PRIu64 " of the %" PRIu64 " blocks of %s ran on %s (%s)%s; there are no results\n", run->blocks_run,
               run->blocks, haul_program_get_info(run->program)->name, run->device->id, run->device->name,
               run->is_checked ? "; the checker found nothing in those" : "");
        return;
    }
    print_in(GREEN, stdout, "ok");
    printf(": %s ran on %s (%s)%s%s\n", haul_program_get_info(run->program)->name, run->device->id, run->device->name,
           run->is_compared ? "; it matches the host reference" : "", run->is_checked ? "; the checker found nothing" : "");
}

static exit_status report(const outcome *run) {
    if (run->asked->json) print_json(run);
    else print_text(run);
    if (!run->failure) return EXIT_GOOD;
    fflush(stdout);
    print_in(RED, stderr, "haul: error: ");
    print_in(PLAIN, stderr, "%s%s\n", haul_launch_finding_count(run->launch) ? "" : "wrong result: ", run->failure);
    return EXIT_REJECTED;
}

static void warn_of_slow_paths(const haul_program *program) {
    const haul_note *note = NULL;
    for (uint32_t i = 0; (note = haul_program_note(program, i)); i++) {
        if (!note->slow) continue;
        print_in(YELLOW, stderr, "haul: slow path: ");
        print_in(PLAIN, stderr, "%s:%u: %s\n", note->file, note->line, note->message);
    }
}

static void configure(const request *asked, const haul_program *program, haul_launch *launch, bool is_main) {
    if (is_main && asked->has_grid) haul_launch_set_grid(launch, asked->grid[0], asked->grid[1], asked->grid[2]);
    else if (!haul_program_get_info(program)->has_grid) fail(EXIT_USAGE, "the kernel sets no grid; give one, as in --grid 4");
    if (is_main && asked->has_cluster) haul_launch_set_cluster(launch, asked->cluster[0], asked->cluster[1], asked->cluster[2]);
    haul_launch_set_checks(launch, &asked->checks);
}

/* Returns the findings' diagnostic, or NULL. Any other failure ends the command. */
static haul_diag *launch_and_wait(const request *asked, haul_device *device, const loaded *step, bool is_main) {
    haul_launch *launch = step->launch;
    configure(asked, step->program, launch, is_main);
    haul_diag *diag = NULL;
    haul_status status = run_with_progress(launch, haul_program_get_info(step->program)->name, &diag);
    if (status == HAUL_OK) status = haul_device_synchronize(device, &diag);
    if (status != HAUL_OK && status != HAUL_ERROR_FINDINGS) fail(exit_status_of(status), "%s", haul_diag_text(diag));
    return diag;
}

/* A trace is of most use after a bad run, so it is written either way. */
static void save(const outcome *run, const arguments *all) {
    const char *trace = haul_launch_trace(run->launch), *path = run->asked->trace;
    if (path && !*trace) trace = "{\"traceEvents\": []}\n"; /* the grid was empty, or the run ended before that block */
    if (path) stage_file(path, NULL, 0, trace, strlen(trace));
    if (!run->failure) arguments_stage(all);
    publish_files();
}

/* `data` is NULL unless the results are to be compared with it. */
static exit_status execute(const request *asked, haul_device *device, const launches *built, loaded *steps, arguments *all,
                           const ref_data *data) {
    outcome run = {.asked = asked, .device = haul_device_get_info(device), .program = steps[built->main].program};
    haul_diag *findings = NULL;
    arguments_complete(all, built);
    for (uint32_t i = 0; i < built->count && !findings; i++) {
        if (!steps[i].function) REQUIRE(haul_function_load(device, steps[i].program, &steps[i].function, &diag));
        REQUIRE(haul_launch_create(steps[i].function, &steps[i].launch, &diag));
        arguments_bind(all, built->kernels[i], device, steps[i].launch);
        findings = launch_and_wait(asked, device, &steps[i], i == built->main);
        if (findings || i == built->main) run.launch = steps[i].launch;
        run.blocks += haul_launch_progress(steps[i].launch, HAUL_PROGRESS_BLOCKS);
        run.blocks_run += haul_launch_progress(steps[i].launch, HAUL_PROGRESS_BLOCKS_TO_RUN);
    }

    run.is_checked = is_checked(asked, device);
    run.is_compared = data && !findings;
    char message[REF_MESSAGE_SIZE];
    if (findings) run.failure = haul_diag_text(findings);
    else if (!is_sample(&run)) arguments_download(all, device);
    if (run.is_compared && !ref_data_check(data, message)) run.failure = message;
    save(&run, all);
    exit_status status = report(&run);

    haul_diag_destroy(findings);
    return status;
}

/* Inputs and the reference can take minutes, so the checker is asked first whether it has room. A launch that was interrupted
 * beforehand makes that estimate and runs no block, so its arrays are never touched. Other faults are left to the real launch. */
static void check_room(const request *asked, haul_device *device, const ref_problem *problem, const launches *built,
                       loaded *steps) {
    enum { ALIGN = 256 };
    void *arrays[REF_MAX_ARGUMENTS] = {0};
    bool is_ready = true;
    for (uint32_t i = 0; is_ready && i < ref_argument_count(problem->kernel); i++) {
        int64_t count = ref_shape(problem, i, (int64_t[HAUL_MAX_RANK]){0});
        if (count >= 0)
            arrays[i] = aligned_alloc(ALIGN, ((size_t)count * haul_type_size(ref_type(problem, i)) / ALIGN + 1) * ALIGN);
        is_ready = arrays[i] != NULL;
    }
    for (uint32_t i = 0; is_ready && i < built->count; i++) {
        haul_launch *launch = NULL;
        haul_diag *refusal = NULL;
        REQUIRE(haul_function_load(device, steps[i].program, &steps[i].function, &diag));
        REQUIRE(haul_launch_create(steps[i].function, &launch, &diag));
        ref_bind_launch(problem, i, launch, arrays);
        configure(asked, steps[i].program, launch, i == built->main);
        haul_launch_interrupt(launch);
        if (haul_launch_run(launch, NULL, &refusal) == HAUL_ERROR_MEMORY)
            fail(exit_status_of(HAUL_ERROR_MEMORY), "%s", haul_diag_text(refusal));
        haul_diag_destroy(refusal);
        haul_launch_destroy(launch);
        REQUIRE(haul_device_synchronize(device, &diag));
    }
    for (uint32_t i = 0; i < REF_MAX_ARGUMENTS; i++) free(arrays[i]);
}

/* A sample is compared with nothing, and the reference for all of its problem could take far longer than it does. */
static bool invent_inputs(ref_data *data, const ref_problem *problem, uint64_t seed) {
    data->problem = *problem;
    for (uint32_t i = 0; i < ref_argument_count(problem->kernel); i++) {
        int64_t count = ref_shape(problem, i, (int64_t[HAUL_MAX_RANK]){0});
        if (count < 0) return false;
        data->arrays[i] = allocate((size_t)count, haul_type_size(ref_type(problem, i)));
    }
    ref_invent(problem, data->arrays, seed);
    return true;
}

exit_status run_kernel(const request *asked) {
    if (asked->checks.sample_blocks && asked->outputs.count)
        fail(EXIT_USAGE, "--sample leaves the other blocks' results unwritten, so it cannot go with --out");
    ref_problem problem = subject_problem(asked);
    launches built = problem.kernel ? (launches){0} : subject_build(asked, &problem, NULL);
    arguments all = arguments_read(asked, built.count ? haul_kernel_param_count(built.kernels[0]) : REF_MAX_ARGUMENTS);
    if (problem.kernel && asked->inputs.count) arguments_fit_problem(&all, &problem);

    haul_device *device = open_device(asked);
    const char *target = haul_device_get_info(device)->target;
    if (!built.count) built = subject_build(asked, &problem, target);
    loaded steps[REF_MAX_LAUNCHES] = {0};
    for (uint32_t i = 0; i < built.count; i++) {
        REQUIRE(haul_compile(built.kernels[i], target, &asked->compile, &steps[i].program, &diag));
        warn_of_slow_paths(steps[i].program);
    }

    ref_data data = {0};
    bool invents = problem.kernel && !asked->inputs.count, compares = invents && !asked->checks.sample_blocks;
    if (invents && is_checked(asked, device)) check_room(asked, device, &problem, &built, steps);
    if (invents && !(compares ? ref_data_create : invent_inputs)(&data, &problem, asked->checks.seed))
        fail(EXIT_UNABLE, "the host has no memory for the arrays of %s at this size", problem.kernel->name);
    if (invents) arguments_borrow(&all, &data);
    exit_status status = execute(asked, device, &built, steps, &all, compares ? &data : NULL);

    arguments_release(&all, device);
    ref_data_release(&data);
    for (uint32_t i = 0; i < built.count; i++) {
        haul_launch_destroy(steps[i].launch);
        haul_function_destroy(steps[i].function);
        haul_program_destroy(steps[i].program);
    }
    launches_release(&built);
    haul_device_destroy(device);
    return status;
}
