/* The calls that search: a run, and asking and telling. */
#include "runtime/handles.h"
#include "tune/tuner.h"

#include <math.h>

static haul_status enter(haul_tuner *tuner, const char *call, haul_diag **out_diag) {
    if (!tuner) return hl_refuse_null(call, "tuner", out_diag);
    if (tuner->is_busy) return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "%s: a callback of the same tuner cannot call it", call);
    HL_TRY(hl_tuner_report(tuner, out_diag));
    if (!tuner->is_set_up) HL_TRY(hl_tuner_open(tuner, out_diag));
    tuner->is_set_up = tuner->is_busy = true;
    return HAUL_OK;
}

/* A callback may have made a mistake meanwhile. */
static haul_status leave(haul_tuner *tuner, haul_status status, haul_diag **out_diag) {
    tuner->is_busy = false;
    return status == HAUL_OK ? hl_tuner_report(tuner, out_diag) : status;
}

haul_status haul_tuner_run(haul_tuner *tuner, haul_diag **out_diag) {
    HL_TRY(enter(tuner, __func__, out_diag));
    return leave(tuner, hl_tuner_run(tuner, out_diag), out_diag);
}

haul_status haul_tuner_ask(haul_tuner *tuner, haul_trial **out_trial, haul_diag **out_diag) {
    HL_REQUIRE(out_trial);
    *out_trial = NULL;
    HL_TRY(enter(tuner, __func__, out_diag));
    if (tuner->deadline == 0) hl_start_clock(tuner);
    haul_status status;
    do status = hl_take(tuner, out_trial, out_diag);
    while (*out_trial && !hl_is_pending(*out_trial));
    return leave(tuner, status, out_diag);
}

static haul_status admit(haul_tuner *tuner, const int64_t *values, haul_trial **out_trial, haul_diag **out_diag) {
    haul_trial *trial = hl_trial_find(tuner, values);
    if (!trial) HL_TRY(hl_trial_create(tuner, values, &trial, out_diag));
    if (hl_is_pending(trial) && !hl_tuner_allows(tuner, values))
        HL_TRY(hl_results_settle_as(trial, HAUL_OUTCOME_EXCLUDED, out_diag, "the constraint does not allow it"));
    if (hl_is_pending(trial)) HL_TRY(hl_trial_build(trial, out_diag));
    hl_take_this(trial);
    *out_trial = trial;
    return HAUL_OK;
}

haul_status haul_tuner_propose(haul_tuner *tuner, const int64_t *values, haul_trial **out_trial, haul_diag **out_diag) {
    HL_REQUIRE(out_trial);
    *out_trial = NULL;
    HL_REQUIRE(values);
    HL_TRY(enter(tuner, __func__, out_diag));
    return leave(tuner, admit(tuner, values, out_trial, out_diag), out_diag);
}

static haul_status enter_with(haul_tuner *tuner, const haul_trial *trial, const char *call, haul_diag **out_diag) {
    if (!trial) return hl_refuse_null(call, "trial", out_diag);
    if (tuner && trial->tuner != tuner)
        return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "%s: the trial belongs to another tuner", call);
    return enter(tuner, call, out_diag);
}

haul_status haul_tuner_evaluate(haul_tuner *tuner, haul_trial *trial, haul_diag **out_diag) {
    HL_TRY(enter_with(tuner, trial, __func__, out_diag));
    trial->is_wanted = true;
    haul_status status = hl_is_pending(trial) ? hl_trial_build(trial, out_diag) : HAUL_OK;
    if (status == HAUL_OK && hl_is_pending(trial)) status = hl_trial_finish(trial, out_diag);
    bool is_untried = trial->info.outcome == HAUL_OUTCOME_DROPPED || (!trial->validation && hl_recall_is_unproven(trial));
    if (status == HAUL_OK && is_untried) status = hl_trial_retry(trial, out_diag);
    return leave(tuner, status, out_diag);
}

static haul_status believe(haul_trial *trial, double ms, const char *rejection, haul_diag **out_diag) {
    if (!rejection && (!isfinite(ms) || ms < 0))
        return hl_fail(out_diag, HAUL_ERROR_ARGUMENT,
                       "haul_tuner_tell: the time must be finite, and 0 or more; to reject a trial, give a reason");
    haul_outcome outcome = trial->info.outcome;
    if (!hl_is_pending(trial) && !hl_has_passed(outcome) && outcome != HAUL_OUTCOME_DROPPED) return HAUL_OK;
    trial->info.is_recalled = trial->is_scaled = false;
    trial->runner = NULL;
    trial->verdict.ms = rejection ? 0 : ms;
    trial->verdict.repetitions = 0;
    return hl_results_settle_as(trial, rejection ? HAUL_OUTCOME_REFUSED : HAUL_OUTCOME_TIMED, out_diag, "%s",
                                rejection ? rejection : "");
}

haul_status haul_tuner_tell(haul_tuner *tuner, haul_trial *trial, double ms, const char *rejection, haul_diag **out_diag) {
    HL_TRY(enter_with(tuner, trial, __func__, out_diag));
    return leave(tuner, believe(trial, ms, rejection, out_diag), out_diag);
}

haul_status haul_tuner_best(haul_tuner *tuner, const haul_trial **out_trial, haul_diag **out_diag) {
    HL_REQUIRE(out_trial);
    *out_trial = NULL;
    if (!tuner || !tuner->is_busy) {
        HL_TRY(enter(tuner, __func__, out_diag));
        HL_TRY(leave(tuner, hl_recall_best(tuner, out_diag), out_diag));
    }
    *out_trial = hl_results_leader(tuner);
    return HAUL_OK;
}
