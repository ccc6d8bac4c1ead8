/* A loaded kernel's host code. The first tier is quick to compile, and every run can use it. The second is optimised, takes about
 * seven times as long to compile, and is made once unchecked runs have enough work to repay that. Checked runs spend their time
 * in the checker, and keep to the first. */
#ifndef HL_CPU_TIERS_H
#define HL_CPU_TIERS_H

#include "cpu/code.h"

#include <stdatomic.h>

/* The second tier's frame is at most so much larger than the first's. */
enum { HL_SPARE_FRAME_BYTES = 1024 };

/* Launches on several threads may share it. */
typedef struct hl_tiers {
    hl_code *first;
    _Atomic(hl_code *) second; /* NULL until it is there */
    atomic_bool is_begun;      /* somebody has set about making it */
    atomic_uint_fast64_t work; /* of the unchecked runs that have ended */
} hl_tiers;

haul_status hl_tiers_create(const haul_program *program, hl_tiers **out_tiers, haul_diag **out_diag);
/* Accepts NULL. */
void hl_tiers_destroy(hl_tiers *tiers);

/* About how many instructions the host code runs for so many threads, with so many trips of loops between them. */
uint64_t hl_tiers_work(const hl_tiers *tiers, uint64_t threads, uint64_t trips);
/* The entry for a cluster of an unchecked run, which is known to have so much work. This may compile. If that fails, the first
 * tier stays. Each tier has its own points, so a cluster keeps to one. */
hl_entry *hl_tiers_choose(hl_tiers *tiers, uint64_t work);

#endif
