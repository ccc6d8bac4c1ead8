/* The passes over tensor memory. check.c has its rules and limits; lower.c and allocate.c make "lower cells"; await.c comes last.
 */
#ifndef HL_PASS_CELLS_CELLS_H
#define HL_PASS_CELLS_CELLS_H

#include "pass/tile/support.h"
#include "target/cells.h"

/* check.c */

/* Refuses the user's own ops on tensor memory where the kernel or the chip cannot have them. */
void hl_check_tensor_memory(hl_unit *unit);
/* A return that only some threads may take, after which the block could not meet to free its memory; or NULL. */
const hl_op *hl_uneven_return(hl_unit *unit);
static inline int64_t hl_columns_of(const hl_op *declaration) {
    return hl_columns_for(declaration->attr[1] * haul_type_size((haul_type)declaration->attr[0]));
}
int64_t hl_declared_columns(const haul_kernel *k);
/* The largest allocation with which the kernel's `min_blocks` can run at once. */
int64_t hl_share_of_columns(const haul_kernel *k);
/* A block that finds no tensor memory waits for another to end. With this much shared memory, none that is resident has to. */
int64_t hl_least_shared_bytes(const hl_unit *unit);

/* allocate.c */

/* Returns the address of the block's allocation. `has_loose_work` says that nothing may have waited for some product or copy. */
hl_op *hl_allocate_cells(hl_unit *unit, bool commits_in_turn, bool has_loose_work);
/* For what a warp issues: an emitter for its elected lane. In a pair, the odd block's warps issue nothing. */
hl_emitter hl_in_issuing_block(const hl_unit *unit, hl_emitter *e);

#endif
