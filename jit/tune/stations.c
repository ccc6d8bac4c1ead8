#include "tune/stations.h"

#include "codegen/program.h"

#include <math.h>

enum { LEAST_TIMEOUT_MS = 3000, PATIENCE = 10, HEARINGS = 3 };

void hl_stations_start(hl_stations *stations) {
    *stations = (hl_stations){.lock = PTHREAD_MUTEX_INITIALIZER, .has_changed = PTHREAD_COND_INITIALIZER};
}

bool hl_stations_add(hl_stations *stations, hl_station_list *list, const char *name, hl_link link, hl_problem *problem) {
    pthread_mutex_lock(&stations->lock);
    if (!list->items) list->items = hl_malloc(HL_MAX_THREADS * sizeof *list->items);
    if (list->items)
        list->items[list->count++] =
            (hl_station){.info = {.name = name, .loss = ""}, .link = link, .worker.greeting = {name, problem}};
    pthread_cond_broadcast(&stations->has_changed);
    pthread_mutex_unlock(&stations->lock);
    return list->items != NULL;
}

void hl_stations_rest(hl_stations *stations) {
    for (uint32_t i = 0; i < stations->runners.count; i++) hl_worker_stop(&stations->runners.items[i].worker);
    hl_text_release(&stations->claimed);
}

static void release_list(hl_station_list *list) {
    for (uint32_t i = 0; i < list->count; i++) haul_diag_destroy(list->items[i].loss);
    hl_free(list->items);
}

void hl_stations_release(hl_stations *stations) {
    hl_stations_rest(stations);
    release_list(&stations->runners);
    release_list(&stations->compilers);
    hl_text_release(&stations->posing);
    haul_program_destroy(stations->yardstick);
    pthread_cond_destroy(&stations->has_changed);
    pthread_mutex_destroy(&stations->lock);
}

/* Lending. The callers of these hold the lock. */

static hl_station *first_left(const hl_station_list *list, bool must_be_free) {
    for (uint32_t i = 0; i < list->count; i++)
        if (!list->items[i].loss && !(must_be_free && list->items[i].is_busy)) return &list->items[i];
    return NULL;
}

/* Waits for `wanted`, or with NULL for any. NULL if that is lost, or all are. */
static hl_station *borrow(hl_stations *stations, const hl_station_list *list, hl_station *wanted) {
    while (wanted ? !wanted->loss : list->lost < list->count) {
        hl_station *station = wanted ? wanted : first_left(list, true);
        if (station && !station->is_busy) {
            station->is_busy = true;
            return station;
        }
        pthread_cond_wait(&stations->has_changed, &stations->lock);
    }
    return NULL;
}

/* It keeps `loss`, which may be NULL. */
static void hand_back(hl_stations *stations, hl_station_list *list, hl_station *station, haul_diag *loss) {
    station->is_busy = false;
    station->loss = loss;
    list->lost += loss != NULL;
    pthread_cond_broadcast(&stations->has_changed);
}

/* The last runner is kept, so that a later call can try it again. Its failure is the caller's. */
static haul_status hand_back_runner(hl_stations *stations, hl_station *runner, haul_diag *failure, haul_diag **out_diag) {
    hl_station_list *runners = &stations->runners;
    bool is_last = runners->lost + 1 == runners->count;
    hand_back(stations, runners, runner, is_last ? NULL : failure);
    if (!failure || !is_last) return HAUL_OK;
    if (runners->count == 1 && !runner->link.send) return hl_diag_deliver(failure, out_diag);
    haul_status status =
        hl_fail(out_diag, haul_diag_status(failure), "no device is left to run candidates; the last, %s, failed: %s",
                runner->info.name, haul_diag_text(failure));
    haul_diag_destroy(failure);
    return status;
}

static double scale_of(const hl_stations *stations, const hl_station *runner) {
    if (runner == stations->runners.items) return 1;
    return runner->yardstick_ms > 0 ? stations->yardstick_ms / runner->yardstick_ms : 0;
}

static uint32_t timeout_of(const hl_stations *stations, hl_order order) {
    /* A candidate that takes far longer than all that have passed cannot win, so a hang need not cost the whole default. */
    double patient = stations->longest_pass_ms > 0 ? LEAST_TIMEOUT_MS + PATIENCE * stations->longest_pass_ms : INFINITY;
    return order.timing.timeout_ms ? order.timing.timeout_ms : (uint32_t)fmin(patient, HL_GPU_TIMEOUT_MS);
}

