/* One candidate's turn on a device: fresh inputs, poisoned outputs, a run that is judged, and then the timed runs. */
#include "tune/stand.h"

#include "base/clock.h"
#include "base/type.h"

#include <stdlib.h>
#include <string.h>

/* More than any GPU's last cache, as far as a small card can spare it. */
enum { FLUSH_BYTES = 256 << 20, FLUSH_PARTS_OF_MEMORY = 8 };
/* A candidate's runs, flushes included, aim at MEASURING_MS. One that is SLOW_FACTOR times the best cannot win. */
enum { MEASURING_MS = 50, MIN_REPETITIONS = 5, SLOW_FACTOR = 2, SLOW_REPETITIONS = 2, RUNS_IN_A_TIMEOUT = 16 };

typedef struct hl_stand_view stand_view;

static size_t image_bytes(const hl_given *given) { return given->bytes + HL_MARGIN_BYTES; }
static bool is_poisoned(const hl_given *given, const stand_view *view) {
    return view->access == HAUL_WRITE && given->expected && !given->keeps_data;
}

/* Inputs too come again from the host, since a candidate that went astray may have written anywhere on the device. */
static haul_status reset_view(haul_device *device, const hl_given *given, stand_view *view, haul_diag **out_diag) {
    size_t bytes = image_bytes(given);
    if (!view->memory) HL_TRY(haul_memory_allocate(device, bytes, (void **)&view->memory, out_diag));
    if (view->access == HAUL_READ && given->data)
        return haul_memory_upload(device, view->memory, given->data, given->bytes, NULL, out_diag);
    if (view->access == HAUL_READ) return haul_memory_fill(device, view->memory, 0, given->bytes, NULL, out_diag);
    char **image = &view->images[is_poisoned(given, view)];
    if (!*image && !(*image = hl_given_image(given, is_poisoned(given, view)))) return hl_fail_memory(out_diag);
    HL_TRY(haul_memory_upload(device, view->memory, *image, bytes, NULL, out_diag));
    if (view->access == HAUL_WRITE) return HAUL_OK;
    if (!view->copy) HL_TRY(haul_memory_allocate(device, bytes, (void **)&view->copy, out_diag));
    return haul_memory_copy(device, view->copy, view->memory, bytes, NULL, out_diag);
}

static haul_status prepare_timing(hl_stand *stand, const hl_timing *timing, haul_diag **out_diag) {
    for (int i = 0; i < 2 * HL_MAX_REPETITIONS; i++)
        if (!stand->events[i / 2][i % 2]) HL_TRY(haul_event_create(stand->device, &stand->events[i / 2][i % 2], out_diag));
    if (!timing->flushes_l2 || stand->flush) return HAUL_OK;
    stand->flush_bytes =
        (size_t)hl_min(FLUSH_BYTES, (int64_t)(haul_device_get_info(stand->device)->memory_bytes / FLUSH_PARTS_OF_MEMORY));
    return haul_memory_allocate(stand->device, stand->flush_bytes, &stand->flush, out_diag);
}

static haul_status prepare(hl_stand *stand, const haul_program *program, const hl_timing *timing, haul_diag **out_diag) {
    if (!stand->views && !(stand->views = hl_malloc((stand->problem->count + 1) * sizeof *stand->views))) {
        (void)hl_fail_memory(out_diag);
        return HAUL_ERROR_MEMORY;
    }
    stand->view_count = stand->problem->count;
    for (uint32_t i = 0; i < stand->view_count; i++) stand->views[i].access = 0;
    const haul_param_info *param = NULL;
    for (uint32_t i = 0; (param = haul_program_param(program, i)); i++) {
        uint32_t index = hl_problem_find(stand->problem, param->name);
        stand->views[index].access = param->access & HAUL_READ_WRITE;
        if (param->rank) HL_TRY(reset_view(stand->device, &stand->problem->items[index], &stand->views[index], out_diag));
    }
    return timing->is_wanted ? prepare_timing(stand, timing, out_diag) : HAUL_OK;
}

static void bind(const hl_stand *stand, const haul_program *program, haul_launch *launch) {
    const haul_param_info *param = NULL;
    for (uint32_t i = 0; (param = haul_program_param(program, i)); i++) {
        uint32_t index = hl_problem_find(stand->problem, param->name);
        const hl_given *given = &stand->problem->items[index];
        if (given->kind == HL_GIVEN_FLOAT) haul_launch_set_float(launch, given->name, given->real);
        else if (given->kind == HL_GIVEN_INT && (hl_is_integer(param->type) || hl_is_bool(param->type)))
            haul_launch_set_int(launch, given->name, given->integer);
        else if (given->kind == HL_GIVEN_INT) haul_launch_set_float(launch, given->name, (double)given->integer);
        else
            haul_launch_set_view(launch, given->name, given->element, stand->views[index].memory + given->first, given->rank,
                                 given->shape, given->strides);
    }
}

