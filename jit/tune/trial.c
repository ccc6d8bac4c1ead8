/* One candidate's steps, cheapest first: build, look for it in the record and among the others, compile, screen, validate, time.
 */
#include "codegen/saved.h"
#include "runtime/handles.h"
#include "tune/tuner.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static void start_trial(haul_trial *trial, haul_tuner *tuner, const int64_t *values) {
    *trial = (haul_trial){.info = {.label = "", .values = trial->values, .reason = ""}, .tuner = tuner};
    for (uint32_t i = 0; i < tuner->space.count; i++) trial->values[i] = values[i];
}

bool hl_tuner_allows(haul_tuner *tuner, const int64_t *values) {
    haul_trial trial;
    start_trial(&trial, tuner, values);
    return !tuner->constraint.call || tuner->constraint.call(tuner->constraint.context, &trial);
}

haul_trial *hl_trial_find(const haul_tuner *tuner, const int64_t *values) {
    size_t bytes = tuner->space.count * sizeof *values;
    for (uint32_t i = 0; i < tuner->trial_count; i++)
        if (!bytes || memcmp(tuner->trials[i]->values, values, bytes) == 0) return tuner->trials[i];
    return NULL;
}

static bool grow(haul_trial ***list, uint32_t capacity) {
    haul_trial **larger = (haul_trial **)hl_realloc((void *)*list, capacity * sizeof(haul_trial *));
    if (larger) *list = larger;
    return larger != NULL;
}

haul_status hl_trial_create(haul_tuner *tuner, const int64_t *values, haul_trial **out_trial, haul_diag **out_diag) {
    if (tuner->trial_count == tuner->capacity) {
        uint32_t capacity = 2 * tuner->capacity + 16;
        if (!grow(&tuner->trials, capacity) || !grow(&tuner->ranked, capacity) || !grow(&tuner->history, capacity))
            return hl_fail_memory(out_diag);
        tuner->capacity = capacity;
    }
    haul_trial *trial = hl_malloc(sizeof *trial);
    if (!trial) return hl_fail_memory(out_diag);
    start_trial(trial, tuner, values);
    if (tuner->settings) hl_text_add(&trial->label, tuner->settings[values[0]]);
    else hl_space_write_label(&tuner->space, values, false, &trial->label);
    hl_space_write_label(&tuner->space, values, true, &trial->record_label);
    if (trial->label.failed || trial->record_label.failed) {
        hl_trial_destroy(trial);
        return hl_fail_memory(out_diag);
    }
    trial->info.label = trial->label.data;
    *out_trial = tuner->trials[tuner->trial_count++] = trial;
    return HAUL_OK;
}

void hl_trial_destroy(haul_trial *trial) {
    haul_kernel_destroy(trial->kernel);
    haul_kernel_destroy(trial->screen_kernel);
    haul_program_destroy(trial->program);
    haul_diag_destroy(trial->failure);
    hl_turn_forget(trial);
    hl_text_release(&trial->verdict.reason);
    hl_text_release(&trial->label);
    hl_text_release(&trial->record_label);
    hl_free(trial);
}

const haul_trial_info *haul_trial_get_info(const haul_trial *trial) { return trial ? &trial->info : NULL; }

int64_t haul_trial_value(const haul_trial *trial, const char *name) {
    if (!trial) return 0;
    const hl_tune_space *space = &trial->tuner->space;
    uint32_t index = hl_space_find(space, name ? name : "");
    if (index < space->count) return trial->values[index];
    hl_tuner_defer(trial->tuner, "haul_trial_value: the tuner has no parameter '%.200s'", name ? name : "(NULL)");
    return 0;
}

/* Building */

/* Fails with `diag`, which it destroys, and names the candidate. */
static haul_status blame(const haul_trial *trial, haul_status status, haul_diag *diag, haul_diag **out_diag) {
    hl_fail_at(out_diag, status, (hl_loc){haul_diag_file(diag), haul_diag_line(diag), NULL}, "%s (for the candidate %s)",
               diag ? haul_diag_message(diag) : haul_status_name(status), trial->info.label);
    haul_diag_destroy(diag);
    return status;
}

static haul_status make_kernel(const haul_trial *trial, const hl_maker *maker, haul_kernel **out_kernel, haul_diag **out_diag) {
    const haul_tuner *tuner = trial->tuner;
    if (maker->make) {
        HL_TRY(maker->make(maker->context, trial, tuner->target, out_kernel, out_diag));
        return *out_kernel ? HAUL_OK
                           : hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "the callback of haul_tuner_set_make gave no kernel");
    }
    if (!maker->build)
        return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "the tuner cannot build kernels; call haul_tuner_set_build first");
    haul_builder *b = haul_builder_create(tuner->name);
    maker->build(maker->context, b, trial, tuner->target);
    return haul_builder_finish(b, out_kernel, out_diag);
}

