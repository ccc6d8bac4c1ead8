/* The warp-wide matrix instructions of each chip. All sum into f32. */
#ifndef HL_TARGET_MATRIX_H
#define HL_TARGET_MATRIX_H

#include "target/target.h"

typedef struct hl_matrix_instruction {
    uint32_t units;             /* a bit for each hl_matrix_unit that has it */
    uint32_t depth;             /* k */
    uint32_t left, right, sums; /* the elements of each that a lane holds */
    const char *f16, *bf16;     /* intrinsics; NULL if there is none */
    bool bf16_as_integers;
} hl_matrix_instruction;

/* The chip's instructions, the deepest first; NULL past the last. */
const hl_matrix_instruction *hl_matrix_instruction_at(const hl_target *target, uint32_t index);
/* The one over these operand types, or NULL. */
const hl_matrix_instruction *hl_matrix_instruction_for(const hl_target *target, haul_type left, haul_type right, haul_type sums);

#endif
