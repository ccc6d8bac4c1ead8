/* The state of an mbarrier, for the code that explains why one never completes. */
#ifndef HL_CPU_MBARRIER_H
#define HL_CPU_MBARRIER_H

#include "cpu/findings.h"

/* The arrivals of one phase. Whoever knows of them all knows that it is over, unless it also waited for something asynchronous.
 */
typedef struct hl_arrivals {
    struct hl_arrival *latest;
    bool has_copies, has_commits;
} hl_arrivals;

enum { HL_REMEMBERED_PHASES = 3 };

struct hl_mbarrier {
    hl_mbarrier *next;
    hl_block *block;
    const hl_buffer *buffer;
    uint32_t address, slot;
    bool valid;
    uint32_t count, missing;        /* arrivals */
    int64_t expected, delivered;    /* bytes, in this phase */
    uint32_t phase;                 /* how many have completed since its init */
    uint32_t earlier;               /* and before that, so that its timeline never goes back */
    uint32_t observed;              /* the most complete phases that a wait has seen */
    uint32_t loaded;                /* the complete phases that a wait must see for every load to have landed */
    struct hl_signal *first, *last; /* loads and arrivals that have yet to land */
    uint32_t in_flight;
    hl_thread *waiters;
    hl_side init, invalidation, expect, arrival, load; /* the latest of each */
    uint32_t init_step, fence_step;                    /* the second is of the fence that followed, or 0 */
    hl_arrivals arrivals[HL_REMEMBERED_PHASES];        /* by phase, modulo their number */
    hl_arrivals holds;                                 /* AMD's loads in this phase that no arrival is known to follow */
    hl_tally tally;
    hl_clock *completed;
    hl_visit *waits; /* on the last complete phase, by thread */
    uint64_t time;   /* for the trace */
};

#endif
