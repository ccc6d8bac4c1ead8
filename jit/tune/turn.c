/* A candidate's turn on a device, and whether it is worth one.
 *
 * With several devices a turn comes ahead of its time, when less is known of the trials before it. So the verdict is made here,
 * in the trials' order, and is the one that a single device would have given. */
#include "analysis/window.h"
#include "tune/tuner.h"

/* A few spilled registers often lie outside the main loop, and cost less than the smaller tile that would avoid them. */
enum { HARMLESS_SPILL_BYTES = 64, CPU_TIMEOUT_MS = 600000 };

/* The driver counts a kernel's local arrays with its spills. */
static uint32_t most_local_bytes(const haul_kernel *kernel) {
    int64_t bytes = HARMLESS_SPILL_BYTES;
    HL_WALK (op, &kernel->body)
        if (op->code == HL_LOCAL)
            bytes = hl_min(bytes + hl_element_total(op->view) * haul_type_size(op->view->element), UINT32_MAX);
    return (uint32_t)bytes;
}

/* The one slow remark that has a count is that of tiles which take more registers than a thread has. */
static const haul_note *find_spill_note(const haul_program *program) {
    const haul_note *note = NULL;
    for (uint32_t i = 0; (note = haul_program_note(program, i)); i++)
        if (note->kind == HAUL_NOTE_REMARK && note->slow && note->count) break;
    return note;
}

static hl_timing timing_of(const haul_trial *trial) {
    const haul_tuner *tuner = trial->tuner;
    return (hl_timing){
        .is_wanted = hl_tuner_times(tuner),
        .flushes_l2 = !(tuner->options.flags & HAUL_TUNE_WARM_L2),
        .timeout_ms = tuner->options.timeout_ms || !tuner->is_on_cpu ? tuner->options.timeout_ms : CPU_TIMEOUT_MS,
        .drops = hl_tuner_drops(tuner) && !trial->is_wanted && !trial->is_reopened,
        .most_local_bytes = most_local_bytes(trial->kernel),
    };
}

void hl_turn_forget(haul_trial *trial) {
    hl_text_release(&trial->turn.verdict.reason);
    trial->turn = (hl_turn){0};
}

/* After a failure the trial has had no turn, and the tuner's thread meets the same failure. */
void hl_turn_ahead(void *context) {
    haul_trial *trial = context;
    haul_tuner *tuner = trial->tuner;
    if (trial->failure || trial->verdict.outcome || trial->turn.runner) return;
    hl_timing timing = timing_of(trial);
    if ((timing.drops && find_spill_note(trial->program)) || hl_recall_has_code(tuner, trial->compiled_hash)) return;
    if (hl_stations_claim(&tuner->stations, trial->compiled_hash))
        (void)hl_stations_try(&tuner->stations, trial->program, timing, false, &trial->turn, NULL);
}

static haul_status run_in_process(haul_trial *trial, hl_timing timing, haul_diag **out_diag) {
    haul_tuner *tuner = trial->tuner;
    timing.best_ms = tuner->stations.best_ms;
    if (!timing.timeout_ms) timing.timeout_ms = HL_GPU_TIMEOUT_MS;
    HL_TRY(hl_stand_try(&tuner->stand, trial->program, &timing, &trial->turn.verdict, out_diag));
    trial->turn.runner = tuner->stations.runners.items;
    trial->turn.runner->info.runs += trial->turn.verdict.outcome != HAUL_OUTCOME_DROPPED;
    return HAUL_OK;
}

/* Leaves the trial with a turn whose time is scaled. */
static haul_status run(haul_trial *trial, hl_timing timing, haul_diag **out_diag) {
    haul_tuner *tuner = trial->tuner;
    hl_turn *turn = &trial->turn;
    if (!turn->runner || (turn->verdict.outcome == HAUL_OUTCOME_DROPPED && !timing.drops)) hl_turn_forget(trial);
    if (tuner->options.flags & HAUL_TUNE_IN_PROCESS) return run_in_process(trial, timing, out_diag);
    const haul_trial *leader = hl_results_leader(tuner);
    const haul_program *yardstick = leader && leader->program ? leader->program : trial->program;
    for (double scale = 0;; hl_turn_forget(trial)) {
        if (!turn->runner) HL_TRY(hl_stations_try(&tuner->stations, trial->program, timing, true, turn, out_diag));
        if (turn->verdict.outcome != HAUL_OUTCOME_TIMED) return HAUL_OK;
        HL_TRY(hl_stations_scale(&tuner->stations, turn->runner, yardstick, timing, &scale, out_diag));
        turn->verdict.ms *= scale;
        if (scale > 0) return HAUL_OK;
    }
}

static void drop(haul_trial *trial, const haul_note *note, hl_timing timing) {
    hl_footprint footprint = trial->verdict.footprint;
    hl_text *reason = &trial->verdict.reason;
    hl_text_release(reason);
    trial->verdict = (hl_verdict){.outcome = HAUL_OUTCOME_DROPPED};
    trial->is_scaled = false;
    if (note) hl_text_add(reason, note->message);
    else if (footprint.has_no_room)
        hl_text_add(reason, "it cannot be resident: the driver finds room for no block on a multiprocessor");
    else
        hl_text_format(reason, "it spills: a thread takes %u bytes of local memory, and its local arrays explain %u",
                       footprint.local_bytes, timing.most_local_bytes - HARMLESS_SPILL_BYTES);
}

haul_status hl_turn_take(haul_trial *trial, haul_diag **out_diag) {
    haul_tuner *tuner = trial->tuner;
    if (trial->verdict.outcome && !hl_has_passed(trial->verdict.outcome)) return HAUL_OK;
    hl_timing timing = timing_of(trial);
    const haul_note *note = find_spill_note(trial->program);
    if (!(note && timing.drops) && !trial->verdict.outcome && hl_tuner_validates(tuner)) {
        HL_TRY(run(trial, timing, out_diag));
        trial->verdict = trial->turn.verdict;
        trial->runner = trial->turn.runner;
        trial->turn = (hl_turn){0};
        trial->is_scaled = trial->verdict.outcome == HAUL_OUTCOME_TIMED && trial->runner != hl_stations_home(&tuner->stations);
    }
    trial->is_hampered = note || hl_is_hampered(trial->verdict.footprint, timing.most_local_bytes);
    if (trial->is_hampered && timing.drops) drop(trial, note, timing);
    trial->is_checked |= tuner->is_on_cpu && hl_has_passed(trial->verdict.outcome);
    return HAUL_OK;
}
