/* Identities that hold whatever the operands' values are. */
#ifndef HL_IR_ALGEBRA_H
#define HL_IR_ALGEBRA_H

#include "ir/emit.h"

/* The constant that a lanewise op or a bitcast gives when its operands are all constant; otherwise NULL. */
hl_op *hl_fold_op(haul_kernel *k, hl_opcode code, haul_type type, hl_op *const *args);

/* A simpler value for a lanewise op or a bitcast, or NULL. It may reorder `args`. Integer sums come out with their constant term
 * outermost, where it can become an instruction's immediate offset. */
hl_op *hl_apply_algebra(hl_emitter *e, hl_opcode code, haul_type type, hl_op **args);

/* The value of a vector's lane if no op is needed to get it; otherwise NULL. */
hl_op *hl_known_lane(hl_op *vector, uint32_t lane);

/* Whether `op` is `code` with a constant second operand. */
static inline bool hl_with_constant(const hl_op *op, hl_opcode code) { return op->code == code && hl_is_const(op->args[1]); }

#endif
