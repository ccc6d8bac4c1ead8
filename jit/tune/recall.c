/* The way to and from the record: which file a tuner has, and which of its entries still hold. */
#include "tune/tuner.h"

#include <errno.h>
#include <string.h>

/* Results are comparable if all of this is the same. The parameters' values are not part of it, so a space can grow. The file is
 * named by a hash of these very words, so to change them is to change the format. */
static void describe_subject(const haul_tuner *tuner, hl_record *record) {
    hl_text *out = &record->subject;
    hl_text_format(out, "\n# kernel %s\n# target %s", tuner->name, tuner->target->name);
    hl_record_describe(record, "device", tuner->stations.card);
    hl_record_describe(record, "problem", tuner->options.problem);
    hl_text_format(out, "\n# options warm_l2=%d measure=%d strict=%d opt_level=%u mbarrier_timeout_ms=%u",
                   (tuner->options.flags & HAUL_TUNE_WARM_L2) != 0, tuner->measure.call != NULL,
                   (tuner->compile.flags & HAUL_COMPILE_NO_SLOW_PATHS) != 0, tuner->compile.opt_level,
                   tuner->compile.mbarrier_timeout_ms);
    hl_describe_problem(out, &tuner->problem);
    for (uint32_t i = 0; i < tuner->space.count; i++)
        hl_text_format(out, "\n# parameter %s", tuner->space.params[tuner->space.by_name[i]].name);
}

/* A pass is recalled for other data too, since many callers draw theirs at random. A rejection may be the fault of the data, as
 * when the reference was wrong, or of this version of haul. */
static uint64_t hash_conditions(const haul_tuner *tuner, const char *screen_problem, bool of_a_pass) {
    hl_hasher h;
    hl_hash_begin(&h, "conditions");
    hl_hash_number(&h, tuner->options.flags & HAUL_TUNE_SCREEN);
    hl_hash_number(&h, of_a_pass ? 0 : tuner->options.timeout_ms);
    hl_hash_string(&h, of_a_pass ? "" : haul_version());
    hl_hash_problem_demands(&h, &tuner->problem, !of_a_pass);
    hl_hash_string(&h, screen_problem);
    hl_hash_problem_demands(&h, &tuner->screen_problem, !of_a_pass);
    return hl_hash_end_short(&h);
}

static haul_status find_conditions(haul_tuner *tuner, haul_diag **out_diag) {
    hl_text screen_problem = {0};
    hl_describe_problem(&screen_problem, &tuner->screen_problem);
    bool failed = screen_problem.failed;
    for (int i = 0; !failed && i < 2; i++) tuner->conditions[i] = hash_conditions(tuner, screen_problem.data, i);
    hl_text_release(&screen_problem);
    return failed ? hl_fail_memory(out_diag) : HAUL_OK;
}

haul_status hl_recall_open(haul_tuner *tuner, haul_diag **out_diag) {
    if (tuner->options.flags & HAUL_TUNE_NO_RECORD) return HAUL_OK;
    hl_record *record = &tuner->record;
    describe_subject(tuner, record);
    haul_status status = hl_record_open(record, tuner->options.records, tuner->name, tuner->target->name, out_diag);
    if (status == HAUL_OK && record->path.data) status = find_conditions(tuner, out_diag);
    if (tuner->options.flags & HAUL_TUNE_FRESH) record->count = 0;
    if (status != HAUL_OK) hl_record_release(record);
    return status;
}

const char *haul_tuner_record_path(const haul_tuner *tuner) { return tuner ? tuner->record.path.data : NULL; }

/* A duplicate is found again at little cost, and would be wrong to recall once its original has changed. */
haul_status hl_recall_write(const haul_trial *trial, haul_diag **out_diag) {
    haul_tuner *tuner = trial->tuner;
    const haul_trial_info *info = &trial->info;
    bool is_built = trial->kernel_hash || !hl_can_build(&tuner->maker);
    if (!tuner->record.path.data || info->is_recalled || !is_built || info->outcome == HAUL_OUTCOME_DUPLICATE ||
        info->outcome == HAUL_OUTCOME_EXCLUDED)
        return HAUL_OK;
    hl_entry entry = {.label = trial->record_label.data,
                      .reason = info->reason,
                      .kernel = trial->kernel_hash,
                      .code = trial->code_hash,
                      .conditions = tuner->conditions[hl_has_passed(info->outcome)],
                      .validation = info->is_validated ? trial->validation : 0,
                      .outcome = info->outcome,
                      .ms = info->ms,
                      .repetitions = info->repetitions,
                      .is_checked = info->is_checked,
                      .is_unlisted = !hl_space_lists(&tuner->space, trial->values),
                      .is_retried = trial->is_reopened,
                      .is_hampered = trial->is_hampered,
                      .is_scaled = trial->is_scaled};
    if (hl_record_append(&tuner->record, &entry)) return HAUL_OK;
    if (errno == ENOMEM) return hl_fail_memory(out_diag);
    if (tuner->options.records)
        return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "cannot write the record %s: %s", tuner->record.path.data, strerror(errno));
    hl_text_release(&tuner->record.path);
    return HAUL_OK;
}

static bool has_expectations(const haul_tuner *tuner) {
    for (uint32_t i = 0; i < tuner->problem.count; i++)
        if (tuner->problem.items[i].has_expectation) return true;
    return false;
}

