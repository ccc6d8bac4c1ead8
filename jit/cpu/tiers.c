/* Decides when optimised host code is worth its compile. It counts work and reads no clock, so a busy host decides alike. */
#include "cpu/tiers.h"

/* Optimising an instruction takes about as long as it saves in REPAYING_RUNS of it, and setting up as long as SETUP_LENGTH more.
 * LLVM's time grows faster than the length, and the longest kernels are products, whose time goes in the model. */
enum { REPAYING_RUNS = 1 << 19, SETUP_LENGTH = 200, MOST_LENGTH = 20000 };

haul_status hl_tiers_create(const haul_program *program, hl_tiers **out_tiers, haul_diag **out_diag) {
    hl_tiers *tiers = hl_malloc(sizeof *tiers);
    if (!tiers) return hl_fail_memory(out_diag);
    haul_status status = hl_code_create(program, false, &tiers->first, out_diag);
    if (status == HAUL_OK) *out_tiers = tiers;
    else hl_free(tiers);
    return status;
}

void hl_tiers_destroy(hl_tiers *tiers) {
    if (!tiers) return;
    hl_code_destroy(tiers->first);
    hl_code_destroy(atomic_load(&tiers->second));
    hl_free(tiers);
}

uint64_t hl_tiers_work(const hl_tiers *tiers, uint64_t threads, uint64_t trips) {
    return threads * tiers->first->length + trips * tiers->first->loop_length;
}

static bool repays(const hl_tiers *tiers, uint64_t work) {
    uint64_t length = tiers->first->length;
    return length <= MOST_LENGTH && work + atomic_load(&tiers->work) >= (length + SETUP_LENGTH) * REPAYING_RUNS;
}

hl_entry *hl_tiers_choose(hl_tiers *tiers, uint64_t work) {
    hl_code *second = atomic_load(&tiers->second);
    if (!second && !atomic_load(&tiers->is_begun) && repays(tiers, work) && !atomic_exchange(&tiers->is_begun, true)) {
        (void)hl_code_create(tiers->first->program, true, &second, NULL);
        if (second && second->frame_bytes > tiers->first->frame_bytes + HL_SPARE_FRAME_BYTES) {
            hl_code_destroy(second);
            second = NULL;
        }
        atomic_store(&tiers->second, second);
    }
    return (second ? second : tiers->first)->entry;
}
