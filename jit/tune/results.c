/* What became of the trials: their ranking, and the way to and from the record. */
#include "cache/files.h"
#include "tune/tuner.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* Results are comparable if all of this is the same. The parameters' values are not part of it, so a space can grow. */
static uint64_t hash_subject(const haul_tuner *tuner) {
    const haul_device_info *device = haul_device_get_info(tuner->device);
    hl_hasher h;
    hl_hash_begin(&h, "record");
    hl_hash_string(&h, device->name);
    hl_hash_string(&h, device->target);
    hl_hash_string(&h, tuner->options.problem);
    hl_hash_number(&h, tuner->options.flags & HAUL_TUNE_WARM_L2);
    hl_hash_number(&h, tuner->measure.call != NULL);
    hl_hash_number(&h, tuner->compile.flags & HAUL_COMPILE_NO_SLOW_PATHS);
    hl_hash_number(&h, tuner->compile.opt_level);
    hl_hash_number(&h, tuner->compile.mbarrier_timeout_ms);
    hl_hash_problem_shapes(&h, &tuner->problem);
    for (uint32_t i = 0; i < tuner->space.count; i++) hl_hash_string(&h, tuner->space.params[i].name);
    return hl_hash_end_short(&h);
}

/* A pass holds for other data too. A rejection may be the fault of the data, as when the reference was wrong, or of this
 * version of haul. */
static uint64_t hash_conditions(const haul_tuner *tuner, bool of_a_pass) {
    hl_hasher h;
    hl_hash_begin(&h, "conditions");
    hl_hash_number(&h, tuner->options.flags & HAUL_TUNE_SCREEN);
    hl_hash_number(&h, of_a_pass ? 0 : tuner->options.timeout_ms);
    hl_hash_string(&h, of_a_pass ? "" : haul_version());
    hl_hash_problem_demands(&h, &tuner->problem, !of_a_pass);
    hl_hash_problem_shapes(&h, &tuner->screen_problem);
    hl_hash_problem_demands(&h, &tuner->screen_problem, !of_a_pass);
    return hl_hash_end_short(&h);
}

static haul_status open_record(haul_tuner *tuner, haul_diag **out_diag) {
    const haul_device_info *device = haul_device_get_info(tuner->device);
    hl_record *record = &tuner->record;
    hl_text_format(&record->path, "%s/%s-%s-%016" PRIx64 ".record", record->folder.data, tuner->name, device->target,
                   hash_subject(tuner));
    hl_text_format(&record->heading, "%s on %s", tuner->name, device->name);
    if (record->path.failed || record->heading.failed) return hl_fail_memory(out_diag);
    for (int i = 0; i < 2; i++) tuner->conditions[i] = hash_conditions(tuner, i);
    HL_TRY(hl_record_read(record, out_diag));
    if (tuner->options.flags & HAUL_TUNE_FRESH) record->count = 0;
    return HAUL_OK;
}

haul_status hl_results_open(haul_tuner *tuner, haul_diag **out_diag) {
    if (tuner->options.flags & HAUL_TUNE_NO_RECORD) return HAUL_OK;
    hl_text *folder = &tuner->record.folder;
    bool has_folder =
        hl_find_folder(folder, tuner->options.records, "HAUL_TUNE_DIR", "XDG_STATE_HOME", ".local/state", "haul/tuning");
    haul_status status = has_folder ? open_record(tuner, out_diag) : folder->failed ? hl_fail_memory(out_diag) : HAUL_OK;
    if (status != HAUL_OK) hl_record_release(&tuner->record);
    return status;
}

const char *haul_tuner_record_path(const haul_tuner *tuner) { return tuner ? tuner->record.path.data : NULL; }

/* Ranking */

static bool precedes(const haul_trial_info *a, const haul_trial_info *b) {
    if (a->outcome != b->outcome) return hl_has_passed(a->outcome) && a->outcome < b->outcome;
    return a->outcome == HAUL_OUTCOME_TIMED && a->ms < b->ms;
}

static void drop_program(haul_trial *trial) {
    haul_program_destroy(trial->program);
    trial->program = NULL;
}

/* Only the leader keeps its program, since hundreds would fill memory. */
static void put_in_rank(haul_trial *trial, bool was_ranked) {
    haul_tuner *tuner = trial->tuner;
    haul_trial **ranked = tuner->ranked;
    uint32_t at = 0;
    for (uint32_t i = 0; was_ranked && i < tuner->ranked_count; i++)
        if (ranked[i] != trial) ranked[at++] = ranked[i];
    if (!was_ranked) at = tuner->ranked_count++;
    for (; at > 0 && precedes(&trial->info, &ranked[at - 1]->info); at--) ranked[at] = ranked[at - 1];
    ranked[at] = trial;
    if (at > 0) drop_program(trial);
    else if (tuner->ranked_count > 1) drop_program(ranked[1]);
}

