/* A run. One crew compiles the trials that are on their way, and with several runners another gives them their turns. The tuner's
 * thread settles them in their order, so the speed of threads and devices decides nothing. */
#include "tune/tuner.h"

/* A search that does not learn keeps this many trials ahead for each thread, so that one slow compile leaves no thread idle. */
enum { AHEAD_FOR_A_THREAD = 4 };
_Static_assert(AHEAD_FOR_A_THREAD *HL_MAX_THREADS <= HAUL_MAX_TUNE_AHEAD, "a pipeline is too short");
/* The finalists are the first few in rank that come this close to the leader. */
enum { FINALISTS = 4, FINALIST_PERCENT = 110, MOST_FINALS = 16 };

typedef struct pipeline {
    haul_tuner *tuner;
    hl_crew crew, turn_crew;
    haul_trial *trials[HAUL_MAX_TUNE_AHEAD]; /* oldest first */
    uint32_t first, count, capacity;
    uint32_t stations; /* that the crews were made for */
    bool goes_on;
} pipeline;

static void announce(pipeline *p, const haul_trial *trial) {
    const haul_tuner *tuner = p->tuner;
    if (tuner->progress.call && !tuner->progress.call(tuner->progress.context, trial)) p->goes_on = false;
}

static void prepare(void *context) {
    haul_trial *trial = context;
    if (!trial->is_compiled) hl_trial_compile(trial);
    if (trial->tuner->turn_crew) hl_crew_submit(trial->tuner->turn_crew, &trial->turn_task, hl_turn_ahead, trial);
}

/* The learner's next choice needs all but the newest results. */
static bool has_room(const pipeline *p) {
    const haul_tuner *tuner = p->tuner;
    if (p->count == p->capacity) return false;
    return !tuner->learner || tuner->given_back || !p->count ||
           p->trials[p->first]->number + tuner->options.ahead > tuner->history_count;
}

static haul_status fill(pipeline *p, haul_diag **out_diag) {
    while (p->goes_on && has_room(p)) {
        haul_trial *trial = NULL;
        HL_TRY(hl_take(p->tuner, &trial, out_diag));
        if (!trial) break;
        if (!hl_is_pending(trial)) {
            announce(p, trial);
            continue;
        }
        p->trials[(p->first + p->count++) % p->capacity] = trial;
        trial->task.work = trial->turn_task.work = NULL;
        if (trial->kernel && !trial->twin) hl_crew_submit(&p->crew, &trial->task, prepare, trial);
    }
    return HAUL_OK;
}

static haul_status finish_first(pipeline *p, haul_diag **out_diag) {
    haul_trial *trial = p->trials[p->first];
    HL_TRY(hl_trial_finish(trial, out_diag));
    p->first = (p->first + 1) % p->capacity;
    p->count--;
    announce(p, trial);
    return HAUL_OK;
}

static uint32_t count_stations(const haul_tuner *tuner) {
    return tuner->stations.runners.count + tuner->stations.compilers.count;
}

static bool has_newcomers(const pipeline *p) { return count_stations(p->tuner) != p->stations; }

static haul_status drive(pipeline *p, haul_diag **out_diag) {
    for (;;) {
        HL_TRY(fill(p, out_diag));
        if (!p->goes_on || !p->count || hl_is_late(p->tuner) || has_newcomers(p)) return HAUL_OK;
        haul_trial *trial = p->trials[p->first];
        if (trial->task.work) hl_crew_await(&p->crew, &trial->task);
        if (trial->turn_task.work) hl_crew_await(&p->turn_crew, &trial->turn_task);
        HL_TRY(finish_first(p, out_diag));
    }
}

