/* A tuner's life, and the calls that describe its space and its problem. */
#include "base/letters.h"
#include "compile/compile.h"
#include "runtime/handles.h"
#include "tune/tuner.h"

#include <math.h>
#include <string.h>

enum { MAX_VALUES = 1 << 16, USUAL_AHEAD = 8, AHEAD_FOR_A_RUNNER = 2 };
enum {
    KNOWN_FLAGS = HAUL_TUNE_RANDOM | HAUL_TUNE_ISOLATE | HAUL_TUNE_SCREEN | HAUL_TUNE_WARM_L2 | HAUL_TUNE_FRESH |
                  HAUL_TUNE_NO_RECORD | HAUL_TUNE_IN_PROCESS | HAUL_TUNE_IN_ORDER | HAUL_TUNE_NO_DROPS | HAUL_TUNE_ALL_GPUS
};

#define CLASH(a, b) {(a) | (b), #a " and " #b}
static const struct clash {
    uint32_t flags;
    const char *names;
} clashes[] = {CLASH(HAUL_TUNE_ISOLATE, HAUL_TUNE_IN_PROCESS), CLASH(HAUL_TUNE_ALL_GPUS, HAUL_TUNE_IN_PROCESS),
               CLASH(HAUL_TUNE_RANDOM, HAUL_TUNE_IN_ORDER)};

void hl_tuner_defer(haul_tuner *tuner, const char *format, ...) {
    if (tuner->mistake) return;
    va_list arguments;
    va_start(arguments, format);
    tuner->mistake = hl_diag_create(HAUL_ERROR_ARGUMENT, HL_NOWHERE, format, arguments);
    va_end(arguments);
}

haul_status hl_tuner_report(const haul_tuner *tuner, haul_diag **out_diag) {
    return tuner->mistake ? hl_fail(out_diag, haul_diag_status(tuner->mistake), "%s", haul_diag_text(tuner->mistake)) : HAUL_OK;
}

/* A copy that lasts as long as the tuner. NULL for NULL, and when memory runs out, which is then the tuner's mistake. */
static const void *keep(haul_tuner *tuner, const void *bytes, size_t size) {
    void *copy = bytes ? hl_realloc(NULL, size) : NULL;
    if (copy) hl_text_append(&tuner->copies, (const void *)&copy, sizeof copy);
    if (copy && !tuner->copies.failed) return memcpy(copy, bytes, size);
    hl_free(copy);
    if (bytes && !tuner->mistake) (void)hl_fail_memory(&tuner->mistake);
    return NULL;
}

static const char *keep_string(haul_tuner *tuner, const char *string) {
    return keep(tuner, string, string ? strlen(string) + 1 : 0);
}

static haul_status read_options(haul_tuner *tuner, const haul_tune_options *theirs, haul_diag **out_diag) {
    haul_tune_options *ours = &tuner->options;
    if (!hl_read_options(ours, sizeof *ours, theirs))
        return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "haul_tuner_create: set the options' size to sizeof(haul_tune_options)");
    if (ours->flags & ~KNOWN_FLAGS)
        return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "haul_tuner_create: the flags hold the unknown bits %#x",
                       ours->flags & ~KNOWN_FLAGS);
    for (const struct clash *clash = clashes; clash < clashes + HL_COUNT(clashes); clash++)
        if ((ours->flags & clash->flags) == clash->flags)
            return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "haul_tuner_create: %s exclude each other", clash->names);
    if (ours->ahead > HAUL_MAX_TUNE_AHEAD)
        return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "haul_tuner_create: `ahead` is %llu, and may be %d at most",
                       (unsigned long long)ours->ahead, HAUL_MAX_TUNE_AHEAD);
    HL_TRY(hl_read_compile_options(&tuner->compile, ours->compile, out_diag));
    tuner->compile.size = sizeof tuner->compile;
    ours->compile = &tuner->compile;
    ours->problem = keep_string(tuner, ours->problem);
    ours->records = keep_string(tuner, ours->records);
    ours->threads = hl_thread_count(ours->threads);
    return hl_tuner_report(tuner, out_diag);
}

