/* Each of haul's allocations fails in turn, in every part of the library. The caller gets an error, or the right result by
 * another way, and nothing leaks. The linker sends the library's heap calls here (tests.cmake). */
#include "kernels.h"
#include "support/kernel_text.h"
#include "tune/fixture.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atomic_long calls_before_failure = -1, live_blocks;

/* NOLINTBEGIN(bugprone-reserved-identifier, misc-use-internal-linkage): the linker chooses these names */
void *__wrap_hl_malloc(size_t bytes);
void *__wrap_hl_realloc(void *pointer, size_t bytes);
void __wrap_hl_free(void *pointer);

void *__wrap_hl_realloc(void *pointer, size_t bytes) {
    if (calls_before_failure-- == 0) return NULL;
    live_blocks += !pointer;
    return pointer ? realloc(pointer, bytes + 1) : calloc(1, bytes + 1);
}

void *__wrap_hl_malloc(size_t bytes) { return __wrap_hl_realloc(NULL, bytes); }

void __wrap_hl_free(void *pointer) {
    live_blocks -= pointer != NULL;
    free(pointer);
}
/* NOLINTEND(bugprone-reserved-identifier, misc-use-internal-linkage) */

/* Each flow stops at its first failure, and destroys all that it made. */
#define STEP(call) (status = status == HAUL_OK ? (call) : status)

static haul_status parse_and_print(const char *text, haul_diag **diag) {
    haul_kernel *kernel = NULL;
    char *printed_text = NULL;
    haul_status status = haul_kernel_parse(text, strlen(text), "k.haul", (const char *[]){"stages=3"}, 1, &kernel, diag);
    STEP(haul_kernel_print(kernel, HAUL_PRINT_LOCATIONS, &printed_text, diag));
    haul_text_destroy(printed_text);
    haul_kernel_destroy(kernel);
    return status;
}

static char *every_op;

static void read_every_op(void) { every_op = read_source_file("tests/text/every_op.haul"); }

static haul_status parse_every_op(const char *unused, haul_diag **diag) {
    (void)unused;
    return parse_and_print(every_op, diag);
}

static haul_status compile_to_every_form(const char *target, haul_diag **diag) {
    ref_problem problem = ref_problem_small(target[0] == 's' ? &ref_gemm : &ref_stream);
    haul_compile_options options = {.size = sizeof options, .flags = HAUL_COMPILE_LINE_INFO | HAUL_COMPILE_VERIFY};
    haul_program *program = NULL, *opened = NULL;
    const char *data = NULL;
    size_t size = 0;
    haul_status status = ref_compile(&problem, target, &options, &program, diag);
    for (haul_output output = HAUL_OUTPUT_LOWERED; output <= HAUL_OUTPUT_SAVED; output++)
        STEP(haul_program_output(program, output, &data, &size, diag));
    STEP(haul_program_open(data, size, &opened, diag));
    STEP(haul_program_output(opened, HAUL_OUTPUT_LOWERED, &data, NULL, diag));
    haul_program_destroy(opened);
    haul_program_destroy(program);
    return status;
}

/* A miss and a hit in memory, and then a hit on disk. */
static haul_status compile_through_caches(const char *folder, haul_diag **diag) {
    haul_kernel *kernel = NULL;
    shell(0, "rm -rf %s", folder);
    haul_status status = haul_kernel_parse(scale_text, strlen(scale_text), "scale.haul", NULL, 0, &kernel, diag);
    for (int round = 0; round < 2; round++) {
        haul_compile_options options = {.size = sizeof options};
        haul_program *programs[2] = {0};
        haul_diag *diags[2] = {0};
        STEP(haul_cache_create(&(haul_cache_options){sizeof(haul_cache_options), .folder = folder}, &options.cache, diag));
        STEP(haul_compile_batch((const haul_kernel *[]){kernel, kernel}, 2, "sm_80", &options, 1, programs, diags));
        if (diags[0] || diags[1]) *diag = diags[0] ? diags[0] : diags[1];
        haul_program_destroy(programs[0]);
        haul_program_destroy(programs[1]);
        haul_cache_destroy(options.cache);
    }
    haul_kernel_destroy(kernel);
    return status;
}

