#include "target/matrix.h"

#include "base/type.h"

#define ON(unit) (1U << HL_MATRIX_##unit)

static const hl_matrix_instruction instructions[] = {
    {ON(MMA_K16), 16, 8, 4, 4, "llvm.nvvm.mma.m16n8k16.row.col.f32.f32", "llvm.nvvm.mma.m16n8k16.row.col.bf16", true},
    {ON(MMA_K8) | ON(MMA_K16), 8, 4, 2, 4, "llvm.nvvm.mma.m16n8k8.row.col.f32.f32", NULL, true},
    {ON(MFMA_K32), 32, 8, 8, 4, "llvm.amdgcn.mfma.f32.16x16x32.f16", "llvm.amdgcn.mfma.f32.16x16x32.bf16", false},
    {ON(MFMA_K16) | ON(MFMA_K32), 16, 4, 4, 4, "llvm.amdgcn.mfma.f32.16x16x16f16", "llvm.amdgcn.mfma.f32.16x16x16bf16.1k", true},
    {ON(WMMA_RDNA3), 16, 16, 16, 8, "llvm.amdgcn.wmma.f32.16x16x16.f16.v8f32.v16f16",
     "llvm.amdgcn.wmma.f32.16x16x16.bf16.v8f32.v16i16", true},
    {ON(WMMA_RDNA4), 16, 8, 8, 8, "llvm.amdgcn.wmma.f32.16x16x16.f16.v8f32.v8f16",
     "llvm.amdgcn.wmma.f32.16x16x16.bf16.v8f32.v8i16", true},
    {ON(WMMA_K32), 32, 16, 16, 8, "llvm.amdgcn.wmma.f32.16x16x32.f16.v8f32.v16f16",
     "llvm.amdgcn.wmma.f32.16x16x32.bf16.v8f32.v16bf16", false},
};

const hl_matrix_instruction *hl_matrix_instruction_at(const hl_target *target, uint32_t index) {
    for (size_t i = 0; i < HL_COUNT(instructions); i++)
        if (instructions[i].units >> target->matrix & 1 && index-- == 0) return &instructions[i];
    return NULL;
}

const hl_matrix_instruction *hl_matrix_instruction_for(const hl_target *target, haul_type left, haul_type right, haul_type sums) {
    const hl_matrix_instruction *row;
    for (uint32_t i = 0; (row = hl_matrix_instruction_at(target, i)); i++)
        if (row->left == hl_lanes(left) && row->right == hl_lanes(right) && row->sums == hl_lanes(sums))
            return hl_scalar(left) == HAUL_F16 || row->bf16 ? row : NULL;
    return NULL;
}
