/* What the files of hl_expand_math share. Everything here takes and gives scalars. */
#ifndef HL_PASS_EXPAND_MATH_PARTS_H
#define HL_PASS_EXPAND_MATH_PARTS_H

#include "ir/emit.h"

/* The function `code` of an f32. `narrow` says that `x` came from an f16 and that the result is rounded to one. */
hl_op *hl_expand_function(hl_emitter *e, hl_opcode code, hl_op *x, bool narrow);

/* The f32 that an 8-bit float stands for. */
hl_op *hl_expand_from_float8(hl_emitter *e, hl_op *x);
/* Any scalar as an 8-bit float, rounded once. */
hl_op *hl_expand_to_float8(hl_emitter *e, haul_type type, hl_op *x);

/* With a float constant of `x`'s type. */
static inline hl_op *hl_binary_real(hl_emitter *e, hl_opcode code, hl_op *x, double y) {
    return hl_binary(e, code, x, hl_real(e->k, x->type, y));
}

static inline hl_op *hl_bits_of(hl_emitter *e, hl_op *x) {
    return hl_bitcast(e, hl_unsigned_of_size(haul_type_size(x->type)), x);
}

#endif