/* A duplicate is found again at little cost, and would be wrong to recall once its original has changed. */
static haul_status write_down(const haul_trial *trial, haul_diag **out_diag) {
    haul_tuner *tuner = trial->tuner;
    const haul_trial_info *info = &trial->info;
    bool is_built = trial->kernel_hash || !hl_can_build(&tuner->maker);
    if (!tuner->record.path.data || info->is_recalled || !is_built || info->outcome == HAUL_OUTCOME_DUPLICATE ||
        info->outcome == HAUL_OUTCOME_EXCLUDED)
        return HAUL_OK;
    hl_entry entry = {
        info->label,   info->reason, trial->kernel_hash, trial->code_hash, tuner->conditions[hl_has_passed(info->outcome)],
        info->outcome, info->ms,     info->repetitions,  info->is_checked};
    if (hl_record_append(&tuner->record, &entry)) return HAUL_OK;
    if (errno == ENOMEM) return hl_fail_memory(out_diag);
    if (tuner->options.records)
        return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "cannot write the record %s: %s", tuner->record.path.data, strerror(errno));
    hl_text_release(&tuner->record.path);
    return HAUL_OK;
}

haul_status hl_results_settle(haul_trial *trial, haul_diag **out_diag) {
    const hl_verdict *verdict = &trial->verdict;
    haul_trial_info *info = &trial->info;
    bool was_ranked = !hl_is_pending(trial);
    info->outcome = verdict->outcome;
    info->reason = verdict->reason.data ? verdict->reason.data : "";
    info->ms = verdict->ms;
    info->repetitions = verdict->repetitions;
    info->is_checked = trial->is_checked;
    haul_kernel_destroy(trial->kernel);
    haul_kernel_destroy(trial->screen_kernel);
    trial->kernel = trial->screen_kernel = NULL;
    put_in_rank(trial, was_ranked);
    return verdict->reason.failed ? hl_fail_memory(out_diag) : write_down(trial, out_diag);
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

/* A tuner that only looks the winner up has no expectations, and so no conditions to compare. */
static bool still_holds(const haul_tuner *tuner, const hl_entry *entry, uint64_t kernel_hash) {
    bool expects = !tuner->problem.count;
    for (uint32_t i = 0; i < tuner->problem.count; i++) expects |= tuner->problem.items[i].has_expectation;
    return (!kernel_hash || entry->kernel == kernel_hash) &&
           (!expects || entry->conditions == tuner->conditions[hl_has_passed(entry->outcome)]);
}

haul_status hl_results_recall(haul_trial *trial, haul_diag **out_diag) {
    const hl_entry *entry = hl_record_find(&trial->tuner->record, trial->info.label);
    if (!entry || !still_holds(trial->tuner, entry, trial->kernel_hash)) return HAUL_OK;
    trial->info.is_recalled = true;
    trial->is_checked = entry->is_checked;
    trial->code_hash = entry->code;
    trial->verdict.ms = entry->ms;
    trial->verdict.repetitions = entry->repetitions;
    return hl_results_settle_as(trial, entry->outcome, out_diag, "%s", entry->reason);
}

const haul_trial *hl_results_leader(const haul_tuner *tuner) {
    return tuner->ranked_count && hl_has_passed(tuner->ranked[0]->info.outcome) ? tuner->ranked[0] : NULL;
}

/* The entry that would lead, if any, among those that are candidates here and have no trial. */
static bool find_challenger(haul_tuner *tuner, int64_t *out_values) {
    const haul_trial *leader = hl_results_leader(tuner);
    haul_trial_info best = leader ? leader->info : (haul_trial_info){.outcome = HAUL_OUTCOME_REFUSED};
    bool found = false;
    for (uint32_t i = 0; i < tuner->record.count; i++) {
        const hl_entry *entry = &tuner->record.entries[i];
        haul_trial_info info = {.outcome = entry->outcome, .ms = entry->ms};
        int64_t values[HAUL_MAX_TUNE_PARAMS] = {0};
        if (!precedes(&info, &best) || !still_holds(tuner, entry, 0) || !hl_space_read_label(&tuner->space, entry->label, values))
            continue;
        if (hl_trial_find(tuner, values) || !hl_tuner_allows(tuner, values)) continue;
        memcpy(out_values, values, sizeof values);
        best = info;
        found = true;
    }
    return found;
}

/* Building a challenger either recalls it, or shows that its kernel has changed and leaves it pending. */
haul_status hl_results_recall_best(haul_tuner *tuner, haul_diag **out_diag) {
    int64_t values[HAUL_MAX_TUNE_PARAMS];
    while (find_challenger(tuner, values)) {
        haul_trial *trial = NULL;
        HL_TRY(hl_trial_create(tuner, values, &trial, out_diag));
        HL_TRY(hl_trial_build(trial, out_diag));
    }
    return HAUL_OK;
}

uint32_t haul_tuner_trial_count(const haul_tuner *tuner) { return tuner ? tuner->ranked_count : 0; }

const haul_trial *haul_tuner_trial(const haul_tuner *tuner, uint32_t rank) {
    return rank < haul_tuner_trial_count(tuner) ? tuner->ranked[rank] : NULL;
}