haul_status haul_tuner_create(const char *name, haul_device *device, const haul_tune_options *options, haul_tuner **out_tuner,
                              haul_diag **out_diag) {
    HL_REQUIRE(out_tuner);
    *out_tuner = NULL;
    HL_REQUIRE(name);
    HL_REQUIRE(device);
    if (!hl_is_name(name)) return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, HL_NOT_A_NAME, __func__, name);
    haul_tuner *tuner = hl_malloc(sizeof *tuner);
    if (!tuner) return hl_fail_memory(out_diag);
    tuner->device = tuner->stand.device = device;
    tuner->target = &device->target->info;
    tuner->name = keep_string(tuner, name);
    tuner->space.size = 1;
    tuner->stand.problem = &tuner->problem;
    hl_stations_start(&tuner->stations);
    haul_status status = read_options(tuner, options, out_diag);
    if (status == HAUL_OK) *out_tuner = tuner;
    else haul_tuner_destroy(tuner);
    return status;
}

void haul_tuner_destroy(haul_tuner *tuner) {
    if (!tuner) return;
    hl_stations_release(&tuner->stations);
    hl_learner_destroy(tuner->learner);
    hl_stand_release(&tuner->stand);
    hl_problem_release(&tuner->problem);
    hl_problem_release(&tuner->screen_problem);
    hl_record_release(&tuner->record);
    for (uint32_t i = 0; i < tuner->trial_count; i++) hl_trial_destroy(tuner->trials[i]);
    for (size_t i = 0; i < tuner->copies.length / sizeof(void *); i++) hl_free(((void **)tuner->copies.data)[i]);
    hl_text_release(&tuner->copies);
    haul_diag_destroy(tuner->mistake);
    hl_free((void *)tuner->trials);
    hl_free((void *)tuner->ranked);
    hl_free((void *)tuner->history);
    hl_free(tuner);
}

/* Whether a call that sets the tuner up may go ahead. */
static bool is_open(haul_tuner *tuner, const char *call) {
    if (tuner && tuner->is_set_up) hl_tuner_defer(tuner, "%s: it comes after the search began; set a tuner up first", call);
    return tuner && !tuner->mistake;
}

static bool is_open_for(haul_tuner *tuner, const char *call, const char *name) {
    if (is_open(tuner, call) && !hl_is_name(name)) hl_tuner_defer(tuner, HL_NOT_A_NAME, call, name ? name : "(NULL)");
    return is_open(tuner, call);
}

/* Leaves a setter that has a `name`. */
#define REFUSE(format, ...)                                                     \
    do {                                                                        \
        hl_tuner_defer(tuner, "%s: '%s' " format, __func__, name, __VA_ARGS__); \
        return;                                                                 \
    } while (0)

void haul_tuner_add_param(haul_tuner *tuner, const char *name, const int64_t *values, uint32_t count) {
    if (!is_open_for(tuner, __func__, name)) return;
    hl_tune_space *space = &tuner->space;
    if (hl_space_find(space, name) < space->count) REFUSE("%s", "is a parameter already");
    if (space->count == HAUL_MAX_TUNE_PARAMS) REFUSE("is one too many; a tuner has at most %d parameters", HAUL_MAX_TUNE_PARAMS);
    if (!values || !count || count > MAX_VALUES) REFUSE("has %u values, and needs 1 to %d", values ? count : 0, MAX_VALUES);
    if (space->size > (uint64_t)INT64_MAX / count) REFUSE("%s", "makes 2^63 combinations or more");
    struct hl_tune_param param = {keep_string(tuner, name), keep(tuner, values, count * sizeof *values), count};
    if (!tuner->mistake) hl_space_add(space, param);
}

void hl_tuner_list_settings(haul_tuner *tuner, const char *const *settings, uint32_t count) {
    int64_t *numbers = hl_malloc(count * sizeof *numbers);
    for (uint32_t i = 0; numbers && i < count; i++) numbers[i] = i;
    if (numbers) haul_tuner_add_param(tuner, "setting", numbers, count);
    else if (!tuner->mistake) (void)hl_fail_memory(&tuner->mistake);
    tuner->settings = settings;
    hl_free(numbers);
}

#define SET_CALLBACK(field, function)   \
    do {                                \
        tuner->field.call = function;   \
        tuner->field.context = context; \
    } while (0)

void haul_tuner_set_constraint(haul_tuner *tuner, haul_tune_constraint allows, void *context) {
    if (is_open(tuner, __func__)) SET_CALLBACK(constraint, allows);
}

static hl_maker *current_maker(haul_tuner *tuner) {
    return tuner->has_screen_problem && hl_can_build(&tuner->maker) ? &tuner->screen_maker : &tuner->maker;
}