/* A candidate that cannot be built for the screen problem goes unchecked. */
static haul_status make_screen_kernel(haul_trial *trial, haul_diag **out_diag) {
    haul_status status = make_kernel(trial, &trial->tuner->screen_maker, &trial->screen_kernel, out_diag);
    if (!hl_is_unfit(status)) return status;
    haul_diag_destroy(*out_diag);
    *out_diag = NULL;
    return HAUL_OK;
}

/* Of the text, which outlasts versions of haul as the IR's numbers do not. It has no source positions, so an edit elsewhere in
 * the user's file keeps the record too. */
haul_status hl_hash_kernel(const haul_kernel *kernel, uint64_t *out_hash, haul_diag **out_diag) {
    char *text = NULL;
    HL_TRY(haul_kernel_print(kernel, 0, &text, out_diag));
    hl_hasher h;
    hl_hash_begin(&h, "kernel");
    hl_hash_string(&h, text);
    haul_text_destroy(text);
    *out_hash = hl_hash_end_short(&h);
    return HAUL_OK;
}

static haul_status hash_kernel(haul_trial *trial, haul_diag **out_diag) {
    HL_TRY(hl_hash_kernel(trial->kernel, &trial->kernel_hash, out_diag));
    const haul_tuner *tuner = trial->tuner;
    for (uint32_t i = 0; !trial->twin && !trial->is_reopened && tuner->trials[i] != trial; i++)
        if (tuner->trials[i]->kernel_hash == trial->kernel_hash) trial->twin = tuner->trials[i];
    return HAUL_OK;
}

haul_status hl_trial_build(haul_trial *trial, haul_diag **out_diag) {
    const haul_tuner *tuner = trial->tuner;
    if (!hl_can_build(&tuner->maker)) return hl_recall_trial(trial, out_diag);
    if (trial->kernel_hash) return HAUL_OK;
    haul_diag *diag = NULL;
    haul_status status = trial->kernel ? HAUL_OK : make_kernel(trial, &tuner->maker, &trial->kernel, &diag);
    if (status == HAUL_OK && hl_can_build(&tuner->screen_maker) && !trial->screen_kernel)
        status = make_screen_kernel(trial, &diag);
    if (tuner->mistake) {
        haul_diag_destroy(diag);
        return hl_tuner_report(tuner, out_diag);
    }
    if (hl_is_unfit(status)) {
        status = hl_results_settle_as(trial, HAUL_OUTCOME_UNFIT, out_diag, "%s",
                                      diag ? haul_diag_text(diag) : haul_status_name(status));
        haul_diag_destroy(diag);
        return status;
    }
    if (status != HAUL_OK) return blame(trial, status, diag, out_diag);
    HL_TRY(hash_kernel(trial, out_diag));
    return hl_recall_trial(trial, out_diag);
}

/* Compiling, and all else that any thread can do */

/* Two kernels with the same code may still differ in their grids. */
static haul_status hash_code(haul_trial *trial, haul_diag **out_diag) {
    const hl_text *binary = &trial->program->outputs[HAUL_OUTPUT_BINARY];
    hl_text signature = {0};
    hl_wire_signature(&(hl_wire){.out = &signature}, &trial->program->unit.signature, trial->program->unit.target);
    hl_wire_crops(&(hl_wire){.out = &signature}, &trial->program->unit.signature);
    hl_hasher h;
    hl_hash_begin(&h, "code");
    hl_hash_bytes(&h, binary->data, binary->length);
    hl_hash_bytes(&h, signature.data, signature.length);
    trial->compiled_hash = hl_hash_end_short(&h);
    haul_status status = signature.failed ? hl_fail_memory(out_diag) : HAUL_OK;
    hl_text_release(&signature);
    return status;
}

static haul_status run_on_checker(haul_trial *trial, const haul_program *program, const hl_problem *problem,
                                  haul_diag **out_diag) {
    char id[sizeof trial->tuner->device->id];
    hl_stand stand = {.problem = problem};
    (void)snprintf(id, sizeof id, "cpu:%s", trial->tuner->target->name);
    haul_status status = hl_problem_check(problem, program, out_diag);
    if (status == HAUL_OK) status = haul_device_open(id, &stand.device, out_diag);
    if (status == HAUL_OK) status = hl_stand_try(&stand, program, &(hl_timing){0}, &trial->verdict, out_diag);
    trial->is_checked |= hl_has_passed(trial->verdict.outcome);
    hl_stand_release(&stand);
    haul_device_destroy(stand.device);
    return status;
}