/* Gives up the lock while the borrowed runner works. Returns its failure, or NULL. */
static haul_diag *run_order(hl_stations *stations, hl_station *runner, hl_order order, hl_verdict *out_verdict) {
    order.timing.timeout_ms = timeout_of(stations, order);
    haul_diag *failure = NULL;
    pthread_mutex_unlock(&stations->lock);
    if (runner->link.send)
        (void)hl_link_try(&runner->link, &stations->posing, &order, out_verdict, &runner->worker.last_ms, &failure);
    else (void)hl_worker_try(&runner->worker, &order, out_verdict, &failure);
    pthread_mutex_lock(&stations->lock);
    if (failure) {
        hl_text_release(&out_verdict->reason);
        *out_verdict = (hl_verdict){0};
    }
    runner->info.runs += !failure && out_verdict->outcome != HAUL_OUTCOME_DROPPED;
    runner->has_passed_any |= hl_has_passed(out_verdict->outcome);
    if (hl_has_passed(out_verdict->outcome)) stations->longest_pass_ms = fmax(stations->longest_pass_ms, runner->worker.last_ms);
    return failure;
}

/* Has a borrowed runner time the yardstick, if that is due. */
static haul_diag *gauge(hl_stations *stations, hl_station *runner) {
    if (!stations->yardstick || runner->is_gauged) return NULL;
    hl_verdict verdict = {0};
    haul_diag *failure = run_order(stations, runner, stations->yardstick_order, &verdict);
    runner->is_gauged = !failure;
    runner->yardstick_ms = verdict.outcome == HAUL_OUTCOME_TIMED ? verdict.ms : 0;
    hl_text_release(&verdict.reason);
    return failure;
}

static haul_status await_gauge(hl_stations *stations, hl_station *runner, haul_diag **out_diag) {
    while (runner->is_busy && !runner->is_gauged) pthread_cond_wait(&stations->has_changed, &stations->lock);
    if (runner->is_gauged || !borrow(stations, &stations->runners, runner)) return HAUL_OK;
    return hand_back_runner(stations, runner, gauge(stations, runner), out_diag);
}

/* Hands the borrowed runner back. The turn stays empty if it fails. A turn `in_full` is timed and judged as if it might lead. */
static haul_status give_turn(hl_stations *stations, hl_station *runner, hl_order order, bool in_full, hl_turn *out_turn,
                             haul_diag **out_diag) {
    haul_diag *failure = gauge(stations, runner);
    double scale = scale_of(stations, runner);
    order.timing.best_ms = scale > 0 && !in_full ? stations->best_ms / scale : 0;
    if (!failure) failure = run_order(stations, runner, order, &out_turn->verdict);
    if (!failure) out_turn->runner = runner;
    return hand_back_runner(stations, runner, failure, out_diag);
}

/* Appeals. The callers of these hold the lock too. */

/* An empty turn if the runner is lost, or fails now. */
static hl_turn consult(hl_stations *stations, hl_station *runner, hl_order order) {
    hl_turn turn = {0};
    if (borrow(stations, &stations->runners, runner)) (void)give_turn(stations, runner, order, true, &turn, NULL);
    return turn;
}

/* The second turn takes the place of the first, whose runner is lost. */
static void overrule(hl_stations *stations, hl_turn *turn, hl_turn second, const char *offence) {
    if (borrow(stations, &stations->runners, turn->runner)) {
        haul_diag *loss = NULL;
        (void)hl_fail(&loss, HAUL_ERROR_DRIVER, "it %s a candidate that %s accepts: %s", offence, second.runner->info.name,
                      turn->verdict.reason.data ? turn->verdict.reason.data : "");
        (void)hand_back_runner(stations, turn->runner, loss, NULL);
    }
    hl_text_release(&turn->verdict.reason);
    *turn = second;
}

static bool is_mishap(haul_outcome outcome) {
    return outcome == HAUL_OUTCOME_FAULT || outcome == HAUL_OUTCOME_TIMEOUT || outcome == HAUL_OUTCOME_WRONG;
}

/* A runner whose driver is too old refuses at once, and so would take most of the candidates. So the others try what one has
 * refused, up to one that is known to work. If any accepts it, that is its turn, and the first is lost. A mishap becomes its
 * turn too, so that a later pass cannot hide that. */
static void appeal_refusal(hl_stations *stations, hl_order order, hl_turn *turn) {
    hl_station_list *runners = &stations->runners;
    for (hl_station *other = runners->items; other < runners->items + runners->count; other++) {
        if (other == turn->runner) continue;
        hl_turn second = consult(stations, other, order);
        if (hl_has_passed(second.verdict.outcome) || second.verdict.outcome == HAUL_OUTCOME_DROPPED) {
            overrule(stations, turn, second, "refuses");
            return;
        }
        if (is_mishap(second.verdict.outcome)) {
            hl_text_release(&turn->verdict.reason);
            *turn = second;
            return;
        }
        hl_text_release(&second.verdict.reason);
        if (second.runner && other->has_passed_any) return;
    }
}