void haul_tuner_set_build(haul_tuner *tuner, haul_tune_build build, void *context) {
    if (is_open(tuner, __func__)) *current_maker(tuner) = (hl_maker){build, NULL, context};
}

void haul_tuner_set_make(haul_tuner *tuner, haul_tune_make make, void *context) {
    if (is_open(tuner, __func__)) *current_maker(tuner) = (hl_maker){NULL, make, context};
}

void haul_tuner_set_measure(haul_tuner *tuner, haul_tune_measure measure, void *context) {
    if (is_open(tuner, __func__)) SET_CALLBACK(measure, measure);
}

void haul_tuner_set_progress(haul_tuner *tuner, haul_tune_progress go_on, void *context) {
    if (is_open(tuner, __func__)) SET_CALLBACK(progress, go_on);
}

static void add_station(haul_tuner *tuner, hl_station_list *list, const char *name, hl_link link) {
    name = keep_string(tuner, name);
    if (!tuner->mistake && !hl_stations_add(&tuner->stations, list, name, link, &tuner->problem))
        (void)hl_fail_memory(&tuner->mistake);
}

void haul_tuner_add_remote(haul_tuner *tuner, const char *name, const char *card, haul_tune_send send, void *context) {
    if (tuner && (!name || !send)) hl_tuner_defer(tuner, "%s: %s is NULL", __func__, name ? "send" : "name");
    if (!tuner || tuner->mistake) return;
    hl_stations *stations = &tuner->stations;
    hl_station_list *list = card ? &stations->runners : &stations->compilers;
    if (list->count == HL_MAX_THREADS) REFUSE("is one too many; a tuner has at most %d remotes of each kind", HL_MAX_THREADS);
    if (card && tuner->options.flags & (HAUL_TUNE_IN_PROCESS | HAUL_TUNE_ALL_GPUS))
        REFUSE("%s", "would run candidates elsewhere, so the tuner can have neither HAUL_TUNE_IN_PROCESS nor HAUL_TUNE_ALL_GPUS");
    if (card && list->count && !list->items[0].link.send)
        REFUSE("%s", "comes after the search began on this host's device; add the first remote that runs before that");
    if (card && stations->card && strcmp(card, stations->card) != 0)
        REFUSE("has the card '%.200s', and the others '%.200s'; times of different models cannot be compared", card,
               stations->card);
    if (card && !stations->card) stations->card = keep_string(tuner, card);
    add_station(tuner, list, name, (hl_link){.send = send, .context = context});
}

void haul_tuner_begin_screen_problem(haul_tuner *tuner) {
    if (!is_open(tuner, __func__)) return;
    tuner->has_screen_problem = true;
    tuner->options.flags |= HAUL_TUNE_SCREEN;
}

static hl_problem *current_problem(haul_tuner *tuner) {
    return tuner->has_screen_problem ? &tuner->screen_problem : &tuner->problem;
}

static void give(haul_tuner *tuner, const char *name, hl_given given) {
    given.name = keep_string(tuner, name);
    if (tuner->mistake) return;
    hl_given *place = hl_problem_enter(current_problem(tuner), given.name);
    if (place) *place = given;
    else (void)hl_fail_memory(&tuner->mistake);
}

void haul_tuner_set_int(haul_tuner *tuner, const char *name, int64_t value) {
    if (is_open_for(tuner, __func__, name)) give(tuner, name, (hl_given){.kind = HL_GIVEN_INT, .integer = value});
}

void haul_tuner_set_float(haul_tuner *tuner, const char *name, double value) {
    if (is_open_for(tuner, __func__, name)) give(tuner, name, (hl_given){.kind = HL_GIVEN_FLOAT, .real = value});
}

static const char *keep_array(haul_tuner *tuner, const hl_given *view, const void *first_element) {
    return first_element && view->bytes ? keep(tuner, (const char *)first_element - view->first, view->bytes) : NULL;
}

