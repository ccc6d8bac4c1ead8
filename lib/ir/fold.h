/* Arithmetic on constants, with the results that every device gives. */
#ifndef HL_IR_FOLD_H
#define HL_IR_FOLD_H

#include "ir/op_table.h"

/* Whether hl_fold knows the op for a result of `type` and a first operand of `from`. */
bool hl_can_fold(hl_opcode code, haul_type type, haul_type from);
/* Computes one lane. False if it does not know the op, or for a division that has no result. */
bool hl_fold(hl_opcode code, haul_type type, haul_type from, const int64_t *operands, int64_t *out_result);

#endif