static void clear_verdict(haul_trial *trial) {
    hl_text_release(&trial->verdict.reason);
    trial->verdict = (hl_verdict){0};
}

static haul_status check_screen_kernel(haul_trial *trial, haul_diag **out_diag) {
    const haul_tuner *tuner = trial->tuner;
    haul_program *program = NULL;
    haul_diag *diag = NULL;
    if (!trial->screen_kernel) return HAUL_OK;
    haul_status status = haul_compile(trial->screen_kernel, tuner->target->name, &tuner->compile, &program, &diag);
    if (status != HAUL_OK && !hl_is_unfit(status)) return hl_diag_deliver(diag, out_diag);
    status = program ? run_on_checker(trial, program, &tuner->screen_problem, out_diag) : HAUL_OK;
    haul_diag_destroy(diag);
    haul_program_destroy(program);
    return status;
}

/* A candidate that the CPU device cannot run, or that does not suit the smaller problem, goes on unchecked. */
static haul_status screen(haul_trial *trial, haul_diag **out_diag) {
    const haul_tuner *tuner = trial->tuner;
    if (hl_can_build(&tuner->screen_maker)) HL_TRY(check_screen_kernel(trial, out_diag));
    else
        HL_TRY(run_on_checker(trial, trial->program, tuner->has_screen_problem ? &tuner->screen_problem : &tuner->problem,
                              out_diag));
    if (hl_has_passed(trial->verdict.outcome) || trial->verdict.outcome == HAUL_OUTCOME_UNFIT) clear_verdict(trial);
    return HAUL_OK;
}

static haul_status compile_and_check(haul_trial *trial, haul_diag **out_diag) {
    haul_tuner *tuner = trial->tuner;
    uint32_t flags = tuner->options.flags;
    HL_TRY(hl_stations_compile(&tuner->stations, trial->kernel, tuner->target->name, &tuner->compile, &trial->program, out_diag));
    HL_TRY(hash_code(trial, out_diag));
    if (hl_tuner_validates(tuner)) HL_TRY(hl_problem_check(&tuner->problem, trial->program, out_diag));
    if (flags & HAUL_TUNE_SCREEN && (tuner->has_screen_problem || !tuner->is_on_cpu)) HL_TRY(screen(trial, out_diag));
    if (trial->verdict.outcome) return HAUL_OK;
    bool validates_here = tuner->is_on_cpu && hl_tuner_validates(tuner) && flags & HAUL_TUNE_IN_PROCESS;
    return validates_here ? run_on_checker(trial, trial->program, &tuner->problem, out_diag) : HAUL_OK;
}

void hl_trial_compile(void *context) {
    haul_trial *trial = context;
    haul_program_destroy(trial->program);
    trial->program = NULL;
    clear_verdict(trial);
    hl_turn_forget(trial);
    (void)compile_and_check(trial, &trial->failure);
    trial->is_compiled = true;
}

/* Finishing */

static haul_status measure_by_callback(haul_trial *trial, haul_diag **out_diag) {
    const haul_tuner *tuner = trial->tuner;
    double ms = NAN;
    haul_status status = tuner->measure.call(tuner->measure.context, trial, trial->program, &ms);
    HL_TRY(hl_tuner_report(tuner, out_diag));
    if (status != HAUL_OK)
        return hl_results_settle_as(trial, HAUL_OUTCOME_REFUSED, out_diag, "the measuring callback failed: %s",
                                    haul_status_name(status));
    if (!isfinite(ms) || ms < 0)
        return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "the measuring callback must give %s a time that is finite, and 0 or more",
                       trial->info.label);
    trial->verdict.outcome = HAUL_OUTCOME_TIMED;
    trial->verdict.ms = ms;
    return hl_results_settle(trial, out_diag);
}

/* Only a candidate that is right is called a duplicate, so that a searcher never takes its time of 0 for a result. */
static haul_status settle_as_duplicate(haul_trial *trial, const haul_trial *original, haul_diag **out_diag) {
    if (original->info.outcome == HAUL_OUTCOME_DUPLICATE) original = original->twin;
    clear_verdict(trial);
    trial->twin = original;
    trial->verdict.ms = original->info.ms;
    trial->first_ms = original->first_ms;
    if (hl_has_passed(original->info.outcome) || hl_is_pending(original))
        return hl_results_settle_as(trial, HAUL_OUTCOME_DUPLICATE, out_diag, "the same code as %s", original->info.label);
    return hl_results_settle_as(trial, original->info.outcome, out_diag, "%s", original->info.reason);
}