/* Most candidates of one kernel give the same bits, and comparing those is many times quicker than judging each element. */
static haul_status judge_view(haul_device *device, const hl_given *given, stand_view *view, hl_verdict *verdict,
                              haul_diag **out_diag) {
    size_t bytes = image_bytes(given);
    if (!view->result && !(view->result = hl_realloc(NULL, bytes))) return hl_fail_memory(out_diag);
    char *result = view->result;
    HL_TRY(haul_memory_download(device, result, view->memory, bytes, NULL, out_diag));
    if (view->approved && memcmp(view->approved, result, bytes) == 0) return HAUL_OK;
    if (hl_given_judge(given, view->images[is_poisoned(given, view)], result, &verdict->reason)) {
        view->result = view->approved;
        view->approved = result;
    } else {
        *verdict = (hl_verdict){HAUL_OUTCOME_WRONG, .reason = verdict->reason};
    }
    return HAUL_OK;
}

static haul_status judge_outputs(hl_stand *stand, hl_verdict *verdict, haul_diag **out_diag) {
    for (uint32_t i = 0; verdict->outcome != HAUL_OUTCOME_WRONG && i < stand->problem->count; i++)
        if (stand->views[i].access & HAUL_WRITE)
            HL_TRY(judge_view(stand->device, &stand->problem->items[i], &stand->views[i], verdict, out_diag));
    return HAUL_OK;
}

