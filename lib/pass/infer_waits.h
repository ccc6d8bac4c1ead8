/* The parts of wait inference. */
#ifndef HL_PASS_INFER_WAITS_H
#define HL_PASS_INFER_WAITS_H

#include "analysis/token_flow.h"
#include "pass/passes.h"

typedef struct hl_inferrer {
    hl_unit *unit;
    const uint8_t *queues;                    /* by id, of the ops older than `known_ops` */
    hl_flow *flows[HL_QUEUE_STORE_READS + 1]; /* likewise; NULL for a queue that nothing is issued into */
    uint32_t known_ops;
    bool has_groups;
} hl_inferrer;

/* Finds the counts of one counter's waits anew. */
void hl_follow_counter(hl_inferrer *in, hl_queue counter);
/* What an op means to the copies' counter if it is an ordinary global load or store. */
hl_role hl_role_of_access(const hl_target *target, const hl_op *op);

/* A loop whose ordinary accesses take turns in the copies' counter, and the wait that haul may put before it. */
typedef struct hl_primed_loop {
    hl_op *loop, *primer;
    int32_t low, high; /* the primer's count is being searched for between these */
} hl_primed_loop;

typedef HL_LIST(hl_primed_loop) hl_primed_loops;

/* Puts a wait for 0 before each such loop. */
hl_primed_loops hl_place_primers(hl_unit *unit);
/* Raises each one's count as far as it can go, or removes it, and leaves the copies' flows to match. */
void hl_relax_primers(hl_inferrer *in, const hl_primed_loops *loops);

/* The report's line for a wait that gets `count`, which is its flow's unless the chip has none so large. */
void hl_report_wait(const hl_inferrer *in, const hl_op *wait, hl_queue counter, int32_t count);

/* Marks the barriers that must drain the copies to order global memory. */
void hl_fence_barriers(hl_unit *unit, const hl_flow *flows);

#endif
