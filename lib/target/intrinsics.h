/* The intrinsics that haul_intrinsic takes with no flag: each is tested on every chip that its row allows. */
#ifndef HL_TARGET_INTRINSICS_H
#define HL_TARGET_INTRINSICS_H

#include "target/target.h"

typedef struct hl_intrinsic {
    const char *name;
    haul_vendor vendor;  /* 0 for both */
    uint32_t generation; /* the first that has it */
    haul_type result;
    haul_type operand; /* of them all */
    uint32_t operand_count;
    bool immediate;   /* the operands must be constants */
    uint32_t effects; /* HAUL_EFFECT_* */
} hl_intrinsic;

/* NULL past the last one, or if there is none of that name. */
const hl_intrinsic *hl_intrinsic_at(uint32_t index);
const hl_intrinsic *hl_intrinsic_find(const char *name);

#endif