/* The flush also keeps the device busy while the launch is queued, so the events do not count the host's delay. */
static haul_status queue_timed_run(const hl_stand *stand, haul_launch *launch, haul_event *const *events, haul_diag **out_diag) {
    for (uint32_t i = 0; i < stand->problem->count; i++) {
        const stand_view *view = &stand->views[i];
        if (view->access == HAUL_READ_WRITE)
            HL_TRY(haul_memory_copy(stand->device, view->memory, view->copy, stand->problem->items[i].bytes, NULL, out_diag));
    }
    HL_TRY(haul_memory_fill(stand->device, stand->flush, 0, stand->flush_bytes, NULL, out_diag));
    HL_TRY(haul_event_record(events[0], NULL, out_diag));
    HL_TRY(haul_launch_run(launch, NULL, out_diag));
    return haul_event_record(events[1], NULL, out_diag);
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static haul_status time_runs(const hl_stand *stand, haul_launch *launch, uint32_t count, hl_verdict *verdict,
                             haul_diag **out_diag) {
    double times[HL_MAX_REPETITIONS];
    for (uint32_t i = 0; i < count; i++) HL_TRY(queue_timed_run(stand, launch, stand->events[i], out_diag));
    for (uint32_t i = 0; i < count; i++)
        HL_TRY(haul_event_elapsed_ms(stand->events[i][0], stand->events[i][1], &times[i], out_diag));
    qsort(times, count, sizeof *times, ascending);
    verdict->ms = times[(count - 1) / 2];
    verdict->repetitions = count;
    return HAUL_OK;
}

/* A single time can be an outlier, so a candidate is called slow only on the better of two. Those also warm the device up. */
static haul_status measure(const hl_stand *stand, haul_launch *launch, const hl_timing *timing, hl_verdict *verdict,
                           haul_diag **out_diag) {
    double start = hl_now_ms();
    verdict->outcome = HAUL_OUTCOME_TIMED;
    HL_TRY(time_runs(stand, launch, SLOW_REPETITIONS, verdict, out_diag));
    double each = (hl_now_ms() - start) / SLOW_REPETITIONS;
    if ((timing->best_ms > 0 && verdict->ms > SLOW_FACTOR * timing->best_ms) || each * RUNS_IN_A_TIMEOUT > timing->timeout_ms)
        return HAUL_OK;
    int64_t count = each * HL_MAX_REPETITIONS > MEASURING_MS ? (int64_t)(MEASURING_MS / each) : HL_MAX_REPETITIONS;
    return time_runs(stand, launch, (uint32_t)hl_max(count, MIN_REPETITIONS), verdict, out_diag);
}

/* A race may show in one run of many, so a candidate that would lead is judged again on its last. */
static haul_status run(hl_stand *stand, haul_launch *launch, const hl_timing *timing, hl_verdict *verdict, haul_diag **out_diag) {
    HL_TRY(haul_launch_run(launch, NULL, out_diag));
    HL_TRY(haul_device_synchronize(stand->device, out_diag));
    verdict->outcome = HAUL_OUTCOME_UNTIMED;
    HL_TRY(judge_outputs(stand, verdict, out_diag));
    if (verdict->outcome != HAUL_OUTCOME_UNTIMED || !timing->is_wanted) return HAUL_OK;
    HL_TRY(measure(stand, launch, timing, verdict, out_diag));
    return timing->best_ms == 0 || verdict->ms < timing->best_ms ? judge_outputs(stand, verdict, out_diag) : HAUL_OK;
}

static haul_outcome outcome_of(haul_status failure) {
    if (failure == HAUL_ERROR_FINDINGS) return HAUL_OUTCOME_FINDINGS;
    return failure == HAUL_ERROR_DEVICE_LOST ? HAUL_OUTCOME_FAULT : HAUL_OUTCOME_UNFIT;
}

/* Makes a failure, which it destroys, the candidate's verdict, unless it is the stand's own. */
static haul_status reject(haul_diag *failure, hl_verdict *verdict, haul_diag **out_diag) {
    haul_status status = haul_diag_status(failure);
    if (status == HAUL_ERROR_MEMORY || status == HAUL_ERROR_INTERNAL) return hl_diag_deliver(failure, out_diag);
    *verdict = (hl_verdict){outcome_of(status), .loses_device = status == HAUL_ERROR_DEVICE_LOST};
    hl_text_add(&verdict->reason, haul_diag_text(failure));
    haul_diag_destroy(failure);
    return HAUL_OK;
}

static hl_footprint footprint_of(const hl_stand *stand, const haul_function *function) {
    const haul_function_info *info = haul_function_get_info(function);
    if (!info || haul_device_get_info(stand->device)->backend == HAUL_BACKEND_CPU) return (hl_footprint){0};
    return (hl_footprint){info->local_bytes, !info->blocks_per_multiprocessor};
}

static haul_status try_loaded(hl_stand *stand, const haul_program *program, haul_function *function, const hl_timing *timing,
                              hl_verdict *verdict, haul_diag **out_diag) {
    HL_TRY(prepare(stand, program, timing, out_diag));
    haul_launch *launch = NULL;
    haul_diag *diag = NULL;
    haul_status status = haul_launch_create(function, &launch, &diag);
    if (status == HAUL_OK) bind(stand, program, launch);
    if (status == HAUL_OK && stand->on_loaded) stand->on_loaded(stand->context, footprint_of(stand, function));
    if (status == HAUL_OK) status = run(stand, launch, timing, verdict, &diag);
    haul_launch_destroy(launch);
    return status == HAUL_OK ? HAUL_OK : reject(diag, verdict, out_diag);
}

haul_status hl_stand_try(hl_stand *stand, const haul_program *program, const hl_timing *timing, hl_verdict *out_verdict,
                         haul_diag **out_diag) {
    haul_function *function = NULL;
    haul_diag *diag = NULL;
    haul_status status = haul_function_load(stand->device, program, &function, &diag);
    hl_footprint footprint = footprint_of(stand, function);
    if (status != HAUL_OK) status = reject(diag, out_verdict, out_diag);
    else if (timing->drops && hl_is_hampered(footprint, timing->most_local_bytes)) out_verdict->outcome = HAUL_OUTCOME_DROPPED;
    else status = try_loaded(stand, program, function, timing, out_verdict, out_diag);
    haul_function_destroy(function);
    out_verdict->footprint = footprint;
    return status == HAUL_OK && out_verdict->reason.failed ? hl_fail_memory(out_diag) : status;
}

void hl_stand_release(hl_stand *stand) {
    for (uint32_t i = 0; i < stand->view_count; i++) {
        const stand_view *view = &stand->views[i];
        (void)haul_memory_free(stand->device, view->memory, NULL);
        (void)haul_memory_free(stand->device, view->copy, NULL);
        hl_free(view->images[0]);
        hl_free(view->images[1]);
        hl_free(view->result);
        hl_free(view->approved);
    }
    hl_free(stand->views);
    (void)haul_memory_free(stand->device, stand->flush, NULL);
    for (int i = 0; i < 2 * HL_MAX_REPETITIONS; i++) haul_event_destroy(stand->events[i / 2][i % 2]);
}
