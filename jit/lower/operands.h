/* Vectors as the lists of registers that the matrix instructions, and assembly, take and give. */
#ifndef HL_LOWER_OPERANDS_H
#define HL_LOWER_OPERANDS_H

#include "lower/lower.h"

enum { HL_MAX_SUMS = 128, HL_MAX_REGISTER_OPERANDS = HL_MAX_SUMS + 8 };

typedef struct hl_operands {
    LLVMValueRef items[HL_MAX_REGISTER_OPERANDS];
    unsigned count;
} hl_operands;

/* Adds a vector as the registers that hold it. */
void hl_add_registers(hl_lowering *l, hl_operands *list, const hl_op *vector, LLVMTypeRef each);
LLVMTypeRef hl_struct_of(const hl_lowering *l, LLVMTypeRef each, unsigned count);
/* A vector from registers `first` and up of a call's result. */
LLVMValueRef hl_from_registers(hl_lowering *l, haul_type type, LLVMValueRef result, unsigned first);
/* As stpcpy. The assembly of one product has hundreds of numbers, and printf would take longer for them than LLVM does. */
char *hl_put_number(char *end, uint32_t number);
/* `prefix`, a number and a comma for each of `count` numbers from `first`, less the last comma. With no prefix's number if
 * `first` < 0. */
const char *hl_numbered(hl_lowering *l, const char *prefix, int first, unsigned count);

#endif
