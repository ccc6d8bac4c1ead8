/* The issuer: one thread of a warp beside the producer's, which issues all of the tile level's products in tensor memory.
 * plan_issuer.c and pair_blocks.c decide, as part of "plan copies"; find_runs.c and add_issuer.c make the pass "add issuer". */
#ifndef HL_PASS_CELLS_ISSUER_H
#define HL_PASS_CELLS_ISSUER_H

#include "pass/cells/homes.h"
#include "pass/tile/choose_engine.h"

/* These need to know which loads a producer makes, and come before the engines are chosen. */
void hl_plan_issuer(hl_copy_planner *t);
void hl_pair_blocks(hl_copy_planner *t, const bool *slice);

/* Marks in `wanted` all that the issuer must run. Returns NULL, or the op that it cannot, with the reason. */
const hl_op *hl_slice_for_issuer(hl_unit *unit, bool *wanted, const char **out_reason);
/* By an array's id: the producer's load into it, if nothing else but products in tensor memory touches it; otherwise NULL. */
hl_op **hl_find_pure_operands(hl_unit *unit);

/* Statements of one region whose products the issuer takes together: it waits until the consumers say `go`, issues them, and
 * commits them to `done`. */
typedef struct hl_run {
    hl_op *first, *last;
    hl_loc loc;
    hl_op_list products;
    hl_op_list memories, arrays; /* that those use; the first are in tensor memory */
    uint32_t parts;              /* each has mbarriers of its own, and is issued in its turn; or 1 */
    /* If it needs only its sums, the last statement that uses those. Each `go` then follows that, and is for a later time. */
    hl_op *sums_read;
    hl_op_list doubled; /* the accumulators that have two slots, and then so have the mbarriers */
    hl_op_list awaits;  /* the statements before which the consumers wait for it; NULL is the kernel's end */
    hl_op *reclaims;    /* the one before which they wait until its slot is free, or NULL if that is known */
    hl_op *go, *done;   /* arrays of mbarriers [parts, slots] */
    hl_op *count;       /* a variable, of which each thread has its own: the times that it has been passed */
} hl_run;

typedef HL_LIST(hl_run *) hl_runs;

hl_runs hl_find_runs(hl_unit *unit, hl_op *const *pure_operands);

#endif