void haul_tuner_set_view(haul_tuner *tuner, const char *name, haul_type element, const void *data, uint32_t rank,
                         const int64_t *shape, const int64_t *strides) {
    if (!is_open_for(tuner, __func__, name)) return;
    if (!hl_is_data(element) || hl_is_vector(element))
        REFUSE("must have elements of a scalar type, not %s", hl_type_text(element).text);
    if (!shape || rank < 1 || rank > HAUL_MAX_RANK)
        REFUSE("needs a shape of 1 to %d extents, and has %u", HAUL_MAX_RANK, shape ? rank : 0);
    hl_given view = {.kind = HL_GIVEN_VIEW, .element = element, .rank = rank};
    int64_t row_major = 1;
    for (uint32_t dim = rank; dim-- > 0;) {
        view.shape[dim] = shape[dim];
        view.strides[dim] = strides ? strides[dim] : row_major;
        if (__builtin_mul_overflow(row_major, hl_max(shape[dim], 1), &row_major)) row_major = INT64_MAX;
    }
    if (!hl_given_measure(&view))
        REFUSE("%s", "has a negative extent, or reaches past any memory; strides count elements, not bytes");
    view.data = keep_array(tuner, &view, data);
    give(tuner, name, view);
}

void haul_tuner_expect(haul_tuner *tuner, const char *name, const void *expected, double absolute, double relative) {
    if (!is_open_for(tuner, __func__, name)) return;
    hl_problem *problem = current_problem(tuner);
    uint32_t index = hl_problem_find(problem, name);
    if (index == problem->count || problem->items[index].kind != HL_GIVEN_VIEW)
        REFUSE("%s", "is not a view; call haul_tuner_set_view first");
    if (!isfinite(absolute) || !isfinite(relative) || absolute < 0 || relative < 0)
        REFUSE("%s", "needs tolerances that are finite, and 0 or more");
    hl_given *view = &problem->items[index];
    view->has_expectation = true;
    view->expected = keep_array(tuner, view, expected);
    view->absolute = absolute;
    view->relative = relative;
}

/* The end of the setting up */

static bool is_same_model(const haul_device_info *a, const haul_device_info *b) {
    return a->backend == b->backend && a->multiprocessors == b->multiprocessors && strcmp(a->name, b->name) == 0 &&
           strcmp(a->target, b->target) == 0;
}

/* A measuring callback has one device in mind, and takes the candidates one at a time. */
static haul_status add_own_devices(haul_tuner *tuner, haul_diag **out_diag) {
    const haul_device_info *own = haul_device_get_info(tuner->device), *other = NULL;
    hl_station_list *runners = &tuner->stations.runners;
    haul_device_list *list = NULL;
    if (tuner->options.flags & HAUL_TUNE_ALL_GPUS && own->backend != HAUL_BACKEND_CPU && !tuner->measure.call)
        HL_TRY(haul_device_list_create(&list, out_diag));
    tuner->stations.card = own->name;
    add_station(tuner, runners, own->id, (hl_link){0});
    for (uint32_t i = 0; (other = haul_device_list_at(list, i)) && runners->count < HL_MAX_THREADS; i++)
        if (is_same_model(own, other) && strcmp(own->id, other->id) != 0) add_station(tuner, runners, other->id, (hl_link){0});
    haul_device_list_destroy(list);
    return hl_tuner_report(tuner, out_diag);
}

haul_status hl_tuner_open(haul_tuner *tuner, haul_diag **out_diag) {
    haul_tune_options *options = &tuner->options;
    hl_stations *stations = &tuner->stations;
    const haul_device_info *own = haul_device_get_info(tuner->device);
    /* So that the order of the setters' calls does not choose the record. */
    hl_problem_sort(&tuner->problem);
    hl_problem_sort(&tuner->screen_problem);
    if (!stations->runners.count) HL_TRY(add_own_devices(tuner, out_diag));
    tuner->is_on_cpu = own->backend == HAUL_BACKEND_CPU && strcmp(stations->card, own->name) == 0;
    hl_text_release(&stations->posing);
    if (stations->runners.items[0].link.send)
        HL_TRY(hl_link_write((hl_request){HL_TO_POSE, own->target, stations->card, .problem = &tuner->problem}, &stations->posing,
                             out_diag));
    if (!options->ahead) options->ahead = (uint64_t)hl_max(USUAL_AHEAD, AHEAD_FOR_A_RUNNER * stations->runners.count);
    hl_learner_destroy(tuner->learner);
    tuner->learner = NULL;
    bool learns = (options->max_trials || options->budget_ms) && !(options->flags & (HAUL_TUNE_RANDOM | HAUL_TUNE_IN_ORDER));
    if (learns && !(tuner->learner = hl_learner_create(&tuner->space, tuner->settings, options->seed)))
        return hl_fail_memory(out_diag);
    return hl_recall_open(tuner, out_diag);
}
