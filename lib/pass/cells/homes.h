/* The tile level's accumulators in tensor memory: where each lies, and the thread-level ops that reach it there. */
#ifndef HL_PASS_CELLS_HOMES_H
#define HL_PASS_CELLS_HOMES_H

#include "pass/cells/cells.h"

/* find_homes.c */

/* Why none of the kernel's products can use tensor memory, or NULL. */
const char *hl_against_cells(hl_unit *unit);
/* Gives a home to these products' sums, which need their layouts, and to their operands that are tiles. If those do not fit, it
 * changes nothing and says so; otherwise it returns NULL. */
const char *hl_find_homes(hl_unit *unit, const hl_op_list *products);
/* Tensor memory does not begin as zeros, so this puts them into each accumulator there that needs them. */
void hl_store_first_zeros(haul_kernel *k);

/* homes.c */

/* What an op's operand keeps in order with other ops: an accumulator's tensor memory, or any other view's root; or NULL. */
static inline hl_op *hl_memory_of(const hl_op *operand) {
    hl_op *root = operand->view ? operand->view->root : NULL;
    return root && hl_is_in_cells(root) ? root->home->memory : root;
}
/* Whether a statement is, or has in it, an op for which the test holds. */
bool hl_statement_has(const hl_op *statement, bool (*test)(const hl_op *op, const void *context), const void *context);
bool hl_statement_jumps(const hl_op *statement);
bool hl_statement_uses(const hl_op *statement, const hl_op *root);

void hl_set_columns(hl_op *memory, int64_t columns);
/* The column at which a part begins, in the current slot. */
hl_op *hl_first_column(hl_emitter *e, const hl_home *home, hl_op *part);
/* The same in a home's staging, as an index along its first dimension. */
hl_op *hl_first_staged(hl_emitter *e, const hl_home *home);
/* One thread issues a part of an mma, over its operands' copies if there is a cloner. */
void hl_issue_part(const hl_unit *unit, hl_emitter *e, const hl_op *product, const hl_cloner *cloner, int64_t part);

#endif
