/* Which candidate comes next: one that was given back, or else the next in order, at random, or by what has been learned. */
#include "base/clock.h"
#include "tune/tuner.h"

#include <math.h>

void hl_start_clock(haul_tuner *tuner) {
    tuner->deadline = tuner->options.budget_ms ? hl_now_ms() + tuner->options.budget_ms : INFINITY;
}

bool hl_is_late(const haul_tuner *tuner) { return hl_now_ms() > tuner->deadline; }

void hl_take_this(haul_trial *trial) {
    haul_tuner *tuner = trial->tuner;
    tuner->given_back -= trial->is_taken && !trial->is_out;
    if (!trial->is_taken) {
        trial->number = tuner->history_count;
        tuner->history[tuner->history_count++] = trial;
    }
    trial->is_taken = trial->is_out = true;
}

void hl_give_back(haul_trial *trial) {
    trial->is_out = !hl_is_pending(trial);
    trial->tuner->given_back += !trial->is_out;
}

static haul_trial *find_given_back(const haul_tuner *tuner) {
    for (uint32_t i = 0; tuner->given_back && i < tuner->history_count; i++)
        if (!tuner->history[i]->is_out) return tuner->history[i];
    return NULL;
}

/* A duplicate has its original's time. */
static hl_lesson lesson_of(const haul_trial *trial) {
    haul_outcome outcome = trial->info.outcome;
    bool has_time = outcome == HAUL_OUTCOME_TIMED || (outcome == HAUL_OUTCOME_DUPLICATE && trial->first_ms > 0);
    if (has_time) return (hl_lesson){HL_TIMED, trial->first_ms};
    if (outcome == HAUL_OUTCOME_PENDING) return (hl_lesson){HL_AWAITED, 0};
    return (hl_lesson){outcome <= HAUL_OUTCOME_DUPLICATE ? HL_UNTIMED : HL_FAILED, 0};
}

/* The learner never sees the newest results, though they may be there, since it must choose the same if they are not. */
static haul_status teach(const haul_tuner *tuner, haul_diag **out_diag) {
    for (uint32_t i = 0; i < tuner->history_count; i++) {
        const haul_trial *trial = tuner->history[i];
        bool is_seen = i + tuner->options.ahead <= tuner->history_count;
        if (!hl_learner_teach(tuner->learner, i, trial->values, is_seen ? lesson_of(trial) : (hl_lesson){HL_AWAITED, 0}))
            return hl_fail_memory(out_diag);
    }
    return HAUL_OK;
}

static bool allows(void *tuner, const int64_t *values) {
    return !((haul_tuner *)tuner)->mistake && hl_tuner_allows(tuner, values);
}

/* Gives no values if the learner has found none yet, or the space is spent. */
static haul_status find_values(haul_tuner *tuner, int64_t *out_values, bool *out_has_values, haul_diag **out_diag) {
    const hl_tune_space *space = &tuner->space;
    if (tuner->learner) return hl_learner_choose(tuner->learner, allows, tuner, out_values, out_has_values, out_diag);
    uint64_t index = tuner->next_index;
    hl_space_values(space, tuner->options.flags & HAUL_TUNE_RANDOM ? hl_space_shuffle(space, tuner->options.seed, index) : index,
                    out_values);
    *out_has_values = true;
    return HAUL_OK;
}

static bool is_spent(const haul_tuner *tuner) {
    return tuner->learner ? hl_learner_is_spent(tuner->learner) : tuner->next_index == tuner->space.size;
}

/* The trial of the next combination that the constraint allows, if there is one within the budget. The constraint has the last
 * word here, whatever it told the learner. */
static haul_status find_new(haul_tuner *tuner, haul_trial **out_trial, haul_diag **out_diag) {
    const haul_tune_options *options = &tuner->options;
    if (options->max_trials && tuner->taken >= options->max_trials) return HAUL_OK;
    if (tuner->learner) HL_TRY(teach(tuner, out_diag));
    for (; !*out_trial && !is_spent(tuner) && !hl_is_late(tuner); tuner->next_index++) {
        int64_t values[HAUL_MAX_TUNE_PARAMS];
        bool is_allowed = false;
        HL_TRY(find_values(tuner, values, &is_allowed, out_diag));
        is_allowed = is_allowed && allows(tuner, values);
        HL_TRY(hl_tuner_report(tuner, out_diag));
        haul_trial *trial = is_allowed ? hl_trial_find(tuner, values) : NULL;
        if (is_allowed && !trial) HL_TRY(hl_trial_create(tuner, values, &trial, out_diag));
        if (trial && !trial->is_taken) *out_trial = trial;
    }
    tuner->taken += *out_trial != NULL;
    return HAUL_OK;
}

haul_status hl_take(haul_tuner *tuner, haul_trial **out_trial, haul_diag **out_diag) {
    haul_trial *trial = *out_trial = NULL;
    if (!hl_is_late(tuner) && !(trial = find_given_back(tuner))) HL_TRY(find_new(tuner, &trial, out_diag));
    if (!trial) return HAUL_OK;
    hl_take_this(trial);
    haul_status status = hl_is_pending(trial) ? hl_trial_build(trial, out_diag) : HAUL_OK;
    if (status == HAUL_OK) *out_trial = trial;
    else hl_give_back(trial);
    return status;
}
