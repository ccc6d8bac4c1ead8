#include "target/intrinsics.h"

#include "haul/lowlevel.h"

#include <string.h>

enum { BOTH = 0, NVIDIA = HAUL_VENDOR_NVIDIA, AMD = HAUL_VENDOR_AMD };

static const hl_intrinsic intrinsics[] = {
    {"llvm.bswap.i32", BOTH, 0, HAUL_U32, HAUL_U32, 1, false, 0},
    {"llvm.copysign.f32", BOTH, 0, HAUL_F32, HAUL_F32, 2, false, 0},
    {"llvm.fshl.i32", BOTH, 0, HAUL_U32, HAUL_U32, 3, false, 0},
    {"llvm.fshr.i32", BOTH, 0, HAUL_U32, HAUL_U32, 3, false, 0},
    {"llvm.sadd.sat.i32", BOTH, 0, HAUL_I32, HAUL_I32, 2, false, 0},
    {"llvm.uadd.sat.i32", BOTH, 0, HAUL_U32, HAUL_U32, 2, false, 0},
    {"llvm.nvvm.ex2.approx.ftz.f32", NVIDIA, 0, HAUL_F32, HAUL_F32, 1, false, 0},
    {"llvm.nvvm.lg2.approx.ftz.f", NVIDIA, 0, HAUL_F32, HAUL_F32, 1, false, 0},
    {"llvm.nvvm.rcp.approx.ftz.f", NVIDIA, 0, HAUL_F32, HAUL_F32, 1, false, 0},
    {"llvm.nvvm.prmt", NVIDIA, 0, HAUL_U32, HAUL_U32, 3, false, 0},
    {"llvm.nvvm.mul24.ui", NVIDIA, 0, HAUL_U32, HAUL_U32, 2, false, 0},
    {"llvm.nvvm.nanosleep", NVIDIA, 0, HAUL_VOID, HAUL_U32, 1, false, HAUL_EFFECT_VOLATILE},
    {"llvm.nvvm.redux.sync.add", NVIDIA, 80, HAUL_I32, HAUL_I32, 2, false, HAUL_EFFECT_CONVERGENT},
    {"llvm.amdgcn.exp2.f32", AMD, 0, HAUL_F32, HAUL_F32, 1, false, 0},
    {"llvm.amdgcn.log.f32", AMD, 0, HAUL_F32, HAUL_F32, 1, false, 0},
    {"llvm.amdgcn.rcp.f32", AMD, 0, HAUL_F32, HAUL_F32, 1, false, 0},
    {"llvm.amdgcn.perm", AMD, 0, HAUL_U32, HAUL_U32, 3, false, 0},
    {"llvm.amdgcn.ubfe.i32", AMD, 0, HAUL_U32, HAUL_U32, 3, false, 0},
    {"llvm.amdgcn.s.sleep", AMD, 0, HAUL_VOID, HAUL_U32, 1, true, HAUL_EFFECT_VOLATILE},
};

const hl_intrinsic *hl_intrinsic_at(uint32_t index) { return index < HL_COUNT(intrinsics) ? &intrinsics[index] : NULL; }

const hl_intrinsic *hl_intrinsic_find(const char *name) {
    for (size_t i = 0; i < HL_COUNT(intrinsics); i++)
        if (strcmp(intrinsics[i].name, name) == 0) return &intrinsics[i];
    return NULL;
}