static haul_status run_kernel(const char *id, const haul_kernel *kernel, ref_data *data, haul_diag **diag) {
    haul_device_list *list = NULL;
    haul_device *device = NULL;
    haul_program *program = NULL;
    haul_function *function = NULL;
    haul_launch *launch = NULL;
    haul_stream *stream = NULL;
    haul_event *event = NULL;
    haul_status status = haul_device_list_create(&list, diag);
    STEP(haul_device_open(id, &device, diag));
    STEP(haul_stream_create(device, &stream, diag));
    STEP(haul_event_create(device, &event, diag));
    STEP(haul_compile(kernel, haul_device_get_info(device)->target, NULL, &program, diag));
    STEP(haul_function_load(device, program, &function, diag));
    STEP(haul_launch_create(function, &launch, diag));
    haul_launch_set_checks(
        launch, &(haul_check_options){sizeof(haul_check_options), .flags = HAUL_CHECK_TRACE | HAUL_CHECK_BANK_CONFLICTS});
    STEP(ref_run(data, device, launch, diag));
    haul_launch_destroy(launch);
    haul_function_destroy(function);
    haul_program_destroy(program);
    haul_event_destroy(event);
    haul_stream_destroy(stream);
    haul_device_destroy(device);
    haul_device_list_destroy(list);
    return status;
}

static haul_status run_checked(const char *id, haul_diag **diag) {
    ref_problem problem = ref_problem_small(strstr(id, "sm_90") ? &ref_bulk_stream : &ref_stream);
    char message[REF_MESSAGE_SIZE];
    const haul_target *target = NULL;
    haul_kernel *kernel = NULL;
    ref_data data;
    ck_assert(ref_data_create(&data, &problem, 1));
    haul_status status = haul_target_find(id + strlen("cpu:"), &target, diag);
    STEP(ref_build(&problem, target, &kernel, diag));
    STEP(run_kernel(id, kernel, &data, diag));
    ck_assert_msg(status != HAUL_OK || ref_data_check(&data, message), "%s", message);
    haul_kernel_destroy(kernel);
    ref_data_release(&data);
    return status;
}

static haul_status run_text(const char *text, haul_diag **diag) {
    ref_problem problem = ref_problem_small(&ref_stream);
    haul_kernel *kernel = NULL;
    ref_data data;
    ck_assert(ref_data_create(&data, &problem, 1));
    haul_status status = haul_kernel_parse(text, strlen(text), "k.haul", NULL, 0, &kernel, diag);
    STEP(run_kernel("cpu:sm_80", kernel, &data, diag));
    haul_kernel_destroy(kernel);
    ref_data_release(&data);
    return status;
}

/* A first search writes a record, and a second reads it. */
static haul_status tune(const char *id, haul_diag **diag) {
    haul_device *device = NULL;
    shell(0, "rm -rf records");
    haul_status status = haul_device_open(id, &device, diag);
    for (int round = 0; round < 2; round++) {
        haul_tuner *tuner = NULL;
        STEP(haul_tuner_create(
            "scale", device, &(haul_tune_options){sizeof(haul_tune_options), HAUL_TUNE_IN_PROCESS, .threads = 1}, &tuner, diag));
        haul_tuner_add_param(tuner, "flaw", VALUES(SOUND, FIRST_HALF, TOO_LARGE));
        haul_tuner_set_make(tuner, make_scale, NULL);
        set_scale_problem(tuner, 32, 3);
        STEP(haul_tuner_run(tuner, diag));
        if (status == HAUL_OK) assert_trial(tuner, "flaw=0", HAUL_OUTCOME_UNTIMED, NULL);
        haul_tuner_destroy(tuner);
    }
    haul_device_destroy(device);
    return status;
}

/* Long enough for the model to choose. */
static haul_status learn(const char *id, haul_diag **diag) {
    haul_device *device = NULL;
    haul_tuner *tuner = NULL;
    haul_tune_options options = {sizeof options, HAUL_TUNE_NO_RECORD, .max_trials = 6, .ahead = 1};
    haul_status status = haul_device_open(id, &device, diag);
    STEP(haul_tuner_create("scale", device, &options, &tuner, diag));
    haul_tuner_add_param(tuner, "a", VALUES(1, 2, 3));
    haul_tuner_add_param(tuner, "b", VALUES(1, 2, 3));
    for (int i = 0; i < 6; i++) {
        haul_trial *trial = NULL;
        STEP(haul_tuner_ask(tuner, &trial, diag));
        STEP(haul_tuner_tell(tuner, trial, i + 1, NULL, diag));
    }
    haul_tuner_destroy(tuner);
    haul_device_destroy(device);
    return status;
}

static haul_status take_one_ms(void *context, const haul_trial *trial, const haul_program *program, double *out_ms) {
    (void)context, (void)trial, (void)program;
    *out_ms = 1;
    return HAUL_OK;
}