static haul_outcome outcome_on(hl_stations *stations, hl_station *runner, hl_order order) {
    hl_turn turn = consult(stations, runner, order);
    hl_text_release(&turn.verdict.reason);
    return turn.verdict.outcome;
}

typedef enum finding { SUSPECT_IS_SICK, ANSWERS_VARY, SUSPECT_IS_SILENT, WITNESS_IS_SILENT } finding;

/* Whether a candidate that failed on the suspect and has just passed on the witness goes on doing so. One with a race seldom
 * does. The suspect gets many times as long as the witness took, so that a slower card is not taken for one that hangs. If
 * another candidate has shown it to be sick, its answers would say nothing. */
static finding hear(hl_stations *stations, hl_station *suspect, hl_station *witness, hl_order order) {
    hl_order patient = order;
    patient.timing.timeout_ms = (uint32_t)fmin(fmax(timeout_of(stations, order), PATIENCE * witness->worker.last_ms), UINT32_MAX);
    for (int hearing = 1; hearing < HEARINGS; hearing++) {
        haul_outcome outcome = outcome_on(stations, suspect, patient);
        if (hl_has_passed(outcome)) return ANSWERS_VARY;
        if (!is_mishap(outcome) && !suspect->is_sick) return SUSPECT_IS_SILENT;
        outcome = outcome_on(stations, witness, order);
        if (!hl_has_passed(outcome)) return is_mishap(outcome) ? ANSWERS_VARY : WITNESS_IS_SILENT;
    }
    return SUSPECT_IS_SICK;
}

static const char *doubt_of(finding found, haul_outcome outcome) {
    if (found != ANSWERS_VARY)
        return " (it passed on another card, but one of the two stopped answering before that was confirmed)";
    if (outcome == HAUL_OUTCOME_TIMEOUT) return " (it passed at other times, as with a race or a faster card)";
    return " (it passed at other times, as with a race or an unreliable card)";
}

/* A sick card faults, hangs or computes wrongly as a bad candidate does. So the next runner that can run it gives a second
 * opinion. A pass there counts only if the first runner is to blame, since a candidate that is right at times is wrong. */
static void appeal_mishap(hl_stations *stations, hl_order order, hl_turn *turn) {
    hl_station_list *runners = &stations->runners;
    uint32_t place = (uint32_t)(turn->runner - runners->items), count = runners->count;
    const char *doubt = NULL;
    for (uint32_t step = 1; step < count; step++) {
        hl_turn second = consult(stations, &runners->items[(place + step) % count], order);
        finding found = is_mishap(second.verdict.outcome) ? ANSWERS_VARY : WITNESS_IS_SILENT;
        if (hl_has_passed(second.verdict.outcome)) {
            found = hear(stations, turn->runner, second.runner, order);
        }
        if (hl_has_passed(second.verdict.outcome) || (doubt && found == ANSWERS_VARY))
            doubt = doubt_of(found, turn->verdict.outcome);
        if (found == SUSPECT_IS_SICK) {
            turn->runner->is_sick = true;
            overrule(stations, turn, second, "fails");
            return;
        }
        hl_text_release(&second.verdict.reason);
        if (found != WITNESS_IS_SILENT) break;
    }
    if (doubt) hl_text_add(&turn->verdict.reason, doubt);
}

/* What the tuner calls */

hl_station *hl_stations_home(hl_stations *stations) {
    pthread_mutex_lock(&stations->lock);
    hl_station *home = first_left(&stations->runners, false);
    pthread_mutex_unlock(&stations->lock);
    return home;
}

bool hl_stations_claim(hl_stations *stations, uint64_t code) {
    pthread_mutex_lock(&stations->lock);
    bool is_new = true;
    for (size_t at = 0; is_new && at < stations->claimed.length; at += sizeof code)
        is_new = hl_load_little(stations->claimed.data + at, sizeof code) != code;
    if (is_new) hl_text_append(&stations->claimed, &code, sizeof code);
    pthread_mutex_unlock(&stations->lock);
    return is_new;
}

void hl_stations_set_best(hl_stations *stations, double ms) {
    pthread_mutex_lock(&stations->lock);
    stations->best_ms = ms;
    pthread_mutex_unlock(&stations->lock);
}

