/* What became of the trials, and their ranking. */
#include "tune/tuner.h"

bool hl_results_precede(const haul_trial_info *a, const haul_trial_info *b) {
    if (a->outcome != b->outcome) return hl_has_passed(a->outcome) && a->outcome < b->outcome;
    return a->outcome == HAUL_OUTCOME_TIMED && a->ms < b->ms;
}

static void drop_program(haul_trial *trial) {
    haul_program_destroy(trial->program);
    trial->program = NULL;
}

static void take_from_rank(const haul_trial *trial) {
    haul_tuner *tuner = trial->tuner;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < tuner->ranked_count; i++)
        if (tuner->ranked[i] != trial) tuner->ranked[kept++] = tuner->ranked[i];
    tuner->ranked_count = kept;
}

/* Only the leader keeps its program, since hundreds would fill memory. */
static void put_in_rank(haul_trial *trial) {
    haul_tuner *tuner = trial->tuner;
    haul_trial **ranked = tuner->ranked;
    uint32_t at = tuner->ranked_count++;
    for (; at > 0 && hl_results_precede(&trial->info, &ranked[at - 1]->info); at--) ranked[at] = ranked[at - 1];
    ranked[at] = trial;
    if (at > 0) drop_program(trial);
    else if (tuner->ranked_count > 1) drop_program(ranked[1]);
}

static void publish_best(haul_tuner *tuner) {
    const haul_trial *leader = hl_results_leader(tuner);
    hl_stations_set_best(&tuner->stations, leader ? leader->info.ms : 0);
}

haul_status hl_results_settle(haul_trial *trial, haul_diag **out_diag) {
    const hl_verdict *verdict = &trial->verdict;
    haul_trial_info *info = &trial->info;
    if (!hl_is_pending(trial)) take_from_rank(trial);
    info->outcome = verdict->outcome;
    info->reason = verdict->reason.data ? verdict->reason.data : "";
    info->ms = verdict->ms;
    info->repetitions = verdict->repetitions;
    info->is_checked = trial->is_checked;
    info->is_validated = trial->validation && hl_has_passed(info->outcome);
    haul_kernel_destroy(trial->kernel);
    haul_kernel_destroy(trial->screen_kernel);
    trial->kernel = trial->screen_kernel = NULL;
    hl_turn_forget(trial);
    if (info->outcome == HAUL_OUTCOME_TIMED && !info->is_recalled && (!trial->is_reopened || trial->first_ms == 0))
        trial->first_ms = info->ms;
    if (hl_has_passed(info->outcome) && !trial->is_hampered) trial->tuner->has_unhampered_pass = true;
    put_in_rank(trial);
    publish_best(trial->tuner);
    return verdict->reason.failed ? hl_fail_memory(out_diag) : hl_recall_write(trial, out_diag);
}

haul_status hl_results_settle_as(haul_trial *trial, haul_outcome outcome, haul_diag **out_diag, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    trial->verdict.outcome = outcome;
    trial->verdict.reason.length = 0;
    hl_text_vformat(&trial->verdict.reason, format, arguments);
    va_end(arguments);
    return hl_results_settle(trial, out_diag);
}

void hl_results_reopen(haul_trial *trial) {
    take_from_rank(trial);
    publish_best(trial->tuner);
    trial->info = (haul_trial_info){.label = trial->info.label, .values = trial->values, .reason = ""};
    trial->kernel_hash = trial->code_hash = trial->validation = 0;
    trial->is_checked = trial->is_scaled = false;
    trial->runner = NULL;
    trial->is_reopened = true;
}

haul_trial *hl_results_leader(const haul_tuner *tuner) {
    return tuner->ranked_count && hl_has_passed(tuner->ranked[0]->info.outcome) ? tuner->ranked[0] : NULL;
}

uint32_t haul_tuner_trial_count(const haul_tuner *tuner) { return tuner ? tuner->ranked_count : 0; }

const haul_trial *haul_tuner_trial(const haul_tuner *tuner, uint32_t rank) {
    return rank < haul_tuner_trial_count(tuner) ? tuner->ranked[rank] : NULL;
}

const haul_station_info *haul_tuner_station(haul_tuner *tuner, uint32_t index) {
    return tuner && tuner->is_set_up ? hl_stations_show(&tuner->stations, index) : NULL;
}