/* A tuner that only looks the winner up has arguments but no expectations, and so no conditions to compare. */
static bool only_looks_up(const haul_tuner *tuner) { return tuner->problem.count && !has_expectations(tuner); }

static bool still_holds(const haul_tuner *tuner, const hl_entry *entry) {
    if (entry->outcome == HAUL_OUTCOME_DROPPED && !hl_tuner_drops(tuner)) return false;
    return only_looks_up(tuner) || entry->conditions == tuner->conditions[hl_has_passed(entry->outcome)];
}

static bool is_of_kernel(const hl_entry *entry, const haul_trial *trial) {
    return !trial->kernel_hash || entry->kernel == trial->kernel_hash || (trial->code_hash && entry->code == trial->code_hash);
}

/* A look-up takes a kernel's newest entry, so one that has proved to hold is made that. If this fails, only the look-up suffers.
 */
static void renew(const haul_trial *trial, hl_entry entry) {
    if (trial->kernel_hash) entry.kernel = trial->kernel_hash;
    if (trial->tuner->record.path.data && !only_looks_up(trial->tuner)) (void)hl_record_append(&trial->tuner->record, &entry);
}

/* A search that resumes must learn what it learned before, or it would choose other candidates. */
static double first_time(const hl_record *record, const hl_entry *entry) {
    for (const hl_entry *older = entry; older; older = hl_record_older(record, older))
        if (!older->is_retried && older->outcome == HAUL_OUTCOME_TIMED && older->code == entry->code) return older->ms;
    return entry->ms;
}

haul_status hl_recall_trial(haul_trial *trial, haul_diag **out_diag) {
    const hl_record *record = &trial->tuner->record;
    const hl_entry *newest = trial->is_reopened ? NULL : hl_record_find(record, trial->record_label.data), *entry = newest;
    trial->is_looked_up = true;
    while (entry && !(is_of_kernel(entry, trial) && still_holds(trial->tuner, entry))) entry = hl_record_older(record, entry);
    if (!entry) return HAUL_OK;
    if (entry != newest || (trial->kernel_hash && entry->kernel != trial->kernel_hash)) renew(trial, *entry);
    trial->info.is_recalled = true;
    trial->is_checked = entry->is_checked;
    trial->is_hampered = entry->is_hampered;
    trial->is_scaled = entry->is_scaled;
    trial->first_ms = first_time(record, entry);
    trial->code_hash = entry->code;
    trial->validation = entry->validation;
    trial->verdict.ms = entry->ms;
    trial->verdict.repetitions = entry->repetitions;
    return hl_results_settle_as(trial, entry->outcome, out_diag, "%s", entry->reason);
}

bool hl_recall_has_code(const haul_tuner *tuner, uint64_t code) {
    for (uint32_t i = 0; i < tuner->record.count; i++)
        if (tuner->record.entries[i].code == code && still_holds(tuner, &tuner->record.entries[i])) return true;
    return false;
}

bool hl_tuner_can_retry(const haul_tuner *tuner) { return hl_can_build(&tuner->maker) && has_expectations(tuner); }

bool hl_recall_is_unproven(const haul_trial *trial) {
    return trial->info.is_recalled && hl_has_passed(trial->info.outcome) && hl_tuner_can_retry(trial->tuner) &&
           trial->validation != hl_validation_of(trial->tuner);
}

/* The entry that would lead, if any, among those that are candidates here and have not been looked up. A searcher's own choice is
 * a candidate in any space. */
static bool find_challenger(haul_tuner *tuner, int64_t *out_values) {
    const haul_trial *leader = hl_results_leader(tuner);
    haul_trial_info best = leader ? leader->info : (haul_trial_info){.outcome = HAUL_OUTCOME_REFUSED};
    bool found = false;
    for (uint32_t i = 0; i < tuner->record.count; i++) {
        const hl_entry *entry = &tuner->record.entries[i];
        haul_trial_info info = {.outcome = entry->outcome, .ms = entry->ms};
        int64_t values[HAUL_MAX_TUNE_PARAMS] = {0};
        if (!hl_results_precede(&info, &best) || !still_holds(tuner, entry)) continue;
        if (!hl_space_read_label(&tuner->space, entry->label, values)) continue;
        if (!entry->is_unlisted && !hl_space_lists(&tuner->space, values)) continue;
        const haul_trial *trial = hl_trial_find(tuner, values);
        if ((trial && (trial->is_looked_up || !hl_is_pending(trial))) || !hl_tuner_allows(tuner, values)) continue;
        memcpy(out_values, values, sizeof values);
        best = info;
        found = true;
    }
    return found;
}

/* Building a challenger either recalls it, or shows that its kernel has changed and leaves it pending. */
haul_status hl_recall_best(haul_tuner *tuner, haul_diag **out_diag) {
    int64_t values[HAUL_MAX_TUNE_PARAMS];
    while (find_challenger(tuner, values)) {
        haul_trial *trial = hl_trial_find(tuner, values);
        if (!trial) HL_TRY(hl_trial_create(tuner, values, &trial, out_diag));
        HL_TRY(hl_trial_build(trial, out_diag));
    }
    return HAUL_OK;
}