/* It ends early if a callback adds a remote. The trials on their way then keep what they have, and are the next to be taken. */
static haul_status search(pipeline *p, haul_diag **out_diag) {
    haul_tuner *tuner = p->tuner;
    const hl_stations *stations = &tuner->stations;
    uint32_t compilers = stations->compilers.count ? stations->compilers.count : tuner->options.threads;
    uint32_t runners = hl_tuner_validates(tuner) ? stations->runners.count : 0, threads = (uint32_t)hl_max(compilers, runners);
    p->first = p->count = 0;
    p->stations = count_stations(tuner);
    p->capacity = tuner->learner ? (uint32_t)tuner->options.ahead : threads > 1 ? AHEAD_FOR_A_THREAD * threads : 1;
    tuner->turn_crew = runners > 1 ? &p->turn_crew : NULL;
    hl_crew_start(&p->turn_crew, runners > 1 ? runners : 0);
    hl_crew_start(&p->crew, threads > 1 ? compilers : 0);
    haul_status status = drive(p, out_diag);
    hl_crew_stop(&p->crew);
    hl_crew_stop(&p->turn_crew);
    tuner->turn_crew = NULL;
    /* The turns that ended with the budget are not wasted. */
    while (status == HAUL_OK && p->goes_on && p->count && p->trials[p->first]->turn.runner) status = finish_first(p, out_diag);
    for (uint32_t i = 0; i < p->count; i++) hl_give_back(p->trials[(p->first + i) % p->capacity]);
    return status;
}

/* A scale is only as good as one candidate's times, so those that might win are all timed at home. */
static haul_trial *find_finalist(haul_tuner *tuner, uint32_t among) {
    if (!hl_tuner_times(tuner) || !hl_tuner_can_retry(tuner)) return NULL;
    const hl_station *home = hl_stations_home(&tuner->stations);
    for (uint32_t rank = 0; rank < among && rank < tuner->ranked_count; rank++) {
        haul_trial *trial = tuner->ranked[rank];
        if (trial->info.outcome != HAUL_OUTCOME_TIMED || 100 * trial->info.ms > FINALIST_PERCENT * tuner->ranked[0]->info.ms)
            break;
        if (trial->is_scaled || (trial->runner && trial->runner != home)) return trial;
    }
    return NULL;
}

static haul_trial *find_dropped(const haul_tuner *tuner) {
    for (uint32_t rank = 0; rank < tuner->ranked_count; rank++)
        if (tuner->ranked[rank]->info.outcome == HAUL_OUTCOME_DROPPED) return tuner->ranked[rank];
    return NULL;
}

/* The record's passes may be for other data, or only told. The winner of a run is not taken on trust. If no pass is left by that,
 * there was no cause to drop any. */
static haul_status confirm_leader(pipeline *p, haul_diag **out_diag) {
    haul_tuner *tuner = p->tuner;
    for (uint32_t retries = 0;; retries++) {
        HL_TRY(hl_recall_best(tuner, out_diag));
        haul_trial *trial = hl_results_leader(tuner);
        if (!trial) trial = find_dropped(tuner);
        else if (!hl_recall_is_unproven(trial)) trial = find_finalist(tuner, retries < MOST_FINALS ? FINALISTS : 1);
        if (!p->goes_on || !trial) return HAUL_OK;
        HL_TRY(hl_trial_retry(trial, out_diag));
        announce(p, trial);
    }
}

static haul_status require_leader(const haul_tuner *tuner, haul_diag **out_diag) {
    if (hl_results_leader(tuner)) return HAUL_OK;
    if (!tuner->ranked_count)
        return hl_fail(out_diag, HAUL_ERROR_DOES_NOT_FIT, "no candidate for '%s' was tried: %s", tuner->name,
                       tuner->trial_count || hl_is_late(tuner) ? "the search ended before the first"
                                                               : "the constraint allows none");
    const haul_trial_info *example = &tuner->ranked[0]->info;
    haul_status status = HAUL_ERROR_DOES_NOT_FIT;
    for (uint32_t i = 0; status == HAUL_ERROR_DOES_NOT_FIT && i < tuner->ranked_count; i++) {
        if (tuner->ranked[i]->info.outcome <= HAUL_OUTCOME_UNFIT) continue;
        example = &tuner->ranked[i]->info;
        status = HAUL_ERROR_KERNEL;
    }
    return hl_fail(out_diag, status, "none of the %u candidates for '%s' passed; for %s: %s", tuner->ranked_count, tuner->name,
                   example->label, example->reason);
}

haul_status hl_tuner_run(haul_tuner *tuner, haul_diag **out_diag) {
    pipeline p = {.tuner = tuner, .goes_on = true};
    hl_start_clock(tuner);
    haul_status status;
    do status = search(&p, out_diag);
    while (status == HAUL_OK && p.goes_on && has_newcomers(&p));
    if (status == HAUL_OK) status = confirm_leader(&p, out_diag);
    hl_stations_rest(&tuner->stations);
    return status == HAUL_OK && !tuner->mistake ? require_leader(tuner, out_diag) : status;
}