static haul_status finish_compiled(haul_trial *trial, haul_diag **out_diag) {
    const haul_tuner *tuner = trial->tuner;
    trial->code_hash = trial->compiled_hash;
    for (uint32_t i = 0; !trial->is_reopened && i < tuner->ranked_count; i++)
        if (tuner->ranked[i]->code_hash == trial->code_hash) return settle_as_duplicate(trial, tuner->ranked[i], out_diag);
    if (!trial->verdict.outcome || hl_has_passed(trial->verdict.outcome)) HL_TRY(hl_recall_trial(trial, out_diag));
    if (!hl_is_pending(trial)) return HAUL_OK;
    HL_TRY(hl_turn_take(trial, out_diag));
    if (hl_has_passed(trial->verdict.outcome)) trial->validation = hl_validation_of(tuner);
    bool is_rejected = trial->verdict.outcome && !hl_has_passed(trial->verdict.outcome);
    if (tuner->measure.call && !is_rejected) return measure_by_callback(trial, out_diag);
    HL_TRY(hl_results_settle(trial, out_diag));
    if (!trial->verdict.loses_device) return HAUL_OK;
    return hl_fail(out_diag, HAUL_ERROR_DEVICE_LOST,
                   "the candidate %s faulted in this process; without HAUL_TUNE_IN_PROCESS the search would go on. %s",
                   trial->info.label, trial->info.reason);
}

haul_status hl_trial_finish(haul_trial *trial, haul_diag **out_diag) {
    if (!trial->kernel) return make_kernel(trial, &trial->tuner->maker, &trial->kernel, out_diag);
    if (trial->twin && !hl_is_pending(trial->twin)) return settle_as_duplicate(trial, trial->twin, out_diag);
    if (!trial->is_compiled) hl_trial_compile(trial);
    /* After a failure, the next attempt starts again from the kernel. */
    trial->is_compiled = false;
    haul_diag *failure = trial->failure;
    trial->failure = NULL;
    if (!failure) return finish_compiled(trial, out_diag);
    if (!hl_is_unfit(haul_diag_status(failure))) return blame(trial, haul_diag_status(failure), failure, out_diag);
    haul_status status = hl_results_settle_as(trial, HAUL_OUTCOME_UNFIT, out_diag, "%s", haul_diag_text(failure));
    haul_diag_destroy(failure);
    return status;
}

static haul_status try_again(haul_trial *trial, haul_diag **out_diag) {
    const haul_tuner *tuner = trial->tuner;
    hl_results_reopen(trial);
    trial->twin = NULL;
    HL_TRY(hl_trial_build(trial, out_diag));
    if (hl_is_pending(trial)) HL_TRY(hl_trial_finish(trial, out_diag));
    for (uint32_t i = 0; i < tuner->trial_count; i++)
        if (tuner->trials[i]->info.outcome == HAUL_OUTCOME_DUPLICATE && tuner->trials[i]->twin == trial)
            HL_TRY(settle_as_duplicate(tuner->trials[i], trial, out_diag));
    return HAUL_OK;
}

haul_status hl_trial_retry(haul_trial *trial, haul_diag **out_diag) {
    hl_take_this(trial);
    haul_status status = try_again(trial, out_diag);
    if (status != HAUL_OK) hl_give_back(trial);
    return status;
}

/* A pending trial's program may be in another thread's hands, unless the trial has got as far as its code's hash. */
haul_status haul_trial_program(const haul_trial *trial, haul_program **out_program, haul_diag **out_diag) {
    HL_REQUIRE(out_program);
    *out_program = NULL;
    HL_REQUIRE(trial);
    if (trial->code_hash && trial->program) {
        *out_program = hl_program_retain(trial->program);
        return HAUL_OK;
    }
    const haul_tuner *tuner = trial->tuner;
    haul_kernel *kernel = NULL;
    haul_status status = trial->kernel ? HAUL_OK : make_kernel(trial, &tuner->maker, &kernel, out_diag);
    if (status == HAUL_OK)
        status = haul_compile(kernel ? kernel : trial->kernel, tuner->target->name, &tuner->compile, out_program, out_diag);
    haul_kernel_destroy(kernel);
    return status;
}
