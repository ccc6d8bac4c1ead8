/* The checker's options, and what the last run left. */
#include "runtime/launch.h"
#include "runtime/log.h"

enum { KNOWN_FLAGS = HAUL_CHECK_OFF | HAUL_CHECK_EARLY_COPIES | HAUL_CHECK_TRACE | HAUL_CHECK_BANK_CONFLICTS };

void haul_launch_set_checks(haul_launch *launch, const haul_check_options *options) {
    if (!launch) return;
    haul_check_options ours;
    if (!hl_read_options(&ours, sizeof ours, options))
        hl_launch_defer(
            launch,
            "haul_launch_set_checks: the options' size is %u, or they set a field that this version lacks; set `size` "
            "to sizeof(haul_check_options)",
            options->size);
    else if (ours.flags & ~KNOWN_FLAGS)
        hl_launch_defer(launch, "haul_launch_set_checks: %#x is no flag; use the HAUL_CHECK_ flags", ours.flags & ~KNOWN_FLAGS);
    else launch->checks = ours;
}

uint64_t haul_launch_progress(const haul_launch *launch, haul_progress_count count) {
    return launch && count < HL_COUNT(launch->progress) ? atomic_load(&launch->progress[count]) : 0;
}

static const hl_cpu_results *results_of(const haul_launch *launch) {
    static const hl_cpu_results none = {0};
    return launch && launch->results ? launch->results : &none;
}

uint32_t haul_launch_finding_count(const haul_launch *launch) { return results_of(launch)->finding_count; }

const haul_finding *haul_launch_finding(const haul_launch *launch, uint32_t index) {
    return index < results_of(launch)->finding_count ? &results_of(launch)->findings[index] : NULL;
}

const haul_bank_usage *haul_launch_bank_usage(const haul_launch *launch, uint32_t index) {
    return index < results_of(launch)->bank_count ? &results_of(launch)->banks[index] : NULL;
}

static const char *string_of(const hl_text *text) { return text->data ? text->data : ""; }
const char *haul_launch_trace(const haul_launch *launch) { return string_of(&results_of(launch)->trace); }

const char *haul_launch_output(const haul_launch *launch) {
    if (!launch || !launch->function->log) return string_of(&results_of(launch)->output);
    hl_log_drain(launch->function, &((haul_launch *)launch)->printed);
    return launch->printed.failed ? "(the output could not be read: memory ran out)\n" : string_of(&launch->printed);
}