/* A call that tunes, and then one through the pack of that. */
static haul_status call_and_pack(const char *id, haul_diag **diag) {
    enum { COUNT = 32 };
    haul_tune_options search = {sizeof search, HAUL_TUNE_IN_PROCESS | HAUL_TUNE_NO_RECORD, .threads = 1};
    haul_jit_options options = {sizeof options, HAUL_JIT_NO_CACHE, .tune = &search};
    haul_jit *jit = NULL, *opened = NULL;
    haul_device *device = NULL;
    void *bytes = NULL;
    size_t size = 0;
    _Alignas(16) float x[COUNT] = {2}, y[COUNT] = {0};
    haul_arg args[] = {{HAUL_ARG_VIEW, HAUL_F32, x, 1, .shape = (int64_t[]){COUNT}},
                       {HAUL_ARG_VIEW, HAUL_F32, y, 1, .shape = (int64_t[]){COUNT}},
                       {HAUL_ARG_FLOAT, .real = 3}};
    haul_status status = haul_device_open(id, &device, diag);
    STEP(haul_jit_from_text("scale", scale_text, strlen(scale_text), "scale.haul", &options, &jit, diag));
    STEP(haul_jit_add_space(jit, (const char *[]){"threads=16,32"}, 1, diag));
    STEP(haul_jit_set_measure(jit, take_one_ms, NULL, diag));
    STEP(haul_jit_call(jit, device, args, COUNT_OF(args), NULL, diag));
    STEP(haul_jit_export(jit, &bytes, &size, diag));
    STEP(haul_jit_open(bytes, size, &opened, diag));
    y[0] = 0;
    STEP(haul_jit_call(opened, device, args, COUNT_OF(args), NULL, diag));
    ck_assert(status != HAUL_OK || y[0] == 6);
    haul_pack_destroy(bytes);
    haul_jit_destroy(opened);
    haul_jit_destroy(jit);
    haul_device_destroy(device);
    return status;
}

static const struct flow {
    const char *name;
    haul_status (*run)(const char *argument, haul_diag **diag);
    const char *argument;
    haul_status usual;
} flows[] = {
    {"parsing", parse_every_op, NULL, HAUL_OK},
    {"a syntax error", parse_and_print, "haul 1; const stages = 1; kernel k() { barier() }", HAUL_ERROR_SYNTAX},
    {"a wrong kernel", parse_and_print, "haul 1; const stages = 1; kernel k() { thread_id(stages) }", HAUL_ERROR_KERNEL},
    {"compiling for NVIDIA", compile_to_every_form, "sm_90", HAUL_OK},
    {"compiling for AMD", compile_to_every_form, "gfx942", HAUL_OK},
    {"the cache", compile_through_caches, "cache", HAUL_OK},
    {"a run with mbarriers", run_checked, "cpu:sm_90", HAUL_OK},
    {"a run in lockstep", run_checked, "cpu:gfx942", HAUL_OK},
    {"a run with findings", run_text,
     "haul 1; kernel k(x: read f32[?], y: write f32[?]) { grid(2); shared s: f32[1]; s[0] = x[0]; y[0] = s[0]; print(\"{}\", "
     "s[0]) }",
     HAUL_ERROR_FINDINGS},
    {"tuning", tune, "cpu:sm_80", HAUL_OK},
    {"a search that learns", learn, "cpu:sm_80", HAUL_OK},
    {"a jit and its pack", call_and_pack, "cpu:sm_80", HAUL_OK},
};

static int lowest_free_descriptor(void) {
    int descriptor = dup(STDIN_FILENO);
    close(descriptor);
    return descriptor;
}

START_TEST(each_failure_is_reported_and_nothing_leaks) {
    const struct flow *flow = &flows[_i];
    haul_diag *diag = NULL;
    ck_assert_int_eq(flow->run(flow->argument, &diag), flow->usual); /* with it goes all that is set up once */
    haul_diag_destroy(diag);
    long blocks = live_blocks, failures = 0, reported = 0;
    int descriptor = lowest_free_descriptor();
    for (bool failed = true; failed; failures += failed) {
        diag = NULL;
        calls_before_failure = failures;
        haul_status status = flow->run(flow->argument, &diag);
        failed = calls_before_failure < 0;
        calls_before_failure = -1;
        ck_assert_msg(status == flow->usual || (failed && status == HAUL_ERROR_MEMORY), "%s, allocation %ld: %s: %s", flow->name,
                      failures, haul_status_name(status), haul_diag_text(diag));
        ck_assert_int_eq(haul_diag_status(diag), status);
        reported += status == HAUL_ERROR_MEMORY;
        haul_diag_destroy(diag);
        ck_assert_msg(live_blocks == blocks && lowest_free_descriptor() == descriptor, "%s leaks after allocation %ld",
                      flow->name, failures);
    }
    ck_assert_int_gt(reported, 1);
    printf("%-22s %4ld allocations failed\n", flow->name, failures);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, read_every_op, NULL);

    prepare_for_tuning(tests);
    tcase_add_loop_test(tests, each_failure_is_reported_and_nothing_leaks, 0, COUNT_OF(flows));
}