haul_status hl_stations_try(hl_stations *stations, const haul_program *program, hl_timing timing, bool at_home, hl_turn *out_turn,
                            haul_diag **out_diag) {
    hl_order order = {.timing = timing};
    HL_TRY(haul_program_output(program, HAUL_OUTPUT_SAVED, &order.program, &order.program_size, out_diag));
    haul_status status = HAUL_OK;
    pthread_mutex_lock(&stations->lock);
    while (status == HAUL_OK && !out_turn->runner) {
        hl_station *runner = borrow(stations, &stations->runners, at_home ? first_left(&stations->runners, false) : NULL);
        if (runner) status = give_turn(stations, runner, order, false, out_turn, out_diag);
    }
    if (out_turn->verdict.outcome == HAUL_OUTCOME_UNFIT) appeal_refusal(stations, order, out_turn);
    if (is_mishap(out_turn->verdict.outcome)) appeal_mishap(stations, order, out_turn);
    pthread_mutex_unlock(&stations->lock);
    return status;
}

haul_status hl_stations_scale(hl_stations *stations, hl_station *runner, const haul_program *program, hl_timing timing,
                              double *out_scale, haul_diag **out_diag) {
    *out_scale = 1;
    if (runner == stations->runners.items) return HAUL_OK;
    hl_order order = {.timing = timing};
    order.timing.drops = false;
    if (!stations->yardstick)
        HL_TRY(haul_program_output(program, HAUL_OUTPUT_SAVED, &order.program, &order.program_size, out_diag));
    pthread_mutex_lock(&stations->lock);
    if (!stations->yardstick) {
        stations->yardstick = hl_program_retain(program);
        stations->yardstick_order = order;
    }
    haul_status status = HAUL_OK;
    for (hl_station *first = stations->runners.items; status == HAUL_OK && stations->yardstick_ms == 0 && first <= runner;
         first++) {
        status = await_gauge(stations, first, out_diag);
        stations->yardstick_ms = first->yardstick_ms;
    }
    if (status == HAUL_OK) status = await_gauge(stations, runner, out_diag);
    /* A runner on which the yardstick did not pass keeps its own times. */
    if (!runner->is_gauged || scale_of(stations, runner) > 0) *out_scale = scale_of(stations, runner);
    pthread_mutex_unlock(&stations->lock);
    return status;
}

/* Gives nothing if all compilers are lost. */
static void compile_remotely(hl_stations *stations, const hl_text *request, haul_program **out_program, haul_diag **out_refusal) {
    hl_station *compiler = NULL;
    pthread_mutex_lock(&stations->lock);
    while (!*out_program && !*out_refusal && (compiler = borrow(stations, &stations->compilers, NULL))) {
        haul_diag *failure = NULL;
        pthread_mutex_unlock(&stations->lock);
        (void)hl_link_compile(&compiler->link, request, out_program, out_refusal, &failure);
        pthread_mutex_lock(&stations->lock);
        compiler->info.compiles += !failure;
        hand_back(stations, &stations->compilers, compiler, failure);
    }
    pthread_mutex_unlock(&stations->lock);
}

haul_status hl_stations_compile(hl_stations *stations, const haul_kernel *kernel, const char *target,
                                const haul_compile_options *options, haul_program **out_program, haul_diag **out_diag) {
    pthread_mutex_lock(&stations->lock);
    bool has_remote = stations->compilers.lost < stations->compilers.count;
    pthread_mutex_unlock(&stations->lock);
    if (has_remote) {
        char *text = NULL;
        hl_text request = {0};
        haul_diag *refusal = NULL;
        HL_TRY(haul_kernel_print(kernel, HAUL_PRINT_LOCATIONS, &text, out_diag));
        haul_status status =
            hl_link_write((hl_request){HL_TO_MAKE_CODE, target, .kernel = text, .options = *options}, &request, out_diag);
        haul_text_destroy(text);
        if (status == HAUL_OK) compile_remotely(stations, &request, out_program, &refusal);
        hl_text_release(&request);
        if (refusal) return hl_diag_deliver(refusal, out_diag);
        if (status != HAUL_OK || *out_program) return status;
    }
    return haul_compile(kernel, target, options, out_program, out_diag);
}

const haul_station_info *hl_stations_show(hl_stations *stations, uint32_t index) {
    bool runs = index < stations->runners.count;
    if (!runs && index - stations->runners.count >= stations->compilers.count) return NULL;
    hl_station *station = runs ? &stations->runners.items[index] : &stations->compilers.items[index - stations->runners.count];
    pthread_mutex_lock(&stations->lock);
    station->shown = station->info;
    station->shown.loss = haul_diag_text(station->loss);
    station->shown.scale = scale_of(stations, station);
    pthread_mutex_unlock(&stations->lock);
    return &station->shown;
}
